# Every target does its own set-up. It needs Rust, a C compiler, and Python 3.11 or later.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
CARGO_RELEASE := --release --locked $(CARGO_FLAGS)
IMAGE ?= tpucache:$(shell sed -n 's/^appVersion: //p' charts/*/Chart.yaml)

# cargo has a job server of its own.
unexport MAKEFLAGS MFLAGS
# Ours is python/build_backend.py, which calls maturin.
export MATURIN_NO_MISSING_BUILD_BACKEND_WARNING := 1

.PHONY: programs build wheel image manifest lint test test-rust test-python conformance e2e chaos heavy demo bench clean

programs:
	cargo build $(CARGO_RELEASE)

# The programs, and the Python package installed in .venv in editable form.
build: programs $(VENV)/installed
	cd python && VIRTUAL_ENV=$(VENV) $(BIN)/maturin develop --release --quiet

# One wheel in target/wheels, with the program in it. It needs this machine's glibc or a later one.
wheel: $(BIN)/maturin
	cargo build $(CARGO_RELEASE) --bin tpucache
	rm -rf target/wheels
	cd python && $(BIN)/maturin build --release --quiet --interpreter $(BIN)/python

# Needs buildah. The image is left in its store, and in target/image/tpucache.tar.
image: build
	rm -rf target/image && mkdir target/image
	image/assemble target/image/rootfs
	buildah build --quiet --build-context build=target/image --tag $(IMAGE) .
	buildah push --quiet $(IMAGE) docker-archive:target/image/tpucache.tar:$(IMAGE)

# manifests/operator.yaml, from the chart.
manifest: $(VENV)/installed
	PYTHONPATH=tests $(BIN)/python -m e2e.chart

lint: $(VENV)/installed
	cargo fmt --all --check
	PYO3_PYTHON=$(BIN)/python cargo clippy $(CARGO_RELEASE) --workspace --all-targets -- --deny warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict python/tpucache python/_tpucache_hook.py

test: lint test-rust test-python

# The tests share what the release build has compiled, which `--package` would undo. Two crates get
# the settings of a debug build: the core for its checks, and the node to compile sooner.
debug = $(foreach setting,opt-level=0 debug-assertions=true overflow-checks=true,\
	--config profile.release.package.$(1).$(setting))

test-rust: build
	cargo test $(CARGO_RELEASE) --test core $(call debug,tpucache-core)
	cargo test $(CARGO_RELEASE) --lib $(call debug,tpucache-node)
	cargo test $(CARGO_RELEASE) --bins --test node --test operator
	cargo test $(CARGO_RELEASE) --doc

test-python: build
	$(BIN)/pytest --numprocesses 2 tests --ignore tests/conformance --ignore tests/e2e \
		--ignore tests/packages

# Slow checks against outside software, which they install under .tools, and of the packages.
conformance: build
	$(MAKE) wheel
	$(BIN)/pytest --numprocesses 2 tests/conformance tests/packages

# The chart and the image on real Kubernetes. KIND=NAME uses that kind cluster instead of our own.
e2e: image
	$(BIN)/pytest tests/e2e --timeout 600 --maxfail 3 --durations 10 $(if $(KIND),--kind $(KIND))

# Five nodes under faults, such as `make chaos SECONDS=1200 SEED=7`.
chaos: build
	PYTHONPATH=tests $(BIN)/python -m chaos $(if $(SECONDS),--seconds $(SECONDS)) $(if $(SEED),--seed $(SEED))

# What takes minutes or gigabytes: the biggest limits, and a long churn.
heavy: build
	$(BIN)/pytest -m heavy tests/limits tests/retention

demo: build
	PYTHONPATH=tests $(BIN)/python -m demo

bench: build
	PYTHONPATH=tests $(BIN)/python -m bench $(ROWS)

clean:
	rm -rf target .venv .tools python/tpucache/*.so

$(BIN)/maturin:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'maturin>=1.16,<2'

# An editable install leaves out the file that starts the JAX plugin.
$(VENV)/installed: requirements-dev.txt python/tpucache_hook.pth | $(BIN)/maturin
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	cp python/tpucache_hook.pth $(VENV)/lib/python*/site-packages/
	touch $@
