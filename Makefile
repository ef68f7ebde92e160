# Every target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Python compiles a module when it is first imported, which spares pip the many that never are.
INSTALL := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint docs bench tools

demo: .venv/base build/kernels
	$(BIN)/saiten run examples/demo.yaml

quick: .venv/test build/kernels
	$(BIN)/pytest -n 2 -m "not slow" --hypothesis-profile quick $(ARGS)

test: .venv/test tools build/kernels
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: .venv/test
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports --no-cache --no-logo

docs: .venv/test
	$(BIN)/python docs/generate.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site

bench: .venv/bench tools build/kernels
	$(BIN)/python -m benchmarks $(ARGS)

tools: .venv/test
	for script in tests/setup/*.sh; do bash "$$script" || exit; done

.venv/base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Saiten needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(INSTALL) "pip>=25.1"
	$(INSTALL) --editable .
	touch $@

# torch comes first, so that a CPU build is taken where pip is offered one.
.venv/test: .venv/base
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable ".[all]" --group test --group lint
	touch $@

# evaluatio asks for an older NumPy than Saiten's, and works with ours.
.venv/bench: .venv/test
	$(INSTALL) --group bench
	$(INSTALL) --no-deps evaluatio
	touch $@

# Numba's cache misses an edit to a kernel that another file calls, so any such edit clears it.
build/kernels: $(shell grep -rl --include='*.py' saiten.infra.jit infra metrics tasks)
	mkdir -p build
	find metrics tasks build -name '*.nb[ic]' -delete
	touch $@
