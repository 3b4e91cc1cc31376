"""llama.cpp: its converter from transformers, and its runtime through llama-cpp-python."""
