PYTHON ?= python3
BIN = .venv/bin

# Bytecode is made on first import. Unless it is kept, each new process parses Numba and SciPy again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench

demo: .venv/has-tdkit
	$(BIN)/tdkit train Taxi-v4

test: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --dist loadfile

# `make bench ONLY=control` runs one file of benchmarks/.
bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ONLY)

.venv/has-tdkit: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/has-dev .venv/has-bench: .venv/has-%: .venv/has-tdkit
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@
