"""torch.compile with Inductor's C++ back end."""
