PYTHON ?= python3
BIN := .venv/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin:$(CURDIR)/.tools/sbin
SERVERS := minio-server etcd kubernetes-server kubernetes-helm mosquitto mediamtx
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
TORCH := $(shell grep -oE '"torch(vision)?>=[^"]+"' pyproject.toml)
KUBERAY := https://raw.githubusercontent.com/ray-project/kuberay/v1.7.0/ray-operator/config/crd/bases
export KUBERAY_CRDS ?= $(CURDIR)/.tools/kuberay-crds

.PHONY: demo test pytest test-fast lint setup servers weights upgrade

# Draw the demo set and run every stage on it.
demo: .venv/installed
	$(BIN)/coalray demo runs/demo-data
	$(BIN)/coalray run runs/demo-data --out runs/demo --minutes 9 --set synth.mix=paste+gan
	@echo "First put coalray on your PATH: source $(BIN)/activate"

# The linters use one core, so they run beside the start of the tests.
test: .venv/installed servers
	@$(MAKE) --no-print-directory --jobs=2 lint pytest

pytest: .venv/installed
	@# The tests start hundreds of processes, and where Python may not cache, each would compile coalray.
	$(BIN)/python -m compileall -q coalray
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=2 --dist=loadgroup --durations=15

# Everything that needs no Ray and is quick.
test-fast: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=2 -m "not ray and not slow"

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# All the installing and fetching, so that `demo` and `test` then need no network.
setup: .venv/installed servers weights

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "coalray needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@# On Linux, PyPI's torch brings CUDA, which is of no use without NVIDIA's driver. Where pip has
	@# further indexes, it may pair a CPU torch with a torchvision that cannot be imported beside it.
	@test "$$(uname)" != Linux || command -v nvidia-smi >/dev/null \
	  || { $(BIN)/pip install --quiet --retries 1 --index-url $(TORCH_CPU_INDEX) $(TORCH) \
	    && $(BIN)/python -c 'import torchvision' 2>/dev/null; } \
	  || { echo "No working CPU build of torch could be had, so PyPI's is installed, with CUDA."; \
	    $(BIN)/pip uninstall --quiet --yes torch torchvision; }
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Record the newest releases that pyproject.toml allows on the oldest supported Python. The packages
# that differ between the builds of torch are left out.
upgrade:
	python3.11 -m venv --clear build/upgrade
	build/upgrade/bin/pip install --quiet --editable '.[dev]'
	{ echo '# The versions that the tests ran with. `make upgrade` writes this file.'; \
	  build/upgrade/bin/pip freeze --exclude-editable | grep -vE '^(torch|torchvision|triton|cuda-.*|nvidia-.*)=='; \
	} > constraints.txt
	rm -rf build/upgrade

servers:
	@( for tool in minio etcd kube-apiserver helm mosquitto mediamtx; do command -v $$tool || exit; done >/dev/null ) \
	  || { test -n "$(CONDA)" && "$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge $(SERVERS); } \
	  || echo "Not every test server is on PATH and conda could not install them, so their tests will be skipped."
	@for kind in clusters jobs services; do file=ray.io_ray$$kind.yaml; \
	  test -s "$(KUBERAY_CRDS)/$$file" \
	  || curl --fail --silent --show-error --max-time 60 --create-dirs --output "$(KUBERAY_CRDS)/$$file" $(KUBERAY)/$$file \
	  || { echo "KubeRay's CRDs could not be fetched, so the Kubernetes tests will be skipped."; break; }; done

weights: .venv/installed
	$(BIN)/coalray fetch
