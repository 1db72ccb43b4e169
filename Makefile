# Each target does its own set-up: Python packages go into .venv, builds into build/.
PYTHON ?= python3
VENV := .venv
BUILD := build/dev
LINT := build/lint
CLANG ?= clang++-19
FUZZ_SECONDS ?= 180
OTHER_PYTHONS := 3.12 3.15
TIMINGS ?= ../shared/data/gpu-timings
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

CXX_FILES = $(shell find src tests benchmarks -name '*.cpp' -o -name '*.h')
# The two files that need AMD's headers are built only where those are found.
BUILT_FILES = $$(sed -n 's/.*"file": "\(.*\)".*/\1/p' $(LINT)/compile_commands.json | grep -v site-packages)
LAUNCHER = $$(command -v ccache >/dev/null && echo --config-settings=cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache)
PROJECT = $(PYTHON) -c 'import sys, tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))[sys.argv[1]][sys.argv[2]], sep="\n")'
INSTALL_PINNED = $(VENV)/bin/pip install --quiet --constraint requirements/dev.txt --requirement /dev/stdin
# Debian 12's pip has no -C.
INSTALL = $(VENV)/bin/pip install --quiet --no-build-isolation --no-deps --editable . --config-settings=build-dir=$(BUILD) $(LAUNCHER)
CONFIGURE_SANITIZED = $(VENV)/bin/cmake -S . -G Ninja --log-level ERROR -DCMAKE_CXX_COMPILER=$(CLANG) -DLAPTIME_DEVELOPER=ON \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python

.PHONY: demo test test-full sanitize fuzz address-build other-pythons lint format bench models lock build plain-build system-packages clean

demo: $(VENV)/can-build
	@echo 'Installing packages and compiling. On two cores the first time takes about five minutes.'
	@$(MAKE) --no-print-directory --jobs 2 $(VENV)/can-run plain-build
	rm -rf build/demo.lap
	$(VENV)/bin/laptime run --profile -o build/demo.lap examples/tour.ipynb
	@$(VENV)/bin/laptime report build/demo.lap --html build/demo.html

plain-build:
	$(INSTALL)

system-packages:
	@tests/install-system-packages

build:
	@$(MAKE) --no-print-directory --jobs 2 $(VENV)/frameworks-ready system-packages
	$(INSTALL) --config-settings=cmake.define.LAPTIME_DEVELOPER=ON

test: build
	$(VENV)/bin/ctest --test-dir $(BUILD) --output-on-failure --progress
	$(VENV)/bin/pytest -m "not slow" --numprocesses 2 --dist loadgroup

address-build: build
	@tests/install-system-packages --sanitize
	$(CONFIGURE_SANITIZED) -B build/address -DLAPTIME_SANITIZERS=address,undefined,fuzzer-no-link
	$(VENV)/bin/ninja -C build/address --quiet laptime_tests fuzzers

# ThreadSanitizer needs an address space that some kernels and containers don't give it.
sanitize: address-build
	$(VENV)/bin/ctest --test-dir build/address --output-on-failure --progress --parallel 2
	$(VENV)/bin/python tests/fuzz/campaign.py build/address
	@if echo 'int main() {}' | $(CLANG) -fsanitize=thread -x c++ - -o build/thread-probe && build/thread-probe; then \
	  $(CONFIGURE_SANITIZED) -B build/thread -DLAPTIME_SANITIZERS=thread && \
	  $(VENV)/bin/ninja -C build/thread --quiet laptime_tests && \
	  $(VENV)/bin/ctest --test-dir build/thread --output-on-failure --progress --parallel 2; \
	else echo "ThreadSanitizer does not run here"; fi

fuzz: address-build
	$(VENV)/bin/python tests/fuzz/campaign.py build/address --seconds $(FUZZ_SECONDS) $(ONLY)

# The tracer, the sampler and the marshaller depend on the interpreter's version.
other-pythons: build
	for version in $(OTHER_PYTHONS); do tests/other-python $$version build/python$$version || exit; done

test-full: test other-pythons $(VENV)/slow-ready
	@tests/install-system-packages --slow
	for version in $(OTHER_PYTHONS); do \
	  build/python$$version/venv/bin/pytest -m "not main_python" \
	    $(addprefix tests/python/,test_trace.py test_isolate.py test_profile.py) || exit; \
	done
	$(VENV)/bin/pytest -m slow

lint: build
	@$(VENV)/bin/clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	@$(VENV)/bin/cmake -S . -B $(LINT) -G Ninja --log-level ERROR -DCMAKE_BUILD_TYPE=Release -DLAPTIME_UNITY=OFF \
	  -DLAPTIME_PYTHON=ON -DLAPTIME_DEVELOPER=ON -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python >/dev/null
	@echo clang-tidy
	@printf '%s\n' $(BUILT_FILES) | xargs -P "$$(nproc)" -n 1 $(VENV)/bin/clang-tidy --quiet -p $(LINT)

format: $(VENV)/ready
	@$(VENV)/bin/clang-format -i $(CXX_FILES)
	$(VENV)/bin/ruff check --quiet --fix-only
	$(VENV)/bin/ruff format --quiet

bench: other-pythons
	@tests/install-system-packages --bench
	TIMINGS=$(TIMINGS) $(VENV)/bin/python benchmarks/rebuild_page.py $(ONLY)

models: build
	$(VENV)/bin/python models/rebuild.py $(TIMINGS)

# Needs uv.
lock:
	$(PROJECT) build-system requires | \
	  uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --extra all \
	    pyproject.toml requirements/dev.in - -o requirements/dev.txt
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --constraint requirements/dev.txt \
	  requirements/slow.in -o requirements/slow.txt

clean:
	rm -rf build $(VENV)

$(VENV)/can-build: requirements/dev.txt
	$(PYTHON) -m venv $(VENV)
	@$(PROJECT) build-system requires | $(INSTALL_PINNED) cmake ninja
	touch $@

$(VENV)/can-run: $(VENV)/can-build
	@$(PROJECT) project dependencies | $(INSTALL_PINNED) --no-compile
	touch $@

$(VENV)/ready: requirements/dev.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

$(VENV)/frameworks-ready: requirements/frameworks.txt requirements/nvcc.txt $(VENV)/ready
	$(VENV)/bin/pip install --quiet --requirement $<
	tests/install-nvcc $(VENV)
	touch $@

$(VENV)/slow-ready: requirements/slow.txt $(VENV)/ready
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@
