"""The front end for JAX. Importing a group of primitives registers them."""

from parityfuzz.lowering.frontends.jax import elementwise, movement, sums  # noqa: F401
from parityfuzz.lowering.frontends.jax.jaxpr import read_function

__all__ = ["read_function"]
