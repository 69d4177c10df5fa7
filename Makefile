PYTHON ?= python3
BIN := .venv/bin

# Installs conda-forge packages into a folder: $(CONDA_CREATE) FOLDER PACKAGE...
CONDA_CREATE = conda=$$(command -v micromamba || command -v mamba || command -v conda) && \
	"$$conda" create --yes --quiet --override-channels --channel conda-forge --prefix

.PHONY: install demo test test-quick test-deploy lint postgres deploy-images deploy-tools constraints

install: .venv/.installed

# The tested release of torch goes first; the package itself allows a range.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/codes tune demo --budget 3m --out demo.safetensors
	$(BIN)/codes evaluate demo.safetensors demo

test: install postgres deploy-tools
	$(BIN)/pytest --numprocesses 3 --ignore tests/deploy/engine $(PYTEST_ARGS)

test-quick: install postgres
	$(BIN)/pytest --numprocesses 2 -m 'not slow' tests/core tests/service $(PYTEST_ARGS)

# Docker is used where its engine answers. Otherwise the tests start a Podman, which needs root.
DEPLOY_ENGINE ?= $(shell docker info >/dev/null 2>&1 && echo docker || echo podman)
PODMAN := tests/deploy/engine/podman
on_podman = $(if $(filter podman,$(DEPLOY_ENGINE)),$(1))

test-deploy: install deploy-tools deploy-images
	DEPLOY_ENGINE=$(DEPLOY_ENGINE) $(call on_podman,unshare --net $(PODMAN)/isolate.sh $(PODMAN)/serve.sh) \
		$(BIN)/pytest tests/deploy/engine $(PYTEST_ARGS)

# The tests build the images with compose. Their Podman has no network, so this fills its cache.
deploy-images:
	$(call on_podman,PYTHON=$(PYTHON) $(PODMAN)/isolate.sh $(PODMAN)/build.sh)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where the system has no PostgreSQL, take conda-forge's. Without either, its tests skip.
postgres: install
	@$(BIN)/python -m tests.support.postgres || { \
		$(CONDA_CREATE) "$(CURDIR)/.postgres" postgresql; } || true

# What tests/deploy checks the deployment files with. Without them, those tests skip.
deploy-tools:
	@test -x .deploy-tools/bin/kube-apiserver || { \
		$(CONDA_CREATE) "$(CURDIR)/.deploy-tools" docker-compose etcd shellcheck \
			kubernetes-client=1.34 kubernetes-server=1.34; } || true

# Pin the images' packages anew. CUDA's are left to torch, since they differ between its builds.
constraints:
	$(PYTHON) -m venv --clear build/constraints
	build/constraints/bin/pip install --quiet --no-compile torch==2.13.0
	build/constraints/bin/pip install --quiet --no-compile . hatchling
	{ echo '# Written by `make constraints`.'; build/constraints/bin/pip freeze --all \
		| sed -E '/^(codes.hpo|pip=|nvidia|cuda|triton)/d; s/\+.*//'; } > docker/constraints.txt
	rm -r build/constraints

# Run tests on the oldest release of each direct dependency that the package admits. The venv takes
# several GB, since torch then comes with CUDA; it is removed when the tests pass.
.PHONY: test-lowest
test-lowest:
	$(PYTHON) -m venv --clear build/lowest
	build/lowest/bin/pip install --quiet uv
	build/lowest/bin/uv pip compile --quiet --python build/lowest --resolution lowest-direct \
		--output-file build/lowest/pins.txt pyproject.toml > /dev/null
	build/lowest/bin/uv pip install --quiet --no-cache --python build/lowest \
		--constraint build/lowest/pins.txt --editable '.[dev]'
	build/lowest/bin/pytest --numprocesses 3 $(or $(PYTEST_ARGS),tests/core tests/service)
	rm -r build/lowest
