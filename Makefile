# Every target builds the virtual environment it needs. The benchmarks have their own, for their
# peers.
PYTHON ?= python3
JAX ?= jax

.PHONY: demo test test-long lint api notebooks bench gpu real densities coverage rates sweep

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv/installed
	.venv/bin/python -m pytest --numprocesses auto --dist loadfile -m "not long"

# The tests that compile for many shapes, or for large ones.
test-long: .venv/installed
	.venv/bin/python -m pytest --numprocesses auto -m long

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/pyright

# The API reference in docs/api/, from the docstrings.
api: .venv/installed
	.venv/bin/python -m tools.api

# Fails on any error, and saves nothing; with --inplace, the command would renew the outputs.
notebooks: .venv/installed
	.venv/bin/jupyter execute --timeout=600 notebooks/*.ipynb

# Every case, or some: make bench CASE="kde-grid band"
bench: .venv-bench/installed
	.venv-bench/bin/python -m pip install --quiet --no-deps kerneljax # It pins an older jax.
	.venv-bench/bin/python -m benchmarks $(CASE)

# On a GPU, beside the peers and our own CPU path: make gpu CASE="boot-mean svm"
gpu: .venv-gpu/installed
	.venv-gpu/bin/python -m benchmarks.gpu $(CASE)

# Every function through each interface, at three sizes: make sweep CASE="lasso --sizes small"
sweep: .venv/installed
	.venv/bin/python -m benchmarks.sweep $(CASE)

# The default smoothers on public and simulated data, beside mgcv. It needs R with that package.
real: .venv-real/installed
	.venv-real/bin/python -m benchmarks.real.simulated
	.venv-real/bin/python -m benchmarks.real $(CASE)
	.venv-real/bin/python -m benchmarks.real.known

# The held-out log density of kde, beside SciPy and a product kernel.
densities: .venv-real/installed
	.venv-real/bin/python -m benchmarks.densities

# How often the bands and the bootstrap's intervals cover the truth, by simulation.
coverage: .venv/installed
	.venv/bin/python -m benchmarks.coverage
	.venv/bin/python -m benchmarks.intervals

# How fast the estimators' risks fall, beside the theory.
rates: .venv/installed
	.venv/bin/python -m benchmarks.rates

.venv/installed: EXTRAS = test,lint,notebooks
.venv-gpu/installed: EXTRAS = test
.venv-gpu/installed: JAX = $(if $(shell command -v nvidia-smi),jax[cuda13],jax)
.venv-demo/installed: EXTRAS = plot
.venv-real/installed: EXTRAS = real
.venv-bench/installed: EXTRAS = bench

%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --editable ".[$(EXTRAS)]" "$(JAX)"
	touch $@
