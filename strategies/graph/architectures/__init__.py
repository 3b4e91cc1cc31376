"""Tiny exported models of transformers. `python -m parityfuzz.checks.architectures` writes them."""
