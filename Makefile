# Each target does its own set-up: Python packages go into .venv, builds into build/.
PYTHON ?= python3
VENV := .venv
BUILD := build/dev
LINT := build/lint
CLANG ?= clang++-19
FUZZ_SECONDS ?= 180
# CI tests the first, and test-full all.
OTHER_PYTHONS := 3.13 3.12 3.15
TIMINGS ?= ../shared/data/gpu-timings
GPU_CHECK ?= build/gpu-check
GPU_WHEELS := build/gpu-wheels
GPU_PYTHON_VERSION ?= $(shell $(PYTHON) -c 'import sys; print(*sys.version_info[:2], sep=".")')
# Before .venv gets in front of it.
GPU_PYTHON := $(shell command -v $(PYTHON))
export CCACHE_BASEDIR := $(CURDIR)
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

CXX_FILES = $(shell find src tests benchmarks -name '*.cpp' -o -name '*.h')
# These depend on the interpreter's version.
VERSIONED_TESTS = $(wildcard $(addprefix tests/python/,test_trace.py test_isolate*.py test_profile.py test_profile_await.py \
  test_profile_harm.py test_profile_workers.py test_native_stacks.py test_stacks.py))
PYTEST = pytest --numprocesses 2 --dist loadgroup
LAUNCHER = $$(command -v ccache >/dev/null && echo --config-settings=cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache)
PROJECT = $(PYTHON) -c 'import sys, tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))[sys.argv[1]][sys.argv[2]], sep="\n")'
INSTALL_PINNED = $(VENV)/bin/pip install --quiet --constraint requirements/dev.txt --requirement /dev/stdin
# Debian 12's pip has no -C.
INSTALL = $(VENV)/bin/pip install --quiet --no-build-isolation --no-deps --editable . --config-settings=build-dir=$(BUILD) $(LAUNCHER)
CONFIGURE_SANITIZED = $(VENV)/bin/cmake -S . -G Ninja --log-level ERROR -DCMAKE_CXX_COMPILER=$(CLANG) -DLAPTIME_DEVELOPER=ON \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_LINKER_TYPE=LLD -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python
CTEST = $(VENV)/bin/ctest --output-on-failure --progress --parallel 2 --test-dir
NOT_STARTED = not_started() { echo "$$1" >>build/not-started; echo "$$1 could not start here, and was not run."; }; not_started

.PHONY: demo test test-full gpu-check gpu-wheels sanitize address-sanitizer thread-sanitizer fuzz newer-python other-pythons lint format bench models lock build plain-build system-packages clean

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
	$(CTEST) $(BUILD)
	$(VENV)/bin/$(PYTEST) -m "not slow" --durations 10

sanitize: address-sanitizer thread-sanitizer

# Unoptimised, since compiling takes far longer than these tests run.
address-sanitizer: build
	@tests/install-system-packages --sanitize
	$(CONFIGURE_SANITIZED) -B build/address -DLAPTIME_SANITIZERS=address,undefined \
	  -DCMAKE_CXX_FLAGS=-fsanitize-ignorelist=$(CURDIR)/tests/ubsan-ignore.txt
	$(VENV)/bin/ninja -C build/address --quiet laptime_tests fuzzers
	$(CTEST) build/address
	$(VENV)/bin/python tests/fuzz/campaign.py build/address

# It needs an address space that some kernels and containers don't give it. The monitor has no stderr, so reports go to files.
thread-sanitizer: build
	@tests/install-system-packages --sanitize
	@if echo 'int main() {}' | $(CLANG) -fsanitize=thread -x c++ - -o build/thread-probe && build/thread-probe; then \
	  $(CONFIGURE_SANITIZED) -B build/thread -DLAPTIME_SANITIZERS=thread && \
	  $(VENV)/bin/ninja -C build/thread --quiet laptime_tests && rm -f build/thread/race.* && \
	  { TSAN_OPTIONS=log_path=$(CURDIR)/build/thread/race $(CTEST) build/thread; code=$$?; } && \
	  ! cat build/thread/race.* 2>/dev/null && exit $$code; \
	else $(NOT_STARTED) ThreadSanitizer; fi

fuzz: build
	@tests/install-system-packages --sanitize
	$(CONFIGURE_SANITIZED) -B build/fuzz -DLAPTIME_SANITIZERS=address,undefined,fuzzer-no-link -DCMAKE_CXX_FLAGS=-O1
	$(VENV)/bin/ninja -C build/fuzz --quiet test_kernels fake_vendor_tool fuzzers
	$(VENV)/bin/python tests/fuzz/campaign.py build/fuzz --seconds $(FUZZ_SECONDS) $(ONLY)

newer-python: build
	@$(MAKE) --no-print-directory test-python-$(firstword $(OTHER_PYTHONS))

other-pythons: build
	for version in $(OTHER_PYTHONS); do tests/other-python $$version || exit; done

test-python-%:
	@tests/other-python $*; code=$$?; \
	if [ $$code = 77 ]; then $(NOT_STARTED) "Python $*"; exit; fi; \
	[ $$code = 0 ] && $(VENV)/bin/python tests/tidy.py build/python$*-objects --only src/collect/python $(TIDY) && \
	build/python$*/venv/bin/$(PYTEST) -m "not main_python and not slow" $(VERSIONED_TESTS)

test-full: test $(VENV)/slow-ready
	@tests/install-system-packages --slow
	@$(MAKE) --no-print-directory TIDY=--all $(addprefix test-python-,$(OTHER_PYTHONS)) lint
	$(VENV)/bin/pytest -m slow

# With the machine's own Python, which must have PyTorch with CUDA. It ends within nine minutes.
gpu-check:
	@until=$$(($$(date +%s) + 530)) && timeout 400 $(GPU_PYTHON) tests/gpu/install.py build/gpu-site $(GPU_WHEELS) && \
	  PYTHONPATH=$(CURDIR)/build/gpu-site$${PYTHONPATH:+:$$PYTHONPATH} PATH=$(CURDIR)/build/gpu-site/bin:$$PATH \
	  $(GPU_PYTHON) tests/gpu/check.py $(GPU_CHECK) $(ONLY) --until $$until

# For gpu-check on a machine without a network.
gpu-wheels:
	rm -rf $(GPU_WHEELS)
	$(PROJECT) build-system requires | $(PYTHON) -m pip download --quiet --dest $(GPU_WHEELS) --only-binary :all: \
	  --python-version $(GPU_PYTHON_VERSION) --requirement /dev/stdin cloudpickle ipython pandas rich

lint: build
	@$(VENV)/bin/clang-format --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	@$(VENV)/bin/cmake -S . -B $(LINT) -G Ninja --log-level ERROR -DCMAKE_BUILD_TYPE=Release -DLAPTIME_UNITY=OFF \
	  -DLAPTIME_PYTHON=ON -DLAPTIME_DEVELOPER=ON -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python >/dev/null
	@$(VENV)/bin/python tests/tidy.py $(LINT) $(TIDY)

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
