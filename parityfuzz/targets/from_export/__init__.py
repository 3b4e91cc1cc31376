"""Targets that take a program from torch.export."""
