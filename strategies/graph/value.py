"""A tensor of a graph under construction, and what an op may ask of one."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from parityfuzz.cases.graph import Node, Ref
from parityfuzz.ops.dtypes import EXACT, FLOATS
from parityfuzz.strategies.shapes import MAX_RANK, Shape
from parityfuzz.strategies.values import Domain, within

ANYWHERE = Domain()
MODERATE = within(1e8)  # sums and products of these stay far from overflow
NONZERO = Domain(-1e6, 1e6, gap=0.02)
POSITIVE = Domain(1e-20, 1e12)

# For `Need.edges`.
STEPS = ("ties", "halves")  # an op that jumps, or chooses among equals
EXTREMES = ("large", "wide", "tiny")  # a formula that overflows, saturates or cancels
ONE_SIGN = ("positive", "negative")  # an extreme, which a wrong start or padding would win
SPREADS = ("offset", "tiny")  # a variance


class Span(NamedTuple):
    """The range of the finite elements over all rounds, and whether there are no others."""

    low: float
    high: float
    finite: bool


@dataclass(eq=False, slots=True)
class Storage:
    """Memory that values share. It is writable while every back end must agree on who shares it."""

    writable: bool
    views: list["Value"] = field(default_factory=list)


class Value:
    """A leaf or a result, with its tensor in each round."""

    shown: bool | None = None  # whether it is an output, where a recipe decides that
    row_major = False  # true where every back end must hold it contiguous
    depth = 0
    storage: Storage | None = None  # tracked only in a graph that may write
    same_elements: "Value | None" = None  # what it merely rearranges
    _span: Span | None = None

    def __init__(
        self, name: str, rounds: list[torch.Tensor], dtype: str, node: Node | None = None
    ) -> None:
        self.id, self.ref = name, Ref(name)
        self.rounds, self.dtype, self.node = rounds, dtype, node
        self.shape: Shape = tuple(rounds[0].shape)
        self.rank, self.size = len(self.shape), math.prod(self.shape)
        self.floating = dtype in FLOATS
        self.certain = dtype in EXACT  # no rounding upstream can change it

    @property
    def span(self) -> Span:
        if self._span is None:
            if not self.size:
                return Span(math.inf, -math.inf, True)
            self._span = self.same_elements.span if self.same_elements else _measure(self.rounds)
        return self._span

    @property
    def symbolic_axes(self) -> list[int]:
        shapes = [tensor.shape for tensor in self.rounds]
        return [axis for axis in range(self.rank) if len({s[axis] for s in shapes}) > 1]

    @property
    def magnitude(self) -> float:
        return max(-self.span.low, self.span.high, 0)

    def overwritten(self) -> None:
        self._span, self.certain = None, False

    def lies_in(self, domain: Domain) -> bool:
        if domain is ANYWHERE:
            return True
        low, high, finite = self._span or self.span
        if low < domain.low or high > domain.high or (domain.finite and not finite):
            return False
        if self.dtype == "float16" and self.magnitude > 2000:
            return False
        if not domain.gap:
            return True
        if not (self.floating or self.certain):
            return False  # it may hold a zero on a back end that rounds otherwise
        if low >= domain.gap or high <= -domain.gap:
            return True
        return all(tensor.abs().min().item() >= domain.gap for tensor in self.rounds)

    def has_ties(self) -> bool:
        return not self.span.finite or any(t.unique().numel() < self.size for t in self.rounds)


def _measure(rounds: list[torch.Tensor]) -> Span:
    low, high, finite = math.inf, -math.inf, True
    for tensor in rounds:
        if tensor.is_complex():  # of both parts
            tensor = torch.stack([tensor.real, tensor.imag])
        least, most = tensor.aminmax()
        bounds = least.item(), most.item()
        if not math.isfinite(bounds[1] - bounds[0]):
            numbers = tensor.double().numpy()
            finite, rest = False, numbers[np.isfinite(numbers)]
            if not rest.size:
                continue
            bounds = float(rest.min()), float(rest.max())
        low = bounds[0] if bounds[0] < low else low
        high = bounds[1] if bounds[1] > high else high
    return Span(low, high, finite)


@dataclass(frozen=True, slots=True)
class Need:
    """What an op asks of its main operand."""

    dtypes: tuple[str, ...] = FLOATS
    domain: Domain = MODERATE
    min_rank: int = 0
    max_rank: int = MAX_RANK
    empty: bool = False  # whether it may have no elements
    max_elements: int = 1 << 17
    spatial: int = 0  # trailing axes that a window slides along
    edges: tuple[str, ...] = ()  # value classes at which such an op tends to go wrong

    def takes_shape(self, value: Value) -> bool:
        return (
            self.min_rank <= value.rank <= self.max_rank
            and (0 if self.empty else 1) <= value.size <= self.max_elements
        )
