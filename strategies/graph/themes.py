"""Flavours that a tensor carries.

Left alone, such a flavour fades after an op or two: a reduction lowers the rank, a division turns
integers to floats. A graph that has one keeps to ops and operands that show it.
"""

from collections.abc import Callable
from typing import NamedTuple

from parityfuzz.ops.dtypes import ALL_DTYPES
from parityfuzz.strategies.graph.recipe import Recipe
from parityfuzz.strategies.graph.value import Need, Value

LONG_AXIS = 15
_LARGE = 256  # elements: less than a large leaf has, so that a chain can go on after a reduction


class Theme(NamedTuple):
    shown_by: Callable[[Value], bool]
    suits: Callable[[Need], bool]
    groups: tuple[str, ...] = ()  # the files of the recipes to which it matters most

    def emphasis(self, recipe: Recipe) -> float:
        if not self.suits(recipe.need):
            return 0.25
        return 3.0 if recipe.group in self.groups else 1.0


def _of_dtype(dtype: str) -> Theme:
    return Theme(
        lambda value: value.dtype == dtype,
        lambda need: dtype in need.dtypes,
        ("unary", "binary", "reductions"),
    )


THEMES = {
    **{dtype: _of_dtype(dtype) for dtype in ALL_DTYPES if dtype != "float32"},
    "high_rank": Theme(
        lambda value: value.rank > 4,
        lambda need: need.max_rank > 4,
        ("views", "joins", "reductions", "algebra"),
    ),
    "boundary": Theme(
        lambda value: max(value.shape, default=0) > LONG_AXIS,
        lambda need: True,
        ("reductions", "linear"),
    ),
    "large": Theme(
        lambda value: value.size > _LARGE,
        lambda need: need.max_elements > _LARGE,
        ("reductions", "linear", "windows", "indexing"),
    ),
    "empty": Theme(lambda value: not value.size, lambda need: need.empty, ("joins", "reductions")),
    "non_finite": Theme(
        lambda value: not value.span.finite,
        lambda need: not need.domain.finite and "float32" in need.dtypes,
        ("binary", "reductions"),
    ),
    "layouts": Theme(
        lambda value: not value.rounds[0].is_contiguous() or value.rounds[0].storage_offset() > 0,
        lambda need: True,
    ),
}
