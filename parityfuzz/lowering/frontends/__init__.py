"""Front ends: each turns a framework's graph into a `Source`."""
