name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nox:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        sessions:
          - lint layers types docs wheel
          - numpy lowest strict
          - jax jax_guarded
          - jax_newest jax_h100
          - cupy gpu_script
          - torch
    env:
      REQUIRE_COMPILER: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.12
            3.11
      - run: pip install nox uv
      - run: nox -s ${{ matrix.sessions }}
