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
  CMAKE_ARGS: -DGGML_NATIVE=OFF

jobs:
  fuzz:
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
      - run: .venv/bin/parityfuzz install openvino coreai tvm litert iree onnxsim
      - uses: actions/cache/restore@v4
        with:
          path: findings
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: corpus-
      - name: Lay the committed entries over those of earlier nights
        run: mkdir -p findings && cp -R corpus/. findings/
      - name: Fuzz
        run: >-
          .venv/bin/parityfuzz run --time 2h --corpus findings --markdown "$GITHUB_STEP_SUMMARY"
          aligner materializer coremltools-materializer ggml ggml-cpp ggml-compiler
          coreml executorch xnnpack onnxruntime inductor aot-eager torch-eager xla ggml-blocks
          openvino coreai tvm litert iree tract openvino-onnx onnxsim onnxslim
      - name: Write the report
        if: always()
        run: .venv/bin/parityfuzz report --corpus findings --html report.html --junit junit.xml
      # Saved even when the run fails: a finding is new for one night only.
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: findings
          key: corpus-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: |
            report.html
            junit.xml
            findings
