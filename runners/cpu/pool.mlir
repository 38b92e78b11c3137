// The thread pool. The caller publishes a job, wakes the sleepers and works on it too.
//
// A job's parts are dealt out in equal runs, so that a thread meets the same memory in one kernel after another.
// A thread that has finished its own run helps with the others.
//
// `state` is an array of i64, laid out as in pool.py:
//   0 threads    1 acquire lock    2 release lock    3 yield    4 fegetenv    5 fesetenv    (set by Python)
//  56 sched_getcpu    57 pthread_getaffinity_np    58 pthread_setaffinity_np
//  59 pthread_getcpuclockid    60 clock_gettime    (these five on Linux; otherwise 0)
//   8 busy      16 runs           24 parts done                  (a cache line each)
//  32 function  33 context        34 total          35 part size    36 parts in a run    37 the job's number
//  38 the caller's core    40 the caller's `fenv_t`, with its rounding and flush-to-zero modes
//  64 + 8t: the parts left in thread t's run    65 + 8t: whether it sleeps    66 + 8t: the lock that it sleeps on
//  67 + 8t: the job whose modes it has    68 + 8t: its `pthread_t`    69 + 8t: the core that it is kept off, plus 1
//  70 + 8t: whether it may hold a part    71 + 8t: the nanoseconds on its clock when the caller last looked

llvm.mlir.global internal @state(dense<0> : tensor<8256xi64>) {alignment = 64 : i64} : !llvm.array<8256 x i64>

// Takes parts until none is left. A job's fields are read only after a part is claimed, when they cannot change.
llvm.func internal @drain(%own: i64) attributes {no_inline} {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %records = llvm.getelementptr %state[64] : (!llvm.ptr) -> !llvm.ptr, i64
  %runs_at = llvm.getelementptr %state[16] : (!llvm.ptr) -> !llvm.ptr, i64
  %runs = llvm.load %runs_at atomic acquire {alignment = 8 : i64} : !llvm.ptr -> i64
  llvm.br ^next_run(%zero : i64)
^next_run(%visited: i64):
  %more = llvm.icmp "slt" %visited, %runs : i64
  llvm.cond_br %more, ^choose, ^done
^choose:
  %following = llvm.add %visited, %one : i64
  %shifted = llvm.add %visited, %own : i64
  %run = llvm.urem %shifted, %runs : i64
  %left_at = llvm.getelementptr %records[%run, 0] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<8 x i64>
  llvm.br ^look
^look:
  %left = llvm.load %left_at atomic acquire {alignment = 8 : i64} : !llvm.ptr -> i64
  %some = llvm.icmp "sgt" %left, %zero : i64
  llvm.cond_br %some, ^claim, ^next_run(%following : i64)
^claim:
  %fewer = llvm.sub %left, %one : i64
  %outcome = llvm.cmpxchg %left_at, %left, %fewer acq_rel acquire : !llvm.ptr, i64
  %won = llvm.extractvalue %outcome[1] : !llvm.struct<(i64, i1)>
  llvm.cond_br %won, ^locate, ^look
^locate:
  %function_at = llvm.getelementptr %state[32] : (!llvm.ptr) -> !llvm.ptr, i64
  %context_at = llvm.getelementptr %state[33] : (!llvm.ptr) -> !llvm.ptr, i64
  %total_at = llvm.getelementptr %state[34] : (!llvm.ptr) -> !llvm.ptr, i64
  %size_at = llvm.getelementptr %state[35] : (!llvm.ptr) -> !llvm.ptr, i64
  %length_at = llvm.getelementptr %state[36] : (!llvm.ptr) -> !llvm.ptr, i64
  %function = llvm.load %function_at : !llvm.ptr -> !llvm.ptr
  %context = llvm.load %context_at : !llvm.ptr -> !llvm.ptr
  %total = llvm.load %total_at : !llvm.ptr -> i64
  %size = llvm.load %size_at : !llvm.ptr -> i64
  %length = llvm.load %length_at : !llvm.ptr -> i64
  %runs_so_far = llvm.add %run, %one : i64
  %run_end = llvm.mul %runs_so_far, %length : i64
  %part = llvm.sub %run_end, %left : i64
  %begin = llvm.mul %part, %size : i64
  %limit = llvm.add %begin, %size : i64
  %end = llvm.intr.smin(%limit, %total) : (i64, i64) -> i64
  %exists = llvm.icmp "slt" %begin, %end : i64
  llvm.cond_br %exists, ^work, ^count
^work:
  llvm.call @adopt_modes(%own) : (i64) -> ()
  llvm.call %function(%context, %begin, %end) : !llvm.ptr, (!llvm.ptr, i64, i64) -> ()
  llvm.br ^count
^count:
  %done_at = llvm.getelementptr %state[24] : (!llvm.ptr) -> !llvm.ptr, i64
  %before = llvm.atomicrmw add %done_at, %one release : !llvm.ptr, i64
  llvm.br ^look
^done:
  llvm.return
}

// Makes a thread round as the caller does, so that no result depends on who did which part.
llvm.func internal @adopt_modes(%own: i64) {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %records = llvm.getelementptr %state[64] : (!llvm.ptr) -> !llvm.ptr, i64
  %adopted_at = llvm.getelementptr %records[%own, 3] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<8 x i64>
  %job_at = llvm.getelementptr %state[37] : (!llvm.ptr) -> !llvm.ptr, i64
  %adopted = llvm.load %adopted_at : !llvm.ptr -> i64
  %job = llvm.load %job_at : !llvm.ptr -> i64
  %current = llvm.icmp "eq" %adopted, %job : i64
  llvm.cond_br %current, ^done, ^adopt
^adopt:
  %set_at = llvm.getelementptr %state[5] : (!llvm.ptr) -> !llvm.ptr, i64
  %set = llvm.load %set_at : !llvm.ptr -> !llvm.ptr
  %modes = llvm.getelementptr %state[40] : (!llvm.ptr) -> !llvm.ptr, i64
  %ignored = llvm.call %set(%modes) : !llvm.ptr, (!llvm.ptr) -> i32
  llvm.store %job, %adopted_at : i64, !llvm.ptr
  llvm.br ^done
^done:
  llvm.return
}

// Numbers a new job, and records the caller's modes for it.
llvm.func internal @publish_modes() {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %one = llvm.mlir.constant(1 : i64) : i64
  %get_at = llvm.getelementptr %state[4] : (!llvm.ptr) -> !llvm.ptr, i64
  %get = llvm.load %get_at : !llvm.ptr -> !llvm.ptr
  %modes = llvm.getelementptr %state[40] : (!llvm.ptr) -> !llvm.ptr, i64
  %ignored = llvm.call %get(%modes) : !llvm.ptr, (!llvm.ptr) -> i32
  %job_at = llvm.getelementptr %state[37] : (!llvm.ptr) -> !llvm.ptr, i64
  %adopted_at = llvm.getelementptr %state[67] : (!llvm.ptr) -> !llvm.ptr, i64
  %last = llvm.load %job_at : !llvm.ptr -> i64
  %job = llvm.add %last, %one : i64
  llvm.store %job, %job_at : i64, !llvm.ptr
  llvm.store %job, %adopted_at : i64, !llvm.ptr
  llvm.return
}

llvm.func internal @yield() {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %yield_at = llvm.getelementptr %state[3] : (!llvm.ptr) -> !llvm.ptr, i64
  %yield = llvm.load %yield_at : !llvm.ptr -> !llvm.ptr
  %ignored = llvm.call %yield() : !llvm.ptr, () -> i32
  llvm.return
}

// Waits a moment. Only a thread that has waited often gives its core away, since a busy one would keep that for a
// whole time slice. `pool.py` defines `@pause`.
llvm.func internal @relax(%tries: i64) {
  %spins = llvm.mlir.constant(5000 : i64) : i64
  %is_early = llvm.icmp "slt" %tries, %spins : i64
  llvm.cond_br %is_early, ^spin, ^yield
^spin:
  llvm.call @pause() : () -> ()
  llvm.return
^yield:
  llvm.call @yield() : () -> ()
  llvm.return
}

// A worker looks for work a while, since kernels come in runs, and then sleeps on its lock.
// If it dozes off just as a job appears, the others do its share.
llvm.func internal @worker(%number: i64) {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %patience = llvm.mlir.constant(6000 : i64) : i64
  %blocking = llvm.mlir.constant(1 : i32) : i32
  %records = llvm.getelementptr %state[64] : (!llvm.ptr) -> !llvm.ptr, i64
  %left_at = llvm.getelementptr %records[%number, 0] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<8 x i64>
  %sleeps_at = llvm.getelementptr %left_at[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %lock_at = llvm.getelementptr %left_at[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %works_at = llvm.getelementptr %left_at[6] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.br ^look(%zero : i64)
^look(%tries: i64):
  %threads = llvm.load %state atomic monotonic {alignment = 8 : i64} : !llvm.ptr -> i64
  %wanted = llvm.icmp "slt" %number, %threads : i64
  %patient = llvm.icmp "slt" %tries, %patience : i64
  %awake = llvm.and %wanted, %patient : i1
  llvm.cond_br %awake, ^poll, ^sleep
^poll:
  %left = llvm.load %left_at atomic monotonic {alignment = 8 : i64} : !llvm.ptr -> i64
  %some = llvm.icmp "sgt" %left, %zero : i64
  llvm.cond_br %some, ^work, ^wait
^work:
  llvm.call @make_way(%left_at) : (!llvm.ptr) -> ()
  llvm.store %one, %works_at atomic monotonic {alignment = 8 : i64} : i64, !llvm.ptr
  llvm.call @drain(%number) : (i64) -> ()
  llvm.store %zero, %works_at atomic monotonic {alignment = 8 : i64} : i64, !llvm.ptr
  llvm.call @make_way(%left_at) : (!llvm.ptr) -> ()
  llvm.br ^look(%zero : i64)
^wait:
  llvm.call @relax(%tries) : (i64) -> ()
  %next = llvm.add %tries, %one : i64
  llvm.br ^look(%next : i64)
^sleep:
  llvm.store %one, %sleeps_at atomic seq_cst {alignment = 8 : i64} : i64, !llvm.ptr
  %acquire_at = llvm.getelementptr %state[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %acquire = llvm.load %acquire_at : !llvm.ptr -> !llvm.ptr
  %lock = llvm.load %lock_at : !llvm.ptr -> !llvm.ptr
  %acquired = llvm.call %acquire(%lock, %blocking) : !llvm.ptr, (!llvm.ptr, i32) -> i32
  llvm.call @come_back(%left_at) : (!llvm.ptr) -> ()
  llvm.br ^look(%zero : i64)
}

// Calls `function(context, begin, end)` on parts of `0..total`. While another caller has the pool, it runs alone.
// While it waits for the last parts, it calls `waiting(context)` again and again.
llvm.func internal @parallel(
  %function: !llvm.ptr, %waiting: !llvm.ptr, %context: !llvm.ptr, %total: i64, %parts_per_thread: i64
) {
  %state = llvm.mlir.addressof @state : !llvm.ptr
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %busy_at = llvm.getelementptr %state[8] : (!llvm.ptr) -> !llvm.ptr, i64
  %runs_at = llvm.getelementptr %state[16] : (!llvm.ptr) -> !llvm.ptr, i64
  %done_at = llvm.getelementptr %state[24] : (!llvm.ptr) -> !llvm.ptr, i64
  %threads = llvm.load %state atomic acquire {alignment = 8 : i64} : !llvm.ptr -> i64
  %most = llvm.intr.smin(%threads, %total) : (i64, i64) -> i64
  %several = llvm.icmp "sgt" %most, %one : i64
  llvm.cond_br %several, ^enter, ^alone
^enter:
  %was_busy = llvm.atomicrmw xchg %busy_at, %one acquire : !llvm.ptr, i64
  %taken = llvm.icmp "ne" %was_busy, %zero : i64
  llvm.cond_br %taken, ^alone, ^publish
^alone:
  llvm.call %function(%context, %zero, %total) : !llvm.ptr, (!llvm.ptr, i64, i64) -> ()
  llvm.return
^publish:
  llvm.call @publish_modes() : () -> ()
  %core = llvm.call @core() : () -> i64
  %core_at = llvm.getelementptr %state[38] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.store %core, %core_at atomic monotonic {alignment = 8 : i64} : i64, !llvm.ptr
  %wanted = llvm.mul %most, %parts_per_thread : i64
  %last = llvm.sub %total, %one : i64
  %nearly_size = llvm.udiv %last, %wanted : i64
  %size = llvm.add %nearly_size, %one : i64
  %row = llvm.mul %most, %size : i64
  %nearly_length = llvm.udiv %last, %row : i64
  %length = llvm.add %nearly_length, %one : i64
  %parts = llvm.mul %most, %length : i64
  %length_at = llvm.getelementptr %state[36] : (!llvm.ptr) -> !llvm.ptr, i64
  %function_at = llvm.getelementptr %state[32] : (!llvm.ptr) -> !llvm.ptr, i64
  %context_at = llvm.getelementptr %state[33] : (!llvm.ptr) -> !llvm.ptr, i64
  %total_at = llvm.getelementptr %state[34] : (!llvm.ptr) -> !llvm.ptr, i64
  %size_at = llvm.getelementptr %state[35] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.store %function, %function_at : !llvm.ptr, !llvm.ptr
  llvm.store %context, %context_at : !llvm.ptr, !llvm.ptr
  llvm.store %total, %total_at : i64, !llvm.ptr
  llvm.store %size, %size_at : i64, !llvm.ptr
  llvm.store %zero, %done_at atomic monotonic {alignment = 8 : i64} : i64, !llvm.ptr
  llvm.store %length, %length_at : i64, !llvm.ptr
  llvm.store %most, %runs_at atomic release {alignment = 8 : i64} : i64, !llvm.ptr
  %records = llvm.getelementptr %state[64] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.br ^next_worker(%zero : i64)
^next_worker(%number: i64):
  %following = llvm.add %number, %one : i64
  %exists = llvm.icmp "slt" %number, %most : i64
  llvm.cond_br %exists, ^rouse, ^work
^rouse:
  %left_at = llvm.getelementptr %records[%number, 0] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<8 x i64>
  llvm.store %length, %left_at atomic seq_cst {alignment = 8 : i64} : i64, !llvm.ptr
  %sleeps_at = llvm.getelementptr %left_at[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %slept = llvm.atomicrmw xchg %sleeps_at, %zero seq_cst : !llvm.ptr, i64
  %asleep = llvm.icmp "ne" %slept, %zero : i64
  llvm.cond_br %asleep, ^wake, ^next_worker(%following : i64)
^wake:
  llvm.call @keep_away(%left_at, %core) : (!llvm.ptr, i64) -> ()
  %release_at = llvm.getelementptr %state[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %lock_at = llvm.getelementptr %left_at[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %release = llvm.load %release_at : !llvm.ptr -> !llvm.ptr
  %lock = llvm.load %lock_at : !llvm.ptr -> !llvm.ptr
  llvm.call %release(%lock) : !llvm.ptr, (!llvm.ptr) -> ()
  llvm.br ^next_worker(%following : i64)
^work:
  llvm.call @drain(%zero) : (i64) -> ()
  llvm.br ^join(%zero : i64)
^join(%tries: i64):
  %done = llvm.load %done_at atomic acquire {alignment = 8 : i64} : !llvm.ptr -> i64
  %finished = llvm.icmp "eq" %done, %parts : i64
  llvm.cond_br %finished, ^leave, ^wait
^wait:
  llvm.call %waiting(%context) : !llvm.ptr, (!llvm.ptr) -> ()
  llvm.call @relax(%tries) : (i64) -> ()
  %next = llvm.add %tries, %one : i64
  %period = llvm.mlir.constant(512 : i64) : i64
  %phase = llvm.urem %next, %period : i64
  %is_due = llvm.icmp "eq" %phase, %zero : i64
  llvm.cond_br %is_due, ^lend, ^join(%next : i64)
^lend:
  llvm.call @lend_core(%most) : (i64) -> ()
  llvm.br ^join(%next : i64)
^leave:
  llvm.store %zero, %busy_at atomic release {alignment = 8 : i64} : i64, !llvm.ptr
  llvm.return
}
