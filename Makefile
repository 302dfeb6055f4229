PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
# pip would compile on one core, and the libraries' own tests too. A file that fails is no fault.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib smtom || true
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

.PHONY: run quick test pytest lint docs install pretrained

# The main job. ARGS goes to both commands, as in: make run ARGS="--graph campus.graphml"
run: install
	$(BIN)/python cli.py btom-bound $(ARGS)
	$(BIN)/python cli.py amortize --model bdi $(ARGS)

# The linters, and the tests that are not marked slow.
quick: lint
	$(PYTEST) -m "not slow"

# mypy uses one core, so the tests run beside it. They also build the manual.
test: .venv/.test-ready
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: .venv/.test-ready
	$(PYTEST)

lint: .venv/.test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.test-ready
	$(BIN)/mkdocs build

# The weights behind `--run pretrained`. They take about three CPU minutes.
pretrained: install
	$(BIN)/python cli.py amortize --worlds random --no-score --overwrite --out runs/pretrained
	cp runs/pretrained/run.json runs/pretrained/training.json runs/pretrained/weights.safetensors \
		smtom/amortized/pretrained

install: .venv/.ready

.venv/.ready: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) -e .
	$(COMPILE)
	touch $@

.venv/.test-ready: .venv/.ready
	$(INSTALL) -e ".[dev,osm,cluster]"
	$(COMPILE)
	touch $@
