"""Shortcuts through ct.convert's fixed costs. They change no program, and `run` takes none."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

from coremltools.converters.mil import mil

_validate = mil.Program.validate


@contextlib.contextmanager
def quick_conversion() -> Iterator[None]:
    last_valid: list[Any] = []

    def validate(program: Any, check_essential_scope: bool = False) -> None:
        """It follows each of a hundred passes, and few of those change anything."""
        wiring = _wiring(program)
        if check_essential_scope or wiring != last_valid:
            _validate(program, check_essential_scope)
            last_valid[:] = wiring

    with (
        # ct.convert ends with a full garbage collection, which costs more than the conversion.
        mock.patch("coremltools.converters._converters_entry.gc"),
        mock.patch.object(mil.Program, "validate", validate),
        # Whole programs are printed for a debug log that is off.
        mock.patch.object(mil.Block, "__str__", object.__repr__),
        mock.patch.object(mil.Program, "__str__", object.__repr__),
    ):
        yield


def _wiring(program: Any) -> list[Any]:
    """Which ops there are, and how they are linked in both directions."""
    links: list[Any] = []
    for function in program.functions.values():
        links += function.outputs
        for op in function.operations:
            links += op, *op._input_vars.values()
            for var in op.outputs or ():
                links += var, *var.child_ops, *var.consuming_blocks
    return links
