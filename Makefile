# Each target first installs what it lacks: LLVM and MLIR 22 and PoCL through apt, and the Python tools in .venv.

SHELL := /bin/bash
PYTHON ?= python3
CARGO_TARGET_DIR ?= $(CURDIR)/target
MLIR_SYS_220_PREFIX ?= /usr/lib/llvm-22

export PYTHON
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH):$(HOME)/.cargo/bin:$(MLIR_SYS_220_PREFIX)/bin

.PHONY: demo install wheel manylinux-wheel test test-rust test-python test-wheel test-git-install test-pythons numba-suite library-suites build lint setup

# Shows a kernel at each stage, runs it and checks the result.
demo: install
	python examples/demo.py

# Puts an optimised build of the package and the `keelback` command in .venv.
install: wheel
	pip install --quiet --force-reinstall --no-deps dist/keelback-*.whl

wheel: setup
	rm -f dist/keelback-*.whl
	maturin build --release --out dist

# A wheel for systems with glibc 2.28 or later, such as RHEL 8, in dist/manylinux. It needs micromamba.
manylinux-wheel: setup
	CARGO_TARGET_DIR="$(abspath $(CARGO_TARGET_DIR))" bash scripts/manylinux/build.sh
	CARGO_TARGET_DIR="$(abspath $(CARGO_TARGET_DIR))" bash scripts/manylinux/check.sh dist/manylinux/keelback-*.whl

test: test-rust test-python test-wheel

test-rust: build
	cargo test --locked --workspace --no-fail-fast

test-python: build .venv/numba
	@bash scripts/system-packages.sh test
	PYTHONPATH="$(CURDIR)/python" python -m pytest --numprocesses auto
	PYTHONPATH="$(CURDIR)/python:$(VIRTUAL_ENV)/numba" python -m pytest --numprocesses auto -k numba

# Installs the optimised wheel in a fresh environment, and runs the examples and programs there.
test-wheel: wheel
	bash scripts/check-install.sh dist/keelback-*.whl

# The same for the last commit, installed from a git URL. It builds everything again.
test-git-install: setup
	bash scripts/check-install.sh "git+file://$(CURDIR)"

# The oldest and newest Python and NumPy. A Python that is not installed needs micromamba.
test-pythons: build
	bash scripts/check-pythons.sh 3.11:1.26 3.15:2

# numba-cuda's own tests, on the GPU or else the CPU. ARGS goes to numba-suite/run.py.
numba-suite: install
	python numba-suite/run.py $(ARGS)

# Seven libraries' own GPU tests, on Keelback and on numba-cuda. It needs a GPU. ARGS goes to library-suites/run.py.
library-suites: wheel
	python library-suites/run.py --wheel dist/keelback-*.whl $(ARGS)

# The debug build that the tests use. Naming the tests too builds each dependency once.
build: setup
	cargo build --locked --workspace --lib --bins --tests
	ln -sf "$(abspath $(CARGO_TARGET_DIR))/debug/libkeelback_native.so" python/keelback/_native.abi3.so

lint: setup
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	ruff check .
	ruff format --check .
	mypy

setup:
	@bash scripts/system-packages.sh
	@$(MAKE) --no-print-directory --silent .venv/installed

.venv/installed: requirements-dev.txt
	echo "Installing the Python tools in .venv"
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# Kept off the path, so that the tests run both without Numba and beside it.
.venv/numba: | setup
	pip install --quiet --disable-pip-version-check --target $@ numba
