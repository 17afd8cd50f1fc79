# Each target sets up what it needs in $(VENV). Another Python gets a folder of its own, so that
# `make test PYTHON=python3.13` never runs the one that was set up before.
PYTHON ?= python3
VENV ?= .venv$(if $(filter-out python3,$(PYTHON)),-$(notdir $(PYTHON)))

# The tests start the command hundreds of times, and would compile it anew for each.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: test prove mutate bench demo lint diagrams

test: $(READY)
	$(BIN)/python -m pytest -n auto -m "not long"

# One at a time, since some of them measure.
prove: $(READY)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev,recipes]"
	$(BIN)/python -m pytest -m long

mutate: $(READY)
	nice $(BIN)/python -u -m tests.proofs.mutation $(ONLY)

bench: $(READY)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev,bench]"
	$(BIN)/python tests/benchmarks/bench.py $(ONLY)

demo: $(READY)
	@$(BIN)/python docs/examples/demo.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict engine
	$(BIN)/lint-imports

diagrams: $(READY)
	$(BIN)/python diagrams/generate.py

$(READY): pyproject.toml
	@test -x $(BIN)/pip || "$(PYTHON)" -c 'import sys; sys.version_info >= (3, 11) or sys.exit(\
	"actlatch needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.11")'
	test -x $(BIN)/pip || "$(PYTHON)" -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch $@
