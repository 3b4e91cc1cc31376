"""A graph as JAX source, and as the function that this source defines.

Each op is spelled so that it means what it means in torch; any other is refused. Shapes and dtypes
come from an eager run in torch, values never do. Targets and repro.py run the same text.
"""

from parityfuzz.emit.jax.call import InexpressibleError
from parityfuzz.emit.jax.translation import Translation, translate

__all__ = ["InexpressibleError", "Translation", "translate"]
