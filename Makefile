PYTHON ?= python3
PRESET ?= quick
TRAIN ?=
BIN := .venv/bin
READY := .venv/ready
ESLINT := node_modules/.bin/eslint

.PHONY: book check test gpu-check lab sync

book: $(READY)
	CTLIB_BOOK_PRESET=$(PRESET) CTLIB_BOOK_TRAIN=$(TRAIN) $(BIN)/jupyter-book build . --warningiserror --keep-going
	@echo "Open $(CURDIR)/_build/html/index.html"

# The tests that start no kernel, browser, rank or cluster, and train for seconds at most.
QUICK := ctlib tests/data tests/models tests/test_analytic.py tests/test_layers.py \
	tests/metrics/test_scores.py tests/objectives/test_published.py tests/records/test_records.py \
	tests/study/test_claims.py tests/study/test_plans.py tests/runs/test_checkpoints.py \
	tests/training/test_loop.py tests/training/test_version.py \
	tests/transport/test_costs.py tests/transport/test_keywords.py

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest $(QUICK)

test: $(READY) $(ESLINT)
	npm run --silent lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

# It installs nothing, since a compute node may have no network.
gpu-check:
	PYTHONPATH="$(CURDIR):$$PYTHONPATH" $(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON)) benchmarks/gpu_check.py

lab: $(READY)
	$(BIN)/jupyter-lab toy_experiments/fit_2d.ipynb --notebook-dir=. --config=jupyter_lab_config.py

# Brings each notebook and its .py twin into line, from whichever is newer.
sync: $(READY)
	$(BIN)/jupytext --sync *_experiments/*.py

# The tests need torch-fidelity and torchcfm's U-Net, but not their dependencies. They stand apart,
# so that `ctlib evaluate` does not turn to Inception.
$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: run make with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint requirements.lock --editable ".[book,test,dinov2,lmdb,parquet,tensorboard]"
	$(BIN)/python -m pip install --constraint requirements.lock --no-deps --upgrade --target .venv/for-tests torch-fidelity torchcfm pot
	touch $@

$(ESLINT): package.json package-lock.json
	@command -v npm >/dev/null || { echo "The JavaScript linter needs Node.js 18.18 or newer, with npm"; exit 1; }
	npm ci --ignore-scripts --no-audit --no-fund
	touch $@
