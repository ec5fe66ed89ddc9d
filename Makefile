# Every target makes the virtual environment and installs what it lacks. Those that depend on
# `setup` install Debian packages too.
SHELL := bash
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# Most of the installed modules are never imported, so compiling them all is wasted time.
PIP := $(BIN)/python -m pip install --quiet --no-compile
PYTEST := python -m pytest -n auto --maxprocesses 8 --dist loadfile
ENSURE := scripts/ensure-packages
NATIVE_SOURCES := $(shell find native -name '*.cpp' -o -name '*.h')
# An editable install lists the modules, so one that is added or moved needs it again.
PACKAGE_FOLDERS := $(shell find src/tensorfill -type d -not -name __pycache__)
export PATH := $(BIN):$(PATH)

.PHONY: run check test test-release bench gpu fuzz build setup format lint reference
.PHONY: benchmark-page test-python test-native test-wheel test-package test-macos test-families

run: build
	python examples/tour.py

check: lint
	HYPOTHESIS_PROFILE=quick $(PYTEST) -m "not drivers and not slow and not release" $(ARGS)

test: lint test-native test-python

# It shares the editable build's folder, so it compiles nothing again.
test-wheel: build
	rm -rf build/wheel
	python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build/wheel . \
	  --config-settings build-dir=build/editable
	cd build/wheel && ../../scripts/use-wheel *.whl

# Much of test-package keeps only one core busy, so the cross-compiler runs beside it.
test-release: $(VENV)/.release build setup
	scripts/test-sanitized
	$(PYTEST) -m release
	scripts/test-oldest-transformers
	scripts/test-oldest-torch
	$(MAKE) --jobs 2 --output-sync --no-print-directory test-package test-macos

# Every family of models in transformers, against its samples run alone.
test-families: $(VENV)/.dev build
	python -m pytest -n auto --maxprocesses 8 -m release tests/huggingface/test_families.py $(ARGS)

# On a machine with an NVIDIA GPU. Give the GPU's index in `tensorfill info` as OPENCL=N if not 0.
gpu: $(VENV)/.dev build
	scripts/test-gpu $(OPENCL)

fuzz: $(VENV)/.dev
	scripts/sanitized-python scripts/fuzz.py $(ARGS)

bench: $(VENV)/.bench build setup
	python -m benchmarks $(ARGS)

# Every group but CUDA's, in one run. Afterwards, check the page's text against its new tables.
benchmark-page: $(VENV)/.bench build setup
	python -m benchmarks --json --rounds 9 epoch inference prefixes streams planning packing collating pad \
	  parts layers models fill sweep paddle opencl texture webgl large >build/benchmarks.json
	python scripts/benchmark_page.py build/benchmarks.json docs/benchmarks.md

build: $(VENV)/.built

format: $(VENV)/.dev
	ruff check --fix-only --quiet
	ruff format --quiet
	clang-format -i $(NATIVE_SOURCES)

reference: $(VENV)/.dev build
	python scripts/reference.py docs/reference.md

lint: $(VENV)/.dev build
	ruff check
	ruff format --check
	clang-format --dry-run --Werror $(NATIVE_SOURCES)
	python -m mypy
	lint-imports --no-cache

test-python: $(VENV)/.dev build setup
	$(PYTEST) --durations 10 $(ARGS)

test-native: $(VENV)/.tools
	scripts/test-native

# Ninja would otherwise share make's two jobs, however many cores there are.
test-package: $(VENV)/.release setup
	MAKEFLAGS= scripts/test-package

test-macos: $(VENV)/.release
	MAKEFLAGS= scripts/test-macos

setup: $(VENV)/.dev node_modules/.package-lock.json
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

$(VENV)/.bench: $(VENV)/.dev
	$(PIP) --group bench
	touch $@

$(VENV)/.release: $(VENV)/.dev
	$(PIP) --group release
	touch $@

$(VENV)/.built: $(VENV)/.tools $(NATIVE_SOURCES) $(PACKAGE_FOLDERS) CMakeLists.txt native/CMakeLists.txt
	$(PIP) --no-build-isolation --editable . --config-settings build-dir=build/editable
	touch $@
