PYTHON ?= python3.11
VENV := .venv
BIN := $(VENV)/bin
UV_VERSION := 0.13.15
PACKAGE_FOLDERS := app pipeline components beam_jobs serving evaluation models formats

.PHONY: setup demo test lint lock browser clean FORCE

setup: $(VENV)/.package

demo: setup
	$(BIN)/deixis demo

test: lint browser
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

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
	$(BIN)/uv pip compile setup.cfg --extra dev --python-version 3.11 --no-header --quiet -o requirements.lock

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv==$(UV_VERSION)

$(VENV)/.dependencies: requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV) -r requirements.lock
	@touch $@

# A strict editable install links each file, so it is redone whenever the list of files changes.
$(VENV)/.files: FORCE | $(BIN)/uv
	@find $(PACKAGE_FOLDERS) -type f -not -path '*/__pycache__/*' | sort > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(VENV)/.package: $(VENV)/.dependencies $(VENV)/.files setup.cfg
	$(BIN)/uv pip install --quiet --python $(VENV) --no-deps --no-build-isolation --reinstall \
		--config-settings editable_mode=strict --editable .
	@touch $@
