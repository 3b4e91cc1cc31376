"""Shortcuts through ct.convert's fixed costs. They change no program, and `run` takes none."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from parityfuzz.targets.compiling.shortcuts import Shortcut


def _without_collecting(gc: Any) -> Any:
    """ct.convert ends with a full garbage collection, which costs more than the conversion."""
    return SimpleNamespace(**vars(gc) | {"collect": lambda *_: 0})


def _validating_if_changed(validate: Any) -> Callable[..., None]:
    """It follows each of a hundred passes, and few of those change anything."""
    last_valid: list[Any] = []

    def validate_if_changed(program: Any, check_essential_scope: bool = False) -> None:
        wiring = _wiring(program)
        if check_essential_scope or wiring != last_valid:
            validate(program, check_essential_scope)
            last_valid[:] = wiring

    return validate_if_changed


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


_VALIDATE = "coremltools.converters.mil.mil:Program.validate"

CONVERSION = (
    Shortcut(
        "no garbage collection",
        {"coremltools.converters._converters_entry:gc": _without_collecting},
    ),
    Shortcut("no idle validation", {_VALIDATE: _validating_if_changed}),
)
