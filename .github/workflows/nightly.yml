name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

env:
  # pip caches the ggml that it builds, and the next runner may have an older CPU.
  CMAKE_ARGS: -DGGML_NATIVE=OFF -DLLAVA_BUILD=OFF

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # A target that shares another's causes runs with it, so that a bug is reported once.
        targets:
          - aligner
          - safetensors
          - misaligned-kernels
          - materializer
          - coremltools-materializer
          - ggml
          - ggml-cpp
          - ggml-blocks
          - ggml-compiler
          - coreml
          - executorch xnnpack
          - onnxruntime
          - inductor
          - aot-eager
          - xla
          - torch-eager
          - openvino
          - coreai
          - tvm
          - litert
          - iree
          - openvino-onnx
          - tract
          - onnxsim
          - onnxslim
          - onnx-quantize
          - onnx-transformers
          - onnx-version-converter
          - coreml-compress
          - sidecar-executorch sidecar-xnnpack
          - sidecar-onnxruntime
          - sidecar-shards
          - sidecar-ggml
          - brainpy
          - llama-cpp
          - transformers-reload
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - run: make setup
      - run: .venv/bin/parityfuzz install ${{ matrix.targets }}
      - uses: actions/cache/restore@v4
        with:
          path: findings
          key: findings/${{ matrix.targets }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: findings/${{ matrix.targets }}/
      - name: Bring in what was committed since the last night
        run: .venv/bin/python .ci/merge_corpus.py corpus findings ${{ matrix.targets }}
      - name: Fuzz
        run: >-
          .venv/bin/parityfuzz run --time 30m --corpus findings
          --markdown "$GITHUB_STEP_SUMMARY" ${{ matrix.targets }}
      - name: Write the report
        if: always()
        run: .venv/bin/parityfuzz report --corpus findings --html report.html --junit junit.xml
      # Saved even when the run fails: a finding is new for one night only.
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: findings
          key: findings/${{ matrix.targets }}/${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report ${{ matrix.targets }}
          path: |
            report.html
            junit.xml
            findings

  slow-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - run: make setup
      - run: .venv/bin/parityfuzz install llama-cpp transformers-reload
      - run: make test-all
