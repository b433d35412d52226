PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data/tidy
COHORTS := challenge-2012 eicu-demo mimic-iv-demo
SPEED_BENCHMARKS := $(basename $(notdir $(wildcard benchmarks/serving.py benchmarks/*_speed.py)))

# Test workers and torch's own threads would fight over the cores.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest

.PHONY: model pictures help install serve check test test-slow bench reproduce

help:  ## List these jobs
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-12s %s\n", $$1, $$2}' Makefile

install: .venv/installed  ## Build .venv, with the CPU build of torch

serve: install  ## Serve on 127.0.0.1:8000 without keys, for trying it out
	$(BIN)/renalcast serve --no-auth

check: install  ## Lint, formatting, types and import direction
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: check  ## The checks and the tests
	$(PYTEST) -n 2

test-slow: install  ## The long tests: faults under load, the soak, a million records
	$(PYTEST) -m slow

bench: .venv/installed-bench  ## Time each interface beside its peer
	@set -e; for name in $(SPEED_BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; echo; done

model: install  ## Refit the shipped checkpoint from the three open cohorts in DATA
	$(BIN)/renalcast train $(addprefix $(DATA)/,$(COHORTS)) --recipe kidney --out build/kidney --force
	cp build/kidney/manifest.json build/kidney/weights.safetensors models/kidney/
	for cohort in $(COHORTS); do $(BIN)/renalcast evaluate $(DATA)/$$cohort --update-card || exit; done

pictures: install  ## Draw the README's pictures again
	$(BIN)/python -m benchmarks.pictures

reproduce: .venv/installed-bench  ## Run the experiments and rewrite their tables and plots in the docs
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.experiments --write

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	scripts/install-cpu-torch $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@# Compile now what the first start would otherwise wait for.
	$(BIN)/python -m compileall -q app
	$(BIN)/renalcast forecast examples/crrt.json > /dev/null
	touch $@

.venv/installed-bench: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	touch $@
