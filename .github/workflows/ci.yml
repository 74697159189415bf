name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # one test installs from this clone with pip
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      # As root, for the tests of SLURM and of a full disk.
      - run: |
          sudo git config --system --add safe.directory '*'
          sudo env "PATH=$PATH" CI=true bash .ci/run
