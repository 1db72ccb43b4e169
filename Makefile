# Each target does its own set-up: Python packages go into .venv, builds into build/.
PYTHON ?= python3
VENV := .venv
BUILD := build/dev
LINT := build/lint
OTHER_PYTHONS := 3.12 3.15
TIMINGS ?= ../shared/data/gpu-timings
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

CXX_FILES = $(shell find src tests benchmarks -name '*.cpp' -o -name '*.h')
# The two files that need AMD's headers are built only where those are found.
BUILT_FILES = $$(sed -n 's/.*"file": "\(.*\)".*/\1/p' $(LINT)/compile_commands.json | grep -v site-packages)
LAUNCHER = $$(command -v ccache >/dev/null && echo -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache)
INSTALL = $(VENV)/bin/pip install --quiet --no-build-isolation --no-deps --editable . -Cbuild-dir=$(BUILD) $(LAUNCHER)

.PHONY: demo test test-full other-pythons lint format bench models lock build system-packages clean

demo: $(VENV)/ready
	$(INSTALL)
	rm -rf build/demo.lap
	$(VENV)/bin/laptime run -o build/demo.lap examples/tour.ipynb
	@echo
	@$(VENV)/bin/laptime report build/demo.lap
	@$(VENV)/bin/laptime report build/demo.lap --html build/demo.html

system-packages:
	@tests/install-system-packages

build:
	@$(MAKE) --no-print-directory --jobs 2 $(VENV)/frameworks-ready system-packages
	$(INSTALL) -Ccmake.define.LAPTIME_DEVELOPER=ON

test: build
	$(VENV)/bin/ctest --test-dir $(BUILD) --output-on-failure --progress
	$(VENV)/bin/pytest -m "not slow" --numprocesses 2 --dist loadgroup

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
	$(VENV)/bin/python benchmarks/monitoring.py
	$(VENV)/bin/python benchmarks/tracing.py
	$(VENV)/bin/python benchmarks/isolating.py
	$(VENV)/bin/python benchmarks/importing.py
	$(VENV)/bin/python benchmarks/profiling.py
	$(VENV)/bin/python benchmarks/counting.py
	$(VENV)/bin/python benchmarks/tuning.py
	$(VENV)/bin/python benchmarks/predicting.py $(TIMINGS)
	$(VENV)/bin/python benchmarks/scaling.py
	$(VENV)/bin/python benchmarks/systems.py
	$(VENV)/bin/python benchmarks/advising.py

models: build
	$(VENV)/bin/python models/rebuild.py $(TIMINGS)

# Needs uv.
lock:
	$(PYTHON) -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")' | \
	  uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --extra all \
	    pyproject.toml requirements/dev.in - -o requirements/dev.txt
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --constraint requirements/dev.txt \
	  requirements/slow.in -o requirements/slow.txt

clean:
	rm -rf build $(VENV)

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
