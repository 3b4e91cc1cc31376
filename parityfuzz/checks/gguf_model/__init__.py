"""`check MODEL --artifact FILE.gguf`: a file of llama.cpp against its original in transformers."""
