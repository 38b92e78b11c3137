// LLVM may merge two narrowings into one from float64 to float16, which most processors lack, and call this for it.

llvm.func @__truncdfhf2(%double: f64) -> f16 {
  // Rounding to odd at float32's precision keeps the second rounding right.
  %lost_bits = llvm.mlir.constant(0x1FFFFFFF : i64) : i64
  %kept_bits = llvm.mlir.constant(-0x20000000 : i64) : i64
  %bits = llvm.bitcast %double : f64 to i64
  %lost = llvm.and %bits, %lost_bits : i64
  %sticky = llvm.add %lost, %lost_bits : i64
  %marked = llvm.or %bits, %sticky : i64
  %odd_bits = llvm.and %marked, %kept_bits : i64
  %odd = llvm.bitcast %odd_bits : i64 to f64
  %single = llvm.fptrunc %odd : f64 to f32
  %kept_apart = llvm.call_intrinsic "llvm.arithmetic.fence"(%single) : (f32) -> f32
  %half = llvm.fptrunc %kept_apart : f32 to f16
  llvm.return %half : f16
}
