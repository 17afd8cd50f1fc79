# Each target sets up what it needs in $(VENV). Another Python gets a folder of its own, so that
# `make test PYTHON=python3.13` never runs the one that was set up before.
PYTHON ?= python3
WORKERS ?= auto
VENV ?= .venv$(if $(filter-out python3,$(PYTHON)),-$(notdir $(PYTHON)))

# The tests start the command hundreds of times, and would compile it anew for each.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
READY := $(VENV)/.installed
# The demo needs none of the tools, and so has a folder of its own.
DEMO := $(VENV)-demo

# Most of what is installed is never imported, and compiling it all takes longer than the rest.
INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile --editable
PYTEST := $(BIN)/python -m pytest --numprocesses $(WORKERS) --dist worksteal

.PHONY: install test test-slow test-long prove mutate bench demo lint diagrams

install: $(READY)

test: $(READY)
	$(PYTEST) -m "not slow and not long"

test-slow: $(READY)
	$(PYTEST) -m "slow and not long"

# The real servers and programs, and a seeded share of each proof.
test-long: $(READY)-recipes
	$(PYTEST) -m long

# The same tests, with the whole of each proof.
prove: $(READY)-recipes
	WHOLE_PROOFS=1 $(PYTEST) -m long

mutate: $(READY)
	nice $(BIN)/python -u -m tests.proofs.mutation $(ONLY)

# Run it alone: other work on the machine spoils the figures.
bench: $(READY)-bench
	$(BIN)/python tests/benchmarks/bench.py $(ONLY)

demo: $(DEMO)/.installed
	@$(DEMO)/bin/python docs/examples/demo.py
	@$(DEMO)/bin/python docs/examples/storm.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict engine
	$(BIN)/lint-imports

diagrams: $(READY)
	$(BIN)/python diagrams/generate.py

$(READY): pyproject.toml | $(BIN)/pip
	$(BIN)/python $(INSTALL) ".[dev]"
	@touch $@

# One more extra, for the targets that need it.
$(READY)-%: $(READY)
	$(BIN)/python $(INSTALL) ".[dev,$*]"
	@touch $@

$(DEMO)/.installed: pyproject.toml | $(DEMO)/bin/pip
	$(DEMO)/bin/python $(INSTALL) .
	@touch $@

$(BIN)/pip $(DEMO)/bin/pip: %/bin/pip:
	@"$(PYTHON)" -c 'import sys; sys.version_info >= (3, 11) or sys.exit(\
	"actlatch needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.11")'
	"$(PYTHON)" -m venv $*
