# Every target does its own set-up. It needs Rust, a C compiler, and Python 3.11 or later.
# Those that install Debian's packages also need root and micromamba.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
CARGO_RELEASE := --release --locked
IMAGE ?= tpucache:$(shell sed -n 's/^appVersion: //p' charts/*/Chart.yaml)

# cargo has a job server of its own.
unexport MAKEFLAGS MFLAGS
# Ours is python/build_backend.py, which calls maturin.
export MATURIN_NO_MISSING_BUILD_BACKEND_WARNING := 1

.PHONY: programs build wheel image manifest lint test test-rust test-python test-system \
	system-packages conformance libtpu accelerator e2e chaos simulate planted heavy demo bench clean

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

# All that needs neither root nor an outside program.
test: lint test-rust test-python

# The tests share what the release build has compiled, which `--package` would undo. Two crates get
# the settings of a debug build: the core for its checks, and the node to compile sooner.
debug = $(foreach setting,opt-level=0 debug-assertions=true overflow-checks=true,\
	--config profile.release.package.$(1).$(setting))

test-rust: build
	cargo test $(CARGO_RELEASE) --test core $(call debug,tpucache-core) -- $(ARGS)
	cargo test $(CARGO_RELEASE) --lib $(call debug,tpucache-node) -- $(ARGS)
	cargo test $(CARGO_RELEASE) --bins --test node --test operator -- $(ARGS)
	cargo test $(CARGO_RELEASE) --doc -- $(ARGS)

PYTEST = $(BIN)/pytest --numprocesses $(TESTS_AT_ONCE) --dist worksteal
TESTS_AT_ONCE := 2
OWN_TESTS := tests $(addprefix --ignore tests/,conformance e2e packages)

# Many of these tests only wait, so it takes three to keep two cores busy.
test-python: TESTS_AT_ONCE := 3
test-python: build
	$(BIN)/pytest $(OWN_TESTS) -m 'not system and not heavy and alone'
	$(PYTEST) $(OWN_TESTS) -m 'not system and not heavy and not alone'

# The rest of those tests: on failing disks, across network namespaces, in a browser, against S3.
test-system: build system-packages
	$(PYTEST) $(OWN_TESTS) -m 'system and not heavy'

# What the tests cannot put under .tools by themselves.
SYSTEM_PACKAGES := binutils buildah busybox-static ca-certificates chromium chromium-driver curl \
	e2fsprogs g++ iproute2 libfaketime nftables openssl strace unzip

system-packages:
	@[ "$$(id -u)" = 0 ] || { echo 'This target needs root. `make test` does not.' >&2; exit 1; }
	@command -v micromamba >/dev/null || { echo 'This target needs micromamba on PATH.' >&2; exit 1; }
	apt-get update -qq
	apt-get install -y -qq --no-install-recommends --no-upgrade $(SYSTEM_PACKAGES)

# Checks against outside software, which they install under .tools, and of the packages.
conformance: build wheel system-packages
	$(PYTEST) tests/conformance tests/packages -m 'not libtpu$(if $(QUICK), and not slow)'

# Real TPU executables, compiled without a TPU. No other target installs or loads libtpu.
libtpu: build wheel system-packages
	$(BIN)/pytest tests/conformance -m libtpu

# Proves the cache on the devices of $(PYTHON)'s JAX. If that Python has tpucache, nothing is built.
ifeq ($(shell $(PYTHON) -c 'import tpucache; print("installed")' 2>/dev/null),installed)
accelerator:
	$(PYTHON) tests/accelerator/accelerator.py
else
# The wheel gets an environment that sees that Python's packages, so pip adds JAX only if it has none.
accelerator: wheel
	$(PYTHON) -m venv --clear target/accelerator
	$(PYTHON) -c 'import sys; print(*sys.path[1:], sep="\n")' \
		>"$$(echo target/accelerator/lib/python*/site-packages)/borrowed.pth"
	target/accelerator/bin/pip install --quiet target/wheels/*.whl jax
	target/accelerator/bin/python tests/accelerator/accelerator.py
endif

# The chart and the image on real Kubernetes. KIND=NAME uses that kind cluster instead of our own.
e2e: $(if $(KIND),,system-packages) image
	$(BIN)/pytest tests/e2e --timeout 600 --maxfail 3 --durations 10 \
		$(if $(KIND),--kind $(KIND)) $(if $(QUICK),-m 'not slow')

# Five nodes under faults, such as `make chaos SECONDS=1200 SEED=7`. A second run has a bucket.
CHAOS = PYTHONPATH=tests $(BIN)/python -m chaos $(SECONDS:%=--seconds %) $(SEED:%=--seed %)

chaos: build system-packages
	$(if $(QUICK),,$(CHAOS))
	$(CHAOS) --bucket

# Whole clusters in one process, on fresh seeds. ARGS='--seed N --log info' replays one.
SIMULATOR_FLAGS := --config tests/simulator/cargo.toml
SIMULATE := cargo run --release --locked $(SIMULATOR_FLAGS) --package tpucache-simulator --

simulate:
	$(SIMULATE) $(if $(QUICK),--first 1 --seeds 80) $(ARGS)
	$(if $(ARGS),,$(SIMULATE) --only greed $(if $(QUICK),--first 1 --seeds 1,--seeds 10))

# Shows that the simulator catches known faults.
planted:
	$(PYTHON) tests/simulator/planted.py $(SIMULATOR_FLAGS)

# What takes minutes or gigabytes: the biggest limits, and a long churn.
heavy: build
	$(BIN)/pytest -m heavy $(OWN_TESTS)

demo: build
	PYTHONPATH=tests $(BIN)/python -m bench.demo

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
