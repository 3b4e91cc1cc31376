name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # pip caches the ggml that it builds, and the next runner may have an older CPU.
  CMAKE_ARGS: -DGGML_NATIVE=OFF

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - run: make lint test
