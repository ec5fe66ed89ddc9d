# Every target makes the virtual environment and installs what it lacks, Debian packages included.
SHELL := bash
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet
ENSURE := scripts/ensure-packages
NATIVE_SOURCES := $(shell find native -name '*.cpp' -o -name '*.h')
export PATH := $(BIN):$(PATH)

.PHONY: run test test-release bench gpu fuzz build format lint test-python test-native system-packages

run: build
	python examples/tour.py

test: lint test-native test-python

test-release: $(VENV)/.dev build system-packages
	scripts/test-sanitized
	scripts/test-package

# On a machine with an NVIDIA GPU. Give the GPU's index in `tensorfill info` as OPENCL=N if not 0.
gpu: $(VENV)/.dev build
	scripts/test-gpu $(OPENCL)

fuzz: build
	python scripts/fuzz.py $(ARGS)

bench: $(VENV)/.dev build system-packages
	python -m tensorfill bench $(ARGS)

build: $(VENV)/.built

format: $(VENV)/.dev
	ruff check --fix-only --quiet
	ruff format --quiet
	clang-format -i $(NATIVE_SOURCES)

lint: $(VENV)/.dev build
	ruff check
	ruff format --check
	clang-format --dry-run --Werror $(NATIVE_SOURCES)
	python -m mypy
	lint-imports --no-cache

test-python: $(VENV)/.dev build system-packages
	python -m pytest $(ARGS)

test-native: $(VENV)/.tools
	scripts/test-native

system-packages: $(VENV)/.dev node_modules/.package-lock.json
	@$(ENSURE) 'python -c "import pyopencl; assert pyopencl.get_platforms()"' pocl-opencl-icd
	@$(ENSURE) 'python -c "import moderngl; moderngl.create_context(standalone=True, backend=\"egl\")"' libgl1 libegl1 libegl-mesa0 libgl1-mesa-dri
	@$(ENSURE) 'command -v chromium || command -v chromium-browser' chromium

node_modules/.package-lock.json: package.json package-lock.json
	@$(ENSURE) 'command -v npm' nodejs npm
	npm ci --ignore-scripts --no-audit --no-fund

$(VENV)/.tools: pyproject.toml
	@$(ENSURE) 'command -v c++' g++
	@$(ENSURE) '$(PYTHON) -c "import ensurepip"' python3-venv
	@$(ENSURE) '$(PYTHON) -c "import os, sysconfig; os.stat(sysconfig.get_path(\"include\") + \"/Python.h\")"' python3-dev
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	$(PIP) --group build
	touch $@

$(VENV)/.dev: $(VENV)/.tools
	$(PIP) --group dev
	touch $@

$(VENV)/.built: $(VENV)/.tools $(NATIVE_SOURCES) CMakeLists.txt native/CMakeLists.txt
	$(PIP) --no-build-isolation --no-deps --editable . --config-settings build-dir=build/editable
	touch $@
