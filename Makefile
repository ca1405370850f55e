PYTHON ?= python3
BIN = .venv/bin
INSTALL = pip install --quiet --no-compile --editable
# A file stays on one worker, whose tests then share what has been compiled.
PYTEST = pytest --numprocesses auto --dist loadfile

# Bytecode is made on first import. Unless it is kept, each new process parses Numba and SciPy again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-full test-oldest bench

demo: .venv/has-tdkit
	$(BIN)/tdkit train Taxi-v4

# The idle threads of OpenBLAS and OpenMP would spin, on cores that the other workers need.
test test-full test-oldest: export OPENBLAS_THREAD_TIMEOUT = 4
test test-full test-oldest: export OMP_WAIT_POLICY = passive

test-full: CASES = -m ''
test test-full: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/$(PYTEST) $(CASES)

# Old releases call what newer ones have deprecated, which is no fault of ours.
test-oldest: .venv/oldest/has-dev
	.venv/oldest/bin/$(PYTEST) -W ignore::DeprecationWarning

# `make bench ONLY=control` runs one file of benchmarks/.
bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-tdkit: pyproject.toml | $(BIN)/pip
	$(BIN)/$(INSTALL) .
	touch $@

.venv/has-dev .venv/has-bench: .venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/$(INSTALL) '.[$*]'
	touch $@

# Each lower bound in pyproject.toml becomes the exact version.
.venv/oldest/has-dev: pyproject.toml
	$(PYTHON) -m venv $(@D)
	grep -oE '[a-z0-9-]+>=[0-9.]+' $< | sed 's/>=/==/' > $(@D)/bounds.txt
	$(@D)/bin/$(INSTALL) '.[dev]' --constraint $(@D)/bounds.txt
	touch $@
