PYTHON ?= python3
BIN := .venv/bin

.PHONY: study install tools test test-unit lint bench

study: install  ## Run STUDY, with any overrides: make study STUDY="smoke seeds=2"
	$(BIN)/python run_study.py run $(STUDY)

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

tools: .venv/tools  ## What the tests, checks and benchmarks need

.venv/tools: .venv/installed tests/requirements.txt
	$(BIN)/python -m pip install --quiet -r requirements.txt -r tests/requirements.txt
	touch $@

test: test-unit
	$(BIN)/python -m pytest -n 2 --dist loadfile tests/end_to_end

test-unit: tools
	$(BIN)/python -m pytest -n 2 --dist loadfile --ignore tests/end_to_end

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

.venv/bench: .venv/tools
	$(BIN)/python -m pip install --quiet -r requirements.txt --editable '.[bench]'
	touch $@

bench: .venv/bench  ## On an idle machine. For some only: make bench BENCH="jax release --only mamba"
	$(BIN)/python -m benchmarks $(BENCH)
