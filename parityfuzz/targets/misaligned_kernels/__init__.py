"""torch's CPU kernels, on operands that lie where a mapped file would put them."""
