PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Each target installs only what it needs. These files record what is installed.
CORE := $(VENV)/.core
DOCS := $(VENV)/.docs
READY := $(VENV)/.ready

.PHONY: install demo test docs lint format constraints paper bench-install bench gpu-check gpu-estimate gpu-compile

install: $(READY)

$(DOCS): PACKAGE := .[docs]
$(READY): PACKAGE := .[dev]
$(CORE): PACKAGE := .

# constraints.txt pins the versions that the tests last passed with.
$(CORE) $(DOCS) $(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "fairjax needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '$(PACKAGE)'
	touch $(CORE) $@

demo: $(CORE)
	$(BIN)/fairjax demo

# The tests' models are so small that compiling takes most of their time, so XLA is told to optimise less.
# pytest on its own, as in .ci/newest, compiles as a user's program does. jax 0.11 aborts on the first flag.
test: $(READY)
	$(BIN)/python -m compileall -q fairjax experiments
	JAX_DISABLE_MOST_OPTIMIZATIONS=1 \
		XLA_FLAGS="--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1" \
		$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --quiet

# A broken link fails the build. `make test` runs the pages' code and the docstrings' examples.
docs: $(DOCS)
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs build/site

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format --quiet .
	$(BIN)/ruff check --fix --quiet .
	$(BIN)/ruff format .

# Record the versions that are installed now.
constraints:
	{ head -n 1 constraints.txt; $(BIN)/python -m pip freeze --exclude-editable; } > constraints.new
	mv constraints.new constraints.txt

# The papers' tables and figures. ARGS names the data: see docs/replications/balancing.md.
paper: $(READY)
	$(BIN)/python -m experiments.balancing $(ARGS)

# PyTorch is needed for the baselines alone, so it gets an environment of its own.
# EXTRAS=cuda runs the benchmark on a GPU.
bench-install:
	test -x .venv-bench/bin/python || $(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[onnx$(EXTRAS:%=,%)]'
	.venv-bench/bin/python -m pip install --quiet torch==2.13.0

bench: bench-install
	.venv-bench/bin/python -m experiments.bench $(ARGS)

# XLA's GPU compiler needs no GPU. It stays off the environment's path, where JAX would look for a card.
GPU_COMPILER := $(VENV)/gpu-compiler
FOR_A_GPU := JAX_PLATFORMS=cpu PYTHONPATH=$(GPU_COMPILER) $(BIN)/python -m experiments.gpu_estimate

$(GPU_COMPILER): $(CORE)
	rm -rf $@ $@.new
	version=$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)'); \
		$(BIN)/python -m pip install --quiet --no-deps --target $@.new jax-cuda13-plugin==$$version \
		jax-cuda13-pjrt==$$version 'nvidia-cuda-nvcc==13.*' 'nvidia-nvvm==13.*' 'nvidia-cuda-crt==13.*'
	mv $@.new $@

gpu-estimate: $(GPU_COMPILER)
	$(FOR_A_GPU) $(ARGS)

gpu-compile: $(GPU_COMPILER)
	$(FOR_A_GPU).every_program $(ARGS)

# It installs nothing, so that it needs no network. It takes the benchmark's environment, or else the active one.
gpu-check:
	$(firstword $(wildcard .venv-bench/bin/python) $(PYTHON)) -m experiments.gpu_check $(ARGS)
