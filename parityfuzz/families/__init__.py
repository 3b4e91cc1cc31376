"""Each family joins its strategies, oracles and reducer, for an engine that names none. Private."""

import functools
import importlib
import importlib.util
from typing import Any

from parityfuzz.cases.base import BadInputError
from parityfuzz.families.base import Family


@functools.cache
def load_family(name: str) -> Family[Any]:
    """The `FAMILY` of the module `name` in this package."""
    module = f"{__name__}.{name}"
    found = name.isidentifier() and importlib.util.find_spec(module)
    family = getattr(importlib.import_module(module), "FAMILY", None) if found else None
    if not isinstance(family, Family):
        raise BadInputError(f"unknown family {name!r}: it may need a newer parityfuzz")
    return family
