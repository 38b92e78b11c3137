// Keeping the pool's threads on cores of their own, and getting on where another thread has taken one.
// `pool.mlir` has the layout of `state`. All of this does nothing on a system other than Linux.

// Returns the core that this thread is on, or -1.
llvm.func internal @core() -> i64 {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %null = llvm.mlir.zero : !llvm.ptr
  %unknown = llvm.mlir.constant(-1 : i64) : i64
  %most = llvm.mlir.constant(1024 : i64) : i64
  %where_at = llvm.getelementptr %state[56] : (!llvm.ptr) -> !llvm.ptr, i64
  %where = llvm.load %where_at : !llvm.ptr -> !llvm.ptr
  %can = llvm.icmp "ne" %where, %null : !llvm.ptr
  llvm.cond_br %can, ^locate, ^done(%unknown : i64)
^locate:
  %here = llvm.call %where() : !llvm.ptr, () -> i32
  %core = llvm.zext %here : i32 to i64
  %known = llvm.icmp "ult" %core, %most : i64
  llvm.cond_br %known, ^done(%core : i64), ^done(%unknown : i64)
^done(%result: i64):
  llvm.return %result : i64
}

// Lets a thread run on a core, or keeps it off. Returns whether that has changed anything.
llvm.func internal @allow(%thread: i64, %core: i64, %wanted: i64) -> i1 {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %fine = llvm.mlir.constant(0 : i32) : i32
  %no = llvm.mlir.constant(false) : i1
  %one = llvm.mlir.constant(1 : i64) : i64
  %bits = llvm.mlir.constant(64 : i64) : i64
  %bytes = llvm.mlir.constant(128 : i64) : i64
  %cores = llvm.alloca %one x !llvm.array<16 x i64> : (i64) -> !llvm.ptr
  %get_at = llvm.getelementptr %state[57] : (!llvm.ptr) -> !llvm.ptr, i64
  %get = llvm.load %get_at : !llvm.ptr -> !llvm.ptr
  %got = llvm.call %get(%thread, %bytes, %cores) : !llvm.ptr, (i64, i64, !llvm.ptr) -> i32
  %known = llvm.icmp "eq" %got, %fine : i32
  llvm.cond_br %known, ^test, ^done(%no : i1)
^test:
  %place = llvm.udiv %core, %bits : i64
  %shift = llvm.urem %core, %bits : i64
  %word_at = llvm.getelementptr %cores[%place] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %word = llvm.load %word_at : !llvm.ptr -> i64
  %shifted = llvm.lshr %word, %shift : i64
  %allowed = llvm.and %shifted, %one : i64
  %differs = llvm.icmp "ne" %allowed, %wanted : i64
  llvm.cond_br %differs, ^change, ^done(%no : i1)
^change:
  %bit = llvm.shl %one, %shift : i64
  %changed = llvm.xor %word, %bit : i64
  llvm.store %changed, %word_at : i64, !llvm.ptr
  %set_at = llvm.getelementptr %state[58] : (!llvm.ptr) -> !llvm.ptr, i64
  %set = llvm.load %set_at : !llvm.ptr -> !llvm.ptr
  %outcome = llvm.call %set(%thread, %bytes, %cores) : !llvm.ptr, (i64, i64, !llvm.ptr) -> i32
  %worked = llvm.icmp "eq" %outcome, %fine : i32
  llvm.br ^done(%worked : i1)
^done(%result: i1):
  llvm.return %result : i1
}

// Linux often wakes a thread on the waker's core, and takes milliseconds to move it to an idle one.
// So the caller keeps a sleeper off its own core, and the worker lifts that once it is awake.
llvm.func internal @keep_away(%record: !llvm.ptr, %core: i64) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %known = llvm.icmp "sge" %core, %zero : i64
  llvm.cond_br %known, ^forbid, ^done
^forbid:
  %thread_at = llvm.getelementptr %record[4] : (!llvm.ptr) -> !llvm.ptr, i64
  %thread = llvm.load %thread_at : !llvm.ptr -> i64
  %changed = llvm.call @allow(%thread, %core, %zero) : (i64, i64, i64) -> i1
  llvm.cond_br %changed, ^note, ^done
^note:
  %barred_at = llvm.getelementptr %record[5] : (!llvm.ptr) -> !llvm.ptr, i64
  %barred = llvm.add %core, %one : i64
  llvm.store %barred, %barred_at : i64, !llvm.ptr
  llvm.br ^done
^done:
  llvm.return
}

llvm.func internal @come_back(%record: !llvm.ptr) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %barred_at = llvm.getelementptr %record[5] : (!llvm.ptr) -> !llvm.ptr, i64
  %barred = llvm.load %barred_at : !llvm.ptr -> i64
  %is_barred = llvm.icmp "ne" %barred, %zero : i64
  llvm.cond_br %is_barred, ^lift, ^done
^lift:
  llvm.store %zero, %barred_at : i64, !llvm.ptr
  %thread_at = llvm.getelementptr %record[4] : (!llvm.ptr) -> !llvm.ptr, i64
  %thread = llvm.load %thread_at : !llvm.ptr -> i64
  %core = llvm.sub %barred, %one : i64
  %ignored = llvm.call @allow(%thread, %core, %one) : (i64, i64, i64) -> i1
  llvm.br ^done
^done:
  llvm.return
}

// A worker that finds itself on the caller's core leaves it. To Linux, that place is as good as one beside a stranger.
llvm.func internal @make_way(%record: !llvm.ptr) {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %callers_at = llvm.getelementptr %state[38] : (!llvm.ptr) -> !llvm.ptr, i64
  %callers = llvm.load %callers_at atomic monotonic {alignment = 8 : i64} : !llvm.ptr -> i64
  %core = llvm.call @core() : () -> i64
  %is_shared = llvm.icmp "eq" %core, %callers : i64
  llvm.cond_br %is_shared, ^move, ^done
^move:
  llvm.call @keep_away(%record, %core) : (!llvm.ptr, i64) -> ()
  llvm.call @come_back(%record) : (!llvm.ptr) -> ()
  llvm.br ^done
^done:
  llvm.return
}

// Returns whether a worker holds a part, and has not run at all since this was last asked.
llvm.func internal @is_stalled(%record: !llvm.ptr) -> i1 {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %no = llvm.mlir.constant(false) : i1
  %clock_at = llvm.alloca %one x i32 : (i64) -> !llvm.ptr
  %time = llvm.alloca %one x !llvm.array<2 x i64> : (i64) -> !llvm.ptr
  %works_at = llvm.getelementptr %record[6] : (!llvm.ptr) -> !llvm.ptr, i64
  %works = llvm.load %works_at atomic monotonic {alignment = 8 : i64} : !llvm.ptr -> i64
  %is_working = llvm.icmp "ne" %works, %zero : i64
  llvm.cond_br %is_working, ^read, ^done(%no : i1)
^read:
  %thread_at = llvm.getelementptr %record[4] : (!llvm.ptr) -> !llvm.ptr, i64
  %thread = llvm.load %thread_at : !llvm.ptr -> i64
  %find_at = llvm.getelementptr %state[59] : (!llvm.ptr) -> !llvm.ptr, i64
  %find = llvm.load %find_at : !llvm.ptr -> !llvm.ptr
  %found = llvm.call %find(%thread, %clock_at) : !llvm.ptr, (i64, !llvm.ptr) -> i32
  %clock = llvm.load %clock_at : !llvm.ptr -> i32
  %read_at = llvm.getelementptr %state[60] : (!llvm.ptr) -> !llvm.ptr, i64
  %read = llvm.load %read_at : !llvm.ptr -> !llvm.ptr
  %failed = llvm.call %read(%clock, %time) : !llvm.ptr, (i32, !llvm.ptr) -> i32
  %nanoseconds_at = llvm.getelementptr %time[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %now = llvm.load %nanoseconds_at : !llvm.ptr -> i64
  %before_at = llvm.getelementptr %record[7] : (!llvm.ptr) -> !llvm.ptr, i64
  %before = llvm.load %before_at : !llvm.ptr -> i64
  llvm.store %now, %before_at : i64, !llvm.ptr
  %same = llvm.icmp "eq" %now, %before : i64
  llvm.br ^done(%same : i1)
^done(%result: i1):
  llvm.return %result : i1
}

// Moves a thread to a core that it may use, and leaves it free to move on.
llvm.func internal @fetch(%thread: i64, %core: i64) {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %fine = llvm.mlir.constant(0 : i32) : i32
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %bits = llvm.mlir.constant(64 : i64) : i64
  %bytes = llvm.mlir.constant(128 : i64) : i64
  %none = llvm.mlir.zero : !llvm.array<16 x i64>
  %cores = llvm.alloca %one x !llvm.array<16 x i64> : (i64) -> !llvm.ptr
  %only = llvm.alloca %one x !llvm.array<16 x i64> : (i64) -> !llvm.ptr
  %get_at = llvm.getelementptr %state[57] : (!llvm.ptr) -> !llvm.ptr, i64
  %get = llvm.load %get_at : !llvm.ptr -> !llvm.ptr
  %got = llvm.call %get(%thread, %bytes, %cores) : !llvm.ptr, (i64, i64, !llvm.ptr) -> i32
  %known = llvm.icmp "eq" %got, %fine : i32
  llvm.cond_br %known, ^test, ^done
^test:
  %place = llvm.udiv %core, %bits : i64
  %shift = llvm.urem %core, %bits : i64
  %bit = llvm.shl %one, %shift : i64
  %word_at = llvm.getelementptr %cores[%place] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %word = llvm.load %word_at : !llvm.ptr -> i64
  %common = llvm.and %word, %bit : i64
  %allowed = llvm.icmp "ne" %common, %zero : i64
  llvm.cond_br %allowed, ^move, ^done
^move:
  llvm.store %none, %only : !llvm.array<16 x i64>, !llvm.ptr
  %only_at = llvm.getelementptr %only[%place] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  llvm.store %bit, %only_at : i64, !llvm.ptr
  %set_at = llvm.getelementptr %state[58] : (!llvm.ptr) -> !llvm.ptr, i64
  %set = llvm.load %set_at : !llvm.ptr -> !llvm.ptr
  %moved = llvm.call %set(%thread, %bytes, %only) : !llvm.ptr, (i64, i64, !llvm.ptr) -> i32
  %freed = llvm.call %set(%thread, %bytes, %cores) : !llvm.ptr, (i64, i64, !llvm.ptr) -> i32
  llvm.br ^done
^done:
  llvm.return
}

// A worker that has lost its core in the middle of a part would hold up the job for a time slice.
// So the caller, which has nothing left to do, lends it its own.
llvm.func internal @lend_core(%threads: i64) {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %records = llvm.getelementptr %state[64] : (!llvm.ptr) -> !llvm.ptr, i64
  %core = llvm.call @core() : () -> i64
  %known = llvm.icmp "sge" %core, %zero : i64
  llvm.cond_br %known, ^next_worker(%one : i64), ^done
^next_worker(%number: i64):
  %following = llvm.add %number, %one : i64
  %exists = llvm.icmp "slt" %number, %threads : i64
  llvm.cond_br %exists, ^look, ^done
^look:
  %record = llvm.getelementptr %records[%number, 0] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<8 x i64>
  %is_stalled = llvm.call @is_stalled(%record) : (!llvm.ptr) -> i1
  llvm.cond_br %is_stalled, ^lend, ^next_worker(%following : i64)
^lend:
  %callers_at = llvm.getelementptr %state[38] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.store %core, %callers_at atomic monotonic {alignment = 8 : i64} : i64, !llvm.ptr
  %thread_at = llvm.getelementptr %record[4] : (!llvm.ptr) -> !llvm.ptr, i64
  %thread = llvm.load %thread_at : !llvm.ptr -> i64
  llvm.call @fetch(%thread, %core) : (i64, i64) -> ()
  llvm.call @yield() : () -> ()
  llvm.br ^done
^done:
  llvm.return
}
