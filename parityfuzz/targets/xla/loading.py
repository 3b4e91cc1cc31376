"""A jitted function as another process gets it. Scripts quote these, as they do transformations."""

from collections.abc import Callable
from typing import Any

import jax


def from_file(function: Any) -> Callable[..., Any]:
    """Through the bytes of `jax.export`, which are all that it reads of a file."""

    def run(*arguments: Any) -> Any:
        data = jax.export.export(function)(*arguments).serialize()
        return jax.export.deserialize(data).call(*arguments)

    return run


def from_cache(function: Any) -> Callable[..., Any]:
    """Through a serialized executable, which is what the persistent cache holds."""
    from jax.experimental.serialize_executable import deserialize_and_load, serialize

    def run(*arguments: Any) -> Any:
        return deserialize_and_load(*serialize(function.lower(*arguments).compile()))(*arguments)

    return run
