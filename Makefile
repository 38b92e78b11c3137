PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TYPED := build/typed
# The tests that depend most on the versions of Python and NumPy. Some compile natively, and the rest only trace.
SHARE ?= tests/memory tests/pybuiltins tests/capture tests/tracing/test_{aliasing,internal_errors,numpy_cases,text}.py \
	tests/mirror/test_{outside_state,state}.py tests/control/test_{assignments,exceptions,nested_loops,python_control_flow}.py \
	tests/numpy_functions/test_{hard_values,keywords,odd_arguments,odd_operands,selection_functions,shape_functions}.py \
	tests/numpy_functions/test_{ufunc_calls,ufunc_values,linalg,library_loops}.py tests/transforms/test_{grad,vmap}.py \
	tests/rewriting/test_newer_pythons.py tests/kernels/test_workloads.py tests/gpu/test_gpu_arrays.py \
	tests/api/test_{editors,jit}.py

.PHONY: demo check test test-newest test-oldest lint types bench fuzz test-numpy test-fallback test-gpu bench-gpu

# The demo needs only ixir's own dependencies. Every other target adds the tools for development.
$(VENV)/installed-runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -e .
	touch $@

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@ $(VENV)/installed-runtime

demo: $(VENV)/installed-runtime
	$(BIN)/ixir demo

# For use while editing: every part of the compiler, in about a minute.
QUICK ?= tests/project/test_{layers,packaging}.py tests/api/test_{cli,jit,testing}.py tests/capture tests/memory \
	tests/mirror/test_state.py tests/pybuiltins tests/control/test_{assignments,exceptions,loop_kernels,unrolling}.py \
	tests/tracing/test_{aliasing,text}.py tests/numpy_functions/test_{compiled_forms,keywords}.py \
	tests/transforms/test_grad.py tests/ir/test_graph_verifier.py tests/kernels/test_plan_{costs,verifier}.py \
	tests/cpu/test_{stages,strips}.py tests/stablehlo/test_stablehlo_modules.py tests/gpu/test_gpu_simulator.py

check: $(VENV)/installed
	$(BIN)/ruff check .
	IXIR_TEST_BACK_ENDS=$${IXIR_TEST_BACK_ENDS:-fused} bash -c '$(BIN)/pytest -q -n auto $(QUICK)'
	$(BIN)/lit -sv tests/golden

test: $(VENV)/installed
	$(BIN)/pytest -q -n auto
	$(BIN)/lit -sv tests/golden

build/%/installed: pyproject.toml .ci/environment
	.ci/environment $* $(@D)
	touch $@

test-newest test-oldest: test-%: build/%/installed
	IXIR_TEST_BACK_ENDS=$${IXIR_TEST_BACK_ENDS:-interpreter} bash -c 'build/$*/venv/bin/pytest -q -n auto $(SHARE)'

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy must see the four source folders as the one package that they install as.
types: $(VENV)/installed
	mkdir -p $(TYPED)/ixir
	find $(TYPED)/ixir -xtype l -delete
	ln -sfn $(CURDIR)/api/* $(CURDIR)/frontend $(CURDIR)/dialect_emitters $(CURDIR)/runners $(TYPED)/ixir/
	cd $(TYPED) && $(abspath $(BIN))/mypy --strict --config-file $(CURDIR)/pyproject.toml -p ixir

# Every script that has a table in the docs. `make bench OPTIONS=--write` updates those.
BENCHMARKS ?= run suite sweep shapes loops gradients fitting routines library_calls effects imports

bench: $(VENV)/installed
	set -e; for script in $(BENCHMARKS); do $(BIN)/python benchmarks/$$script.py $(OPTIONS); done

fuzz: $(VENV)/installed
	IXIR_FUZZ_PROGRAMS=$(or $(PROGRAMS),10000) IXIR_FUZZ_SEED=$(or $(SEED),1) $(BIN)/pytest -qs tests/tracing/test_random_programs.py

# NumPy's own installed tests supply the calls, which tests/numpy_suite repeats under jit.
NUMPY_TESTS ?= $(addprefix numpy._core.tests.test_,indexing indexerrors item_selection shape_base) \
	$(addprefix numpy.lib.tests.test_,index_tricks shape_base twodim_base stride_tricks arraysetops arraypad histograms)

test-numpy: $(VENV)/installed
	IXIR_TEST_BACK_ENDS=$${IXIR_TEST_BACK_ENDS:-fused} PYTHONPATH=tests:tests/numpy_suite $(BIN)/pytest -q --tb=no -rN \
		--disable-warnings -c /dev/null -p no:cacheprovider -p numpy_suite --pyargs $(NUMPY_TESTS)

# Each call that these tests expect to be refused is made again with fallback=True, and compared with plain Python.
REFUSING ?= tests/{capture,control,effects,mirror,pybuiltins} tests/tracing/test_{aliasing,text}.py \
	tests/numpy_functions/test_{argument_checks,float_errors,library_loops,shape_functions}.py \
	tests/transforms/test_{custom_rules,grad,library_rules,vmap}.py

test-fallback: $(VENV)/installed
	IXIR_TEST_BACK_ENDS=interpreter PYTHONPATH=tests:tests/fallback bash -c '$(BIN)/pytest -q -p refused_calls $(REFUSING)'

# Both skip, with the reason, on a machine without a GPU.
test-gpu: $(VENV)/installed
	IXIR_TEST_GPU=cuda $(BIN)/pytest -q -rs tests/gpu

bench-gpu: $(VENV)/installed
	$(BIN)/python benchmarks/gpu.py
