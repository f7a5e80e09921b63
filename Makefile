PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
QUICK_TESTS := tests/tables tests/log tests/policy tests/baselines tests/simulate tests/kernel \
	tests/test_outputs.py tests/test_storage.py tests/robustness/test_entries.py \
	tests/workflows/test_folder.py tests/parallel/test_stopping.py

.PHONY: demo test test-lowest lint docs data

demo: $(VENV)/.installed
	$(BIN)/selective-eval demo --out out/demo

test: $(VENV)/.installed-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadscope

# The tests that sample nothing, on the oldest version of each library that pyproject.toml allows.
test-lowest: .venv-lowest/.installed-lowest
	OMP_NUM_THREADS=1 .venv-lowest/bin/python -m pytest -q $(QUICK_TESTS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-docs
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet --conf-dir docs . out/docs

data: $(VENV)/.installed
	$(BIN)/selective-eval simulate --cases 2500 --deciders 25 --kind probabilistic --out data/judges.csv
	$(BIN)/python data/make_lending.py
	$(BIN)/python -m selective_eval.simulate.bandits data

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or later is needed. Name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

.venv-lowest/.installed-lowest: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct \
		--only-binary :all: --requirements pyproject.toml --extra test
	.venv-lowest/bin/python -m pip install --quiet --no-deps --editable .
	touch $@

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
