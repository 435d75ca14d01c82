# The plugin wraps private functions of JAX, so any release of JAX may turn it off.
name: Newest JAX

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  plugin:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@stable
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make build
      # By its number, since pip would quietly take an older one if that fits this Python better.
      - name: Install the newest JAX
        run: |
          version=$(curl --fail --silent --show-error https://pypi.org/pypi/jax/json | jq -er .info.version)
          .venv/bin/pip install "jax==$version"
          echo "JAX $version" >>"$GITHUB_STEP_SUMMARY"
      - run: .venv/bin/pytest --numprocesses 2 tests/jax_plugin tests/why
