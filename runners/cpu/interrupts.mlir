// What lets `@main` leave early, with a Python exception set. `interrupts.py` puts in the calls.
//
// A frame is an array of i64 on `@main`'s stack.
//   meter:  0 work left before the next look at the clock    1 the clock's tick at the last look
//           2 the address of the watch, in the function of a shared loop, or else 0
//   watch:  0 the status of a task that has failed    1 the tick, or -1 after Ctrl-C
//   blocks: the head of a ring that links every block of memory; 0 next, 1 previous

llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @ixir_clock(!llvm.ptr, i32) -> i32
llvm.func @PyGILState_Ensure() -> i32
llvm.func @PyGILState_Release(i32)
llvm.func @PyGILState_GetThisThreadState() -> !llvm.ptr
llvm.func @PyErr_CheckSignals() -> i32
llvm.func @PyErr_NoMemory() -> !llvm.ptr

// Runs Python's signal handlers if the clock has ticked, which it does every 2^26 ns: another thread may hold the GIL
// for a while. Gives the tick, or -1 if a handler raised. The first look, with a last tick of 0, only reads the clock.
llvm.func internal @ixir_look(%last: i64) -> i64 attributes {no_inline, passthrough = ["cold"]} {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %two = llvm.mlir.constant(2 : i64) : i64
  %utc = llvm.mlir.constant(1 : i32) : i32
  %time = llvm.alloca %two x i64 : (i64) -> !llvm.ptr
  %base = llvm.call @ixir_clock(%time, %utc) : (!llvm.ptr, i32) -> i32
  %seconds = llvm.load %time : !llvm.ptr -> i64
  %fraction_at = llvm.getelementptr %time[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %fraction = llvm.load %fraction_at : !llvm.ptr -> i32
  %nanoseconds = llvm.zext %fraction : i32 to i64
  %four = llvm.mlir.constant(4 : i64) : i64
  %bits = llvm.mlir.constant(26 : i64) : i64
  %high = llvm.shl %seconds, %four : i64
  %low = llvm.lshr %nanoseconds, %bits : i64
  %tick = llvm.or %high, %low : i64
  %ticked = llvm.icmp "ne" %tick, %last : i64
  %started = llvm.icmp "ne" %last, %zero : i64
  %due = llvm.and %ticked, %started : i1
  llvm.cond_br %due, ^handle, ^done
^handle:
  %state = llvm.call @PyGILState_Ensure() : () -> i32
  %raised = llvm.call @PyErr_CheckSignals() : () -> i32
  llvm.call @PyGILState_Release(%state) : (i32) -> ()
  %all_or_none = llvm.sext %raised : i32 to i64
  %outcome = llvm.or %tick, %all_or_none : i64
  llvm.return %outcome : i64
^done:
  llvm.return %tick : i64
}

// Whether the threads of a shared loop should go on. Of those, only the caller is Python's, so it looks for signals.
llvm.func internal @ixir_watch(%watch: !llvm.ptr) -> i1 attributes {no_inline, passthrough = ["cold"]} {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %tick_at = llvm.getelementptr %watch[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %last = llvm.load volatile %tick_at : !llvm.ptr -> i64
  %thread = llvm.call @PyGILState_GetThisThreadState() : () -> !llvm.ptr
  %is_caller = llvm.icmp "ne" %thread, %null : !llvm.ptr
  %is_running = llvm.icmp "sge" %last, %zero : i64
  %looks = llvm.and %is_caller, %is_running : i1
  llvm.cond_br %looks, ^look, ^done(%last : i64)
^look:
  %now = llvm.call @ixir_look(%last) : (i64) -> i64
  llvm.store volatile %now, %tick_at : i64, !llvm.ptr
  llvm.br ^done(%now : i64)
^done(%tick: i64):
  %status = llvm.load volatile %watch : !llvm.ptr -> i64
  %is_sound = llvm.icmp "eq" %status, %zero : i64
  %is_wanted = llvm.icmp "sge" %tick, %zero : i64
  %fine = llvm.and %is_sound, %is_wanted : i1
  llvm.return %fine : i1
}

// Whether to go on. Once this is inlined, the meter lives in registers.
llvm.func internal @ixir_spend(%meter: !llvm.ptr, %work: i64, %stretch: i64) -> i1 attributes {always_inline} {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %had = llvm.load %meter : !llvm.ptr -> i64
  %left = llvm.sub %had, %work : i64
  llvm.store %left, %meter : i64, !llvm.ptr
  %some = llvm.icmp "sgt" %left, %zero : i64
  llvm.cond_br %some weights([2000, 1]), ^done, ^look
^look:
  llvm.store %stretch, %meter : i64, !llvm.ptr
  %shared_at = llvm.getelementptr %meter[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %shared = llvm.load %shared_at : !llvm.ptr -> i64
  %is_alone = llvm.icmp "eq" %shared, %zero : i64
  llvm.cond_br %is_alone, ^alone, ^together
^together:
  %watch = llvm.inttoptr %shared : i64 to !llvm.ptr
  %goes_on = llvm.call @ixir_watch(%watch) : (!llvm.ptr) -> i1
  llvm.return %goes_on : i1
^alone:
  %tick_at = llvm.getelementptr %meter[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %last = llvm.load %tick_at : !llvm.ptr -> i64
  %tick = llvm.call @ixir_look(%last) : (i64) -> i64
  llvm.store %tick, %tick_at : i64, !llvm.ptr
  %fine = llvm.icmp "sge" %tick, %zero : i64
  llvm.return %fine : i1
^done:
  llvm.return %some : i1
}

// `malloc`, with two links before the block. It gives null, and sets MemoryError, if there is no room.
llvm.func internal @ixir_allocate(%blocks: !llvm.ptr, %size: i64) -> (!llvm.ptr {llvm.noalias}) attributes {no_inline} {
  %links = llvm.mlir.constant(16 : i64) : i64
  %total = llvm.add %size, %links : i64
  %block = llvm.call @malloc(%total) : (i64) -> !llvm.ptr
  %null = llvm.mlir.zero : !llvm.ptr
  %failed = llvm.icmp "eq" %block, %null : !llvm.ptr
  llvm.cond_br %failed, ^raise, ^link
^raise:
  %state = llvm.call @PyGILState_Ensure() : () -> i32
  %nothing = llvm.call @PyErr_NoMemory() : () -> !llvm.ptr
  llvm.call @PyGILState_Release(%state) : (i32) -> ()
  llvm.return %null : !llvm.ptr
^link:
  %next = llvm.load %blocks : !llvm.ptr -> !llvm.ptr
  %own_previous = llvm.getelementptr %block[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %nexts_previous = llvm.getelementptr %next[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.store %next, %block : !llvm.ptr, !llvm.ptr
  llvm.store %blocks, %own_previous : !llvm.ptr, !llvm.ptr
  llvm.store %block, %nexts_previous : !llvm.ptr, !llvm.ptr
  llvm.store %block, %blocks : !llvm.ptr, !llvm.ptr
  %memory = llvm.getelementptr %block[2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.return %memory : !llvm.ptr
}

llvm.func internal @ixir_free(%memory: !llvm.ptr) attributes {no_inline} {
  %block = llvm.getelementptr %memory[-2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %own_previous = llvm.getelementptr %memory[-1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %next = llvm.load %block : !llvm.ptr -> !llvm.ptr
  %previous = llvm.load %own_previous : !llvm.ptr -> !llvm.ptr
  %nexts_previous = llvm.getelementptr %next[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.store %next, %previous : !llvm.ptr, !llvm.ptr
  llvm.store %previous, %nexts_previous : !llvm.ptr, !llvm.ptr
  llvm.call @free(%block) : (!llvm.ptr) -> ()
  llvm.return
}

llvm.func internal @ixir_free_all(%blocks: !llvm.ptr) attributes {no_inline} {
  llvm.br ^look
^look:
  %block = llvm.load %blocks : !llvm.ptr -> !llvm.ptr
  %none = llvm.icmp "eq" %block, %blocks : !llvm.ptr
  llvm.cond_br %none, ^done, ^release
^release:
  %memory = llvm.getelementptr %block[2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.call @ixir_free(%memory) : (!llvm.ptr) -> ()
  llvm.br ^look
^done:
  llvm.return
}

llvm.func @PyObject_CallFunction(!llvm.ptr, !llvm.ptr, ...) -> !llvm.ptr
llvm.func @PyLong_AsVoidPtr(!llvm.ptr) -> !llvm.ptr
llvm.func @Py_DecRef(!llvm.ptr)
llvm.mlir.global internal constant @two_integers("LL\00")

// Calls the Python object `%blocks` for the address of a slot's new block. Gives null if that has raised.
llvm.func internal @ixir_reserve(%blocks: i64, %slot: i64, %bytes: i64) -> !llvm.ptr attributes {no_inline} {
  %null = llvm.mlir.zero : !llvm.ptr
  %callable = llvm.inttoptr %blocks : i64 to !llvm.ptr
  %format = llvm.mlir.addressof @two_integers : !llvm.ptr
  %state = llvm.call @PyGILState_Ensure() : () -> i32
  %number = llvm.call @PyObject_CallFunction(%callable, %format, %slot, %bytes)
    vararg(!llvm.func<ptr (ptr, ptr, ...)>) : (!llvm.ptr, !llvm.ptr, i64, i64) -> !llvm.ptr
  %raised = llvm.icmp "eq" %number, %null : !llvm.ptr
  llvm.cond_br %raised, ^done(%null : !llvm.ptr), ^read
^read:
  %address = llvm.call @PyLong_AsVoidPtr(%number) : (!llvm.ptr) -> !llvm.ptr
  llvm.call @Py_DecRef(%number) : (!llvm.ptr) -> ()
  llvm.br ^done(%address : !llvm.ptr)
^done(%block: !llvm.ptr):
  llvm.call @PyGILState_Release(%state) : (i32) -> ()
  llvm.return %block : !llvm.ptr
}
