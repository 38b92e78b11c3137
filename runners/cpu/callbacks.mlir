// The way from native code into Python. `callbacks.py` compiles this once for the process.
//
// A word is of one of three kinds: 0 nothing, 1 an int64, 2 the bits of a float64.

llvm.mlir.global external @ixir_callbacks() : i8
llvm.func @PyGILState_Ensure() -> i32
llvm.func @PyGILState_Release(i32)
llvm.func @PyContextVar_Get(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @PyObject_GetItem(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
llvm.func @PyObject_SetItem(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @PyObject_CallObject(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
llvm.func @PyTuple_New(i64) -> !llvm.ptr
llvm.func @PyTuple_SetItem(!llvm.ptr, i64, !llvm.ptr) -> i32
llvm.func @PyLong_FromLongLong(i64) -> !llvm.ptr
llvm.func @PyLong_AsLongLong(!llvm.ptr) -> i64
llvm.func @PyFloat_FromDouble(f64) -> !llvm.ptr
llvm.func @PyFloat_AsDouble(!llvm.ptr) -> f64
llvm.func @PyErr_Occurred() -> !llvm.ptr
llvm.func @PyErr_Fetch(!llvm.ptr, !llvm.ptr, !llvm.ptr)
llvm.func @PyErr_NormalizeException(!llvm.ptr, !llvm.ptr, !llvm.ptr)
llvm.func @Py_DecRef(!llvm.ptr)

// Gives a tuple of Python numbers, or null with an exception set.
llvm.func internal @boxed(%count: i64, %kinds: !llvm.ptr, %words: !llvm.ptr) -> !llvm.ptr {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %tuple = llvm.call @PyTuple_New(%count) : (i64) -> !llvm.ptr
  %no_tuple = llvm.icmp "eq" %tuple, %null : !llvm.ptr
  llvm.cond_br %no_tuple, ^fail, ^next(%zero : i64)
^next(%i: i64):
  %more = llvm.icmp "slt" %i, %count : i64
  llvm.cond_br %more, ^item, ^done
^item:
  %kind_at = llvm.getelementptr %kinds[%i] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %word_at = llvm.getelementptr %words[%i] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %kind = llvm.load %kind_at : !llvm.ptr -> i64
  %word = llvm.load %word_at : !llvm.ptr -> i64
  %is_whole = llvm.icmp "eq" %kind, %one : i64
  llvm.cond_br %is_whole, ^whole, ^real
^whole:
  %int = llvm.call @PyLong_FromLongLong(%word) : (i64) -> !llvm.ptr
  llvm.br ^put(%int : !llvm.ptr)
^real:
  %bits = llvm.bitcast %word : i64 to f64
  %float = llvm.call @PyFloat_FromDouble(%bits) : (f64) -> !llvm.ptr
  llvm.br ^put(%float : !llvm.ptr)
^put(%number: !llvm.ptr):
  %set = llvm.call @PyTuple_SetItem(%tuple, %i, %number) : (!llvm.ptr, i64, !llvm.ptr) -> i32
  %following = llvm.add %i, %one : i64
  %no_number = llvm.icmp "eq" %number, %null : !llvm.ptr
  llvm.cond_br %no_number, ^fail, ^next(%following : i64)
^fail:
  llvm.call @Py_DecRef(%tuple) : (!llvm.ptr) -> ()
  llvm.return %null : !llvm.ptr
^done:
  llvm.return %tuple : !llvm.ptr
}

// Calls `table[key]` on the words and stores its result, or else leaves an exception set.
llvm.func internal @call(
  %table: !llvm.ptr, %key: !llvm.ptr, %count: i64, %kinds: !llvm.ptr, %words: !llvm.ptr, %kind: i64, %out: !llvm.ptr
) {
  %null = llvm.mlir.zero : !llvm.ptr
  %function = llvm.call @PyObject_GetItem(%table, %key) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %no_function = llvm.icmp "eq" %function, %null : !llvm.ptr
  llvm.cond_br %no_function, ^done, ^box
^box:
  %arguments = llvm.call @boxed(%count, %kinds, %words) : (i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %no_arguments = llvm.icmp "eq" %arguments, %null : !llvm.ptr
  llvm.cond_br %no_arguments, ^done, ^run
^run:
  %result = llvm.call @PyObject_CallObject(%function, %arguments) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.call @Py_DecRef(%arguments) : (!llvm.ptr) -> ()
  %no_result = llvm.icmp "eq" %result, %null : !llvm.ptr
  llvm.cond_br %no_result, ^done, ^unbox
^unbox:
  llvm.switch %kind : i64, ^drop [1: ^whole, 2: ^real]
^whole:
  %int = llvm.call @PyLong_AsLongLong(%result) : (!llvm.ptr) -> i64
  llvm.store %int, %out : i64, !llvm.ptr
  llvm.br ^drop
^real:
  %float = llvm.call @PyFloat_AsDouble(%result) : (!llvm.ptr) -> f64
  llvm.store %float, %out : f64, !llvm.ptr
  llvm.br ^drop
^drop:
  llvm.call @Py_DecRef(%result) : (!llvm.ptr) -> ()
  llvm.br ^done
^done:
  llvm.call @Py_DecRef(%function) : (!llvm.ptr) -> ()
  llvm.return
}

// Takes the exception that is set, and puts it in the table in the function's place.
llvm.func internal @keep_exception(%table: !llvm.ptr, %key: !llvm.ptr) {
  %three = llvm.mlir.constant(3 : i64) : i64
  %type_at = llvm.alloca %three x !llvm.ptr : (i64) -> !llvm.ptr
  %error_at = llvm.getelementptr %type_at[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %trace_at = llvm.getelementptr %type_at[2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.call @PyErr_Fetch(%type_at, %error_at, %trace_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  llvm.call @PyErr_NormalizeException(%type_at, %error_at, %trace_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  %type = llvm.load %type_at : !llvm.ptr -> !llvm.ptr
  %error = llvm.load %error_at : !llvm.ptr -> !llvm.ptr
  %trace = llvm.load %trace_at : !llvm.ptr -> !llvm.ptr
  %set = llvm.call @PyObject_SetItem(%table, %key, %error) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  llvm.call @Py_DecRef(%type) : (!llvm.ptr) -> ()
  llvm.call @Py_DecRef(%error) : (!llvm.ptr) -> ()
  llvm.call @Py_DecRef(%trace) : (!llvm.ptr) -> ()
  llvm.return
}

// Calls the function that the running program's table has under a number. Gives 1, or 0 if it has raised.
llvm.func @ixir_call_python(
  %number: i64, %count: i64, %kinds: !llvm.ptr, %words: !llvm.ptr, %kind: i64, %out: !llvm.ptr
) -> i8 {
  %one = llvm.mlir.constant(1 : i64) : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %table_at = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %state = llvm.call @PyGILState_Ensure() : () -> i32
  %variable = llvm.mlir.addressof @ixir_callbacks : !llvm.ptr
  %got = llvm.call @PyContextVar_Get(%variable, %null, %table_at) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %table = llvm.load %table_at : !llvm.ptr -> !llvm.ptr
  %key = llvm.call @PyLong_FromLongLong(%number) : (i64) -> !llvm.ptr
  llvm.call @call(%table, %key, %count, %kinds, %words, %kind, %out)
    : (!llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
  %raised = llvm.call @PyErr_Occurred() : () -> !llvm.ptr
  %ok = llvm.icmp "eq" %raised, %null : !llvm.ptr
  llvm.cond_br %ok, ^done, ^keep
^keep:
  llvm.call @keep_exception(%table, %key) : (!llvm.ptr, !llvm.ptr) -> ()
  llvm.br ^done
^done:
  llvm.call @Py_DecRef(%key) : (!llvm.ptr) -> ()
  llvm.call @Py_DecRef(%table) : (!llvm.ptr) -> ()
  llvm.call @PyGILState_Release(%state) : (i32) -> ()
  %flag = llvm.zext %ok : i1 to i8
  llvm.return %flag : i8
}
