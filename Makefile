PYTHON ?= python3.11
VENV := .venv
BIN := $(VENV)/bin
UV_VERSION := 0.13.15
PACKAGE_FOLDERS := app pipeline components beam_jobs serving evaluation models data preprocessing core
DATA ?= ../shared/data/refexp
BOXED ?= ../shared/data/domains/chess
TRAINED ?= $(VENV)/trained
LAST_RELEASE := 94b1d54
LOCK := $(BIN)/uv pip compile setup.cfg --python-version 3.11 --no-header --quiet

.PHONY: setup demo test quick test-engines test-manual bench docs lint lock protos browser clean FORCE

setup: $(VENV)/.package

demo: setup
	$(BIN)/deixis demo

test: lint browser
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

quick: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m 'not large'

# Kubeflow, Dask, Dataflow, JAX, several devices, labelling tools, and training from the page.
# They take too long for every change.
test-engines: setup $(VENV)/tools/.dependencies
	$(BIN)/uv pip install --quiet --python $(VENV) --constraint engines.lock -r setup.cfg $(foreach extra,gcp kfp dask jax,--extra $(extra))
	$(BIN)/pytest --numprocesses 2 --dist loadgroup tests/engines

# The docs' commands, from the wheel in a new environment, with the default models. ONLY=readme is the short part.
test-manual: setup
	$(BIN)/pytest --capture=no tests/manual -k '$(ONLY)'

# The reference pages that are drawn from the code.
docs: setup
	$(BIN)/python -m docs.generator

# Every part runs, and it fails if any missed a target.
bench: setup browser $(VENV)/peer/.dependencies $(VENV)/release-2/.package
	$(BIN)/deixis train $(BOXED) --out $(TRAINED)/usual
	$(BIN)/deixis train $(BOXED) --out $(TRAINED)/fast --fast
	$(BIN)/python -m benchmarks.serving; served=$$?; \
	$(BIN)/python -m benchmarks.speed --data $(DATA) --boxed $(BOXED) --trained $(TRAINED)/usual --fast $(TRAINED)/fast \
		--peer-python $(VENV)/peer/bin/python --release-python $(abspath $(VENV))/release-2/bin/python && exit $$served

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p deixis
	$(BIN)/lint-imports

# Pages are tested in Chromium. Where it can't be installed, those tests skip and say so.
browser:
	-@command -v chromium >/dev/null || [ "$$(id -u)" != 0 ] || ! command -v apt-get >/dev/null \
		|| { apt-get update -qq && apt-get install -y -qq chromium; } >/dev/null

lock: $(BIN)/uv
	$(LOCK) --extra dev -o requirements.lock
	$(LOCK) --all-extras --constraint requirements.lock --no-annotate -o engines.lock

# After a change of TensorFlow's or tensorflow-serving-api's version.
protos: setup
	$(BIN)/python deploy/write_protos.py

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv==$(UV_VERSION)

$(VENV)/.dependencies: requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV) -r requirements.lock
	@touch $@

# PyTorch, for the models that `make bench` compares with, is kept apart from TensorFlow, as are the labelling tools.
$(VENV)/peer/.dependencies: benchmarks/speed/peer.lock
$(VENV)/tools/.dependencies: tests/engines/tools.lock
$(VENV)/peer/.dependencies $(VENV)/tools/.dependencies: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) -r $^
	@touch $@

# So is the last release, with the dependencies that it locked.
$(VENV)/release-2/.package: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(@D)
	git archive --prefix=source/ $(LAST_RELEASE) | tar -x -C $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D) -r $(@D)/source/requirements.lock $(@D)/source
	@touch $@

# A strict editable install links each file, so it is redone whenever the list of files changes.
$(VENV)/.files: FORCE | $(BIN)/uv
	@find $(PACKAGE_FOLDERS) -type f -not -path '*/__pycache__/*' | sort > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(VENV)/.package: $(VENV)/.dependencies $(VENV)/.files setup.cfg
	$(BIN)/uv pip install --quiet --python $(VENV) --no-deps --no-build-isolation --reinstall \
		--config-settings editable_mode=strict --editable .
	@touch $@
