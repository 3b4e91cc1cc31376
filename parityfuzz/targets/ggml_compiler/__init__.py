"""The ggml-compiler package: its compiler, its runtime, and the C++ that it emits."""
