// Conversions of float16, which LLVM calls by these names on an x86 without F16C. They give what F16C gives.

llvm.func @__extendhfsf2(%half: f16) -> f32 {
  %sign_bit = llvm.mlir.constant(0x8000 : i32) : i32
  %smallest_normal = llvm.mlir.constant(0x0400 : i32) : i32
  %infinity = llvm.mlir.constant(0x7C00 : i32) : i32
  %more_fraction = llvm.mlir.constant(13 : i32) : i32
  %more_bits = llvm.mlir.constant(16 : i32) : i32
  %more_bias = llvm.mlir.constant(0x38000000 : i32) : i32
  %quiet = llvm.mlir.constant(0x00400000 : i32) : i32
  %last_place = llvm.mlir.constant(0x33800000 : f32) : f32

  %narrow = llvm.bitcast %half : f16 to i16
  %bits = llvm.zext %narrow : i16 to i32
  %sign = llvm.and %bits, %sign_bit : i32
  %size = llvm.xor %bits, %sign : i32

  %places = llvm.sitofp %size : i32 to f32
  %scaled = llvm.fmul %places, %last_place : f32
  %subnormal = llvm.bitcast %scaled : f32 to i32
  %shifted = llvm.shl %size, %more_fraction : i32
  %normal = llvm.add %shifted, %more_bias : i32
  %infinite = llvm.add %normal, %more_bias : i32
  %nan = llvm.or %infinite, %quiet : i32

  %is_subnormal = llvm.icmp "ult" %size, %smallest_normal : i32
  %is_finite = llvm.icmp "ult" %size, %infinity : i32
  %is_nan = llvm.icmp "ugt" %size, %infinity : i32
  %finite = llvm.select %is_subnormal, %subnormal, %normal : i1, i32
  %special = llvm.select %is_nan, %nan, %infinite : i1, i32
  %wide_size = llvm.select %is_finite, %finite, %special : i1, i32
  %wide_sign = llvm.shl %sign, %more_bits : i32
  %wide = llvm.or %wide_sign, %wide_size : i32
  %single = llvm.bitcast %wide : i32 to f32
  llvm.return %single : f32
}

llvm.func @__truncsfhf2(%single: f32) -> f16 {
  %one = llvm.mlir.constant(1 : i32) : i32
  %more_fraction = llvm.mlir.constant(13 : i32) : i32
  %more_bits = llvm.mlir.constant(16 : i32) : i32
  %more_bias = llvm.mlir.constant(0x38000000 : i32) : i32
  %smallest_normal = llvm.mlir.constant(0x38800000 : i32) : i32
  %nearly_half = llvm.mlir.constant(0x0FFF : i32) : i32
  %infinity = llvm.mlir.constant(0x7C00 : i32) : i32
  %quiet_nan = llvm.mlir.constant(0x7E00 : i32) : i32
  %fraction = llvm.mlir.constant(0x03FF : i32) : i32
  // Its last place is that of a subnormal float16, so adding it does the rounding.
  %offset = llvm.mlir.constant(0.5 : f32) : f32

  %bits = llvm.bitcast %single : f32 to i32
  %absolute = llvm.intr.fabs(%single) : (f32) -> f32
  %size = llvm.bitcast %absolute : f32 to i32
  %sign = llvm.xor %bits, %size : i32
  %shifted = llvm.lshr %size, %more_fraction : i32

  %sum = llvm.fadd %absolute, %offset : f32
  %sum_bits = llvm.bitcast %sum : f32 to i32
  %offset_bits = llvm.bitcast %offset : f32 to i32
  %subnormal = llvm.sub %sum_bits, %offset_bits : i32

  %is_odd = llvm.and %shifted, %one : i32
  %nudge = llvm.add %nearly_half, %is_odd : i32
  %rebiased = llvm.sub %size, %more_bias : i32
  %nudged = llvm.add %rebiased, %nudge : i32
  %rounded = llvm.lshr %nudged, %more_fraction : i32
  %normal = llvm.intr.umin(%rounded, %infinity) : (i32, i32) -> i32

  %payload = llvm.and %shifted, %fraction : i32
  %nan = llvm.or %payload, %quiet_nan : i32

  %is_subnormal = llvm.icmp "ult" %size, %smallest_normal : i32
  %is_nan = llvm.fcmp "uno" %single, %single : f32
  %number = llvm.select %is_subnormal, %subnormal, %normal : i1, i32
  %narrow_size = llvm.select %is_nan, %nan, %number : i1, i32
  %narrow_sign = llvm.lshr %sign, %more_bits : i32
  %joined = llvm.or %narrow_sign, %narrow_size : i32
  %narrow = llvm.trunc %joined : i32 to i16
  %half = llvm.bitcast %narrow : i16 to f16
  llvm.return %half : f16
}
