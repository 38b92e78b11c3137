// What a program's host code calls. The first error stays in the session, and turns later calls into nothing.

// The stream, the table of functions, the error, which of the three driver calls below gave it,
// the number of reads so far, and the type, value and traceback of what a signal handler raised,
// and the function that gives the heap's blocks.
!session = !llvm.struct<(ptr, ptr, i32, i32, i64, ptr, ptr, ptr, ptr)>

llvm.func @cuLaunchKernel(!llvm.ptr, i32, i32, i32, i32, i32, i32, i32, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @cuMemcpyDtoHAsync_v2(!llvm.ptr, i64, i64, !llvm.ptr) -> i32
llvm.func @cuStreamSynchronize(!llvm.ptr) -> i32
llvm.func @PyGILState_Ensure() -> i32
llvm.func @PyGILState_Release(i32)
llvm.func @PyErr_CheckSignals() -> i32
llvm.func @PyErr_Fetch(!llvm.ptr, !llvm.ptr, !llvm.ptr)

llvm.func internal @has_failed(%session: !llvm.ptr) -> i1 {
  %success = llvm.mlir.constant(0 : i32) : i32
  %field = llvm.getelementptr %session[0, 2] : (!llvm.ptr) -> !llvm.ptr, !session
  %error = llvm.load %field : !llvm.ptr -> i32
  %failed = llvm.icmp "ne" %error, %success : i32
  llvm.return %failed : i1
}

llvm.func internal @record(%session: !llvm.ptr, %error: i32, %call: i32) -> i1 {
  %error_field = llvm.getelementptr %session[0, 2] : (!llvm.ptr) -> !llvm.ptr, !session
  %call_field = llvm.getelementptr %session[0, 3] : (!llvm.ptr) -> !llvm.ptr, !session
  llvm.store %error, %error_field : i32, !llvm.ptr
  llvm.store %call, %call_field : i32, !llvm.ptr
  %failed = llvm.call @has_failed(%session) : (!llvm.ptr) -> i1
  llvm.return %failed : i1
}

// Lets Ctrl-C end a loop. Only every eighth read does this, since another thread may hold the GIL for a while.
llvm.func internal @is_interrupted(%session: !llvm.ptr) -> i1 {
  %one = llvm.mlir.constant(1 : i64) : i64
  %seven = llvm.mlir.constant(7 : i64) : i64
  %no = llvm.mlir.constant(false) : i1
  %counter = llvm.getelementptr %session[0, 4] : (!llvm.ptr) -> !llvm.ptr, !session
  %reads = llvm.load %counter : !llvm.ptr -> i64
  %more = llvm.add %reads, %one : i64
  llvm.store %more, %counter : i64, !llvm.ptr
  %phase = llvm.and %reads, %seven : i64
  %due = llvm.icmp "eq" %phase, %seven : i64
  llvm.cond_br %due, ^look, ^done(%no : i1)
^look:
  %type = llvm.getelementptr %session[0, 5] : (!llvm.ptr) -> !llvm.ptr, !session
  %value = llvm.getelementptr %session[0, 6] : (!llvm.ptr) -> !llvm.ptr, !session
  %traceback = llvm.getelementptr %session[0, 7] : (!llvm.ptr) -> !llvm.ptr, !session
  %state = llvm.call @PyGILState_Ensure() : () -> i32
  %ignored = llvm.call @PyErr_CheckSignals() : () -> i32
  llvm.call @PyErr_Fetch(%type, %value, %traceback) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  llvm.call @PyGILState_Release(%state) : (i32) -> ()
  %null = llvm.mlir.zero : !llvm.ptr
  %fetched = llvm.load %type : !llvm.ptr -> !llvm.ptr
  %raised = llvm.icmp "ne" %fetched, %null : !llvm.ptr
  %error = llvm.zext %raised : i1 to i32
  %failed = llvm.call @record(%session, %error, %error) : (!llvm.ptr, i32, i32) -> i1
  llvm.br ^done(%failed : i1)
^done(%answer: i1):
  llvm.return %answer : i1
}

// `parameters` points to each argument, which the driver copies before it returns.
llvm.func @ixir_launch(%session: !llvm.ptr, %kernel: i32, %blocks: i32, %threads: i32, %parameters: !llvm.ptr) {
  %failed = llvm.call @has_failed(%session) : (!llvm.ptr) -> i1
  llvm.cond_br %failed, ^done, ^launch
^launch:
  %zero = llvm.mlir.constant(0 : i32) : i32
  %one = llvm.mlir.constant(1 : i32) : i32
  %no_extra = llvm.mlir.zero : !llvm.ptr
  %stream = llvm.load %session : !llvm.ptr -> !llvm.ptr
  %field = llvm.getelementptr %session[0, 1] : (!llvm.ptr) -> !llvm.ptr, !session
  %table = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %slot = llvm.getelementptr %table[%kernel] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.ptr
  %function = llvm.load %slot : !llvm.ptr -> !llvm.ptr
  %error = llvm.call @cuLaunchKernel(%function, %blocks, %one, %one, %threads, %one, %one, %zero, %stream, %parameters, %no_extra)
    : (!llvm.ptr, i32, i32, i32, i32, i32, i32, i32, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %ignored = llvm.call @record(%session, %error, %zero) : (!llvm.ptr, i32, i32) -> i1
  llvm.br ^done
^done:
  llvm.return
}

// The runner's function gives null if it has no block, and keeps the reason itself.
llvm.func @ixir_block(%session: !llvm.ptr, %slot: i64, %bytes: i64) -> i64 {
  %none = llvm.mlir.constant(0 : i64) : i64
  %failed = llvm.call @has_failed(%session) : (!llvm.ptr) -> i1
  llvm.cond_br %failed, ^done(%none : i64), ^ask
^ask:
  %field = llvm.getelementptr %session[0, 8] : (!llvm.ptr) -> !llvm.ptr, !session
  %reserve = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %block = llvm.call %reserve(%slot, %bytes) : !llvm.ptr, (i64, i64) -> i64
  %refused = llvm.icmp "eq" %block, %none : i64
  %error = llvm.zext %refused : i1 to i32
  %ignored = llvm.call @record(%session, %error, %error) : (!llvm.ptr, i32, i32) -> i1
  llvm.br ^done(%block : i64)
^done(%address: i64):
  llvm.return %address : i64
}

// After an error every bit read is set: a status that is not 0, and no trips.
llvm.func @ixir_read(%session: !llvm.ptr, %target: !llvm.ptr, %source: i64, %bytes: i64) {
  %stream = llvm.load %session : !llvm.ptr -> !llvm.ptr
  %failed = llvm.call @has_failed(%session) : (!llvm.ptr) -> i1
  llvm.cond_br %failed, ^fill, ^copy
^copy:
  %one = llvm.mlir.constant(1 : i32) : i32
  %copy_error = llvm.call @cuMemcpyDtoHAsync_v2(%target, %source, %bytes, %stream) : (!llvm.ptr, i64, i64, !llvm.ptr) -> i32
  %copy_failed = llvm.call @record(%session, %copy_error, %one) : (!llvm.ptr, i32, i32) -> i1
  llvm.cond_br %copy_failed, ^fill, ^wait
^wait:
  %two = llvm.mlir.constant(2 : i32) : i32
  %wait_error = llvm.call @cuStreamSynchronize(%stream) : (!llvm.ptr) -> i32
  %wait_failed = llvm.call @record(%session, %wait_error, %two) : (!llvm.ptr, i32, i32) -> i1
  llvm.cond_br %wait_failed, ^fill, ^signals
^signals:
  %interrupted = llvm.call @is_interrupted(%session) : (!llvm.ptr) -> i1
  llvm.cond_br %interrupted, ^fill, ^done
^fill:
  %ones = llvm.mlir.constant(-1 : i8) : i8
  "llvm.intr.memset"(%target, %ones, %bytes) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()
  llvm.br ^done
^done:
  llvm.return
}
