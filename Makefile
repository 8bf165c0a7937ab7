PYTHON ?= python3
BIN := .venv/bin
ORACLE_PIP := .venv-oracles/bin/python -m pip install --quiet --no-compile

.PHONY: demo test lint test-oracles fit docs benchmarks

demo: .venv/.installed
	$(BIN)/sixnd plan --model llama-3.1-70b --tokens 15T --gpu h100 --days 60

test: .venv/.installed
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Against transformers, torch and the training frameworks themselves, which are large. The
# launchers' tests patch torch, so they run apart, and a file at a time in each process.
test-oracles: .venv-oracles/.installed
	.venv-oracles/bin/pytest oracles -n 2 --ignore oracles/launchers
	.venv-oracles/bin/pytest oracles/launchers -n 2 --dist loadfile --no-loadscope-reorder

fit: .venv/.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tools.fit
	$(BIN)/python -m tools.campaigns
	$(BIN)/python -m tools.accuracy

docs: .venv/.installed
	$(BIN)/python docs/refresh.py

benchmarks: .venv/.installed
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/rent.py
	$(BIN)/python benchmarks/search.py
	$(BIN)/python benchmarks/logs.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	$(BIN)/python -m compileall -q src
	touch $@

# torch comes first: where pip has a CPU build of it, that keeps out gigabytes of CUDA libraries.
.venv-oracles/.installed: pyproject.toml $(wildcard oracles/*.txt)
	$(PYTHON) -m venv .venv-oracles
	$(ORACLE_PIP) $(shell grep '^torch==' oracles/requirements.txt)
	$(ORACLE_PIP) --editable ".[test]" $(addprefix -r ,$(wildcard oracles/requirements*.txt))
	DS_ACCELERATOR=cpu $(ORACLE_PIP) --no-deps --upgrade --target .venv-oracles/frameworks \
		--python-version 3.12 --ignore-requires-python -r oracles/frameworks.txt \
		$(foreach glibc,2_28 2_39,--platform manylinux_$(glibc)_$(shell uname -m))
	touch $@
