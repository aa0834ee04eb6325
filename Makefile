PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOGDIR ?= runs/demo

.PHONY: demo test test-slow lint docs build-files proto

demo: $(VENV)/.installed
	$(BIN)/ciklo-trainer --logdir=$(LOGDIR)

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m slow

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed-dev
	$(BIN)/python -m dev.reference.build

build-files:
	$(PYTHON) -m dev.build_files

# Code from protoc 3.21 loads under every protobuf that TensorFlow accepts.
proto:
	protoc --python_out=. ciklo/core/config/hyperparams.proto

$(VENV)/.installed: setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --disable-pip-version-check -e .
	touch $@

# Not every package index has libtpu. With one that has, the extra `preflight` has to install.
$(VENV)/.installed-dev: setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --disable-pip-version-check -e '.[audio,dev,hub,litert,mesh,parquet,pjrt,sweep]'
	if $(BIN)/pip index versions libtpu >/dev/null 2>&1; then \
	  $(BIN)/pip install -q --disable-pip-version-check -e '.[preflight]'; \
	else \
	  echo 'warning: the package index offers no libtpu, so nothing will be compiled for a TPU.'; \
	fi
	touch $@ $(VENV)/.installed
