name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: The README's test command
        shell: bash
        env:
          PIP_NO_CACHE_DIR: "1" # Linux's torch brings gigabytes, which the runner's disk should hold only once
        run: pip install -e ".[dev]" && pytest -n 2
