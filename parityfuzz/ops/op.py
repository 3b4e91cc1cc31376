"""The record of one computation: all that the generator, the oracle and triage know of it."""

from dataclasses import dataclass
from enum import Enum, auto

# The kinds of op. Stored facts spell them.
ELEMENTWISE, REDUCTION, MOVEMENT = "elementwise", "reduction", "data movement"


class Rounding(Enum):
    """The error model of an op: how far an honest result may lie from the exact one."""

    COPY = auto()  # each element is a copy of one operand's, or a constant
    CONSTANT = auto()  # it reads no values, only a shape or a dtype
    STEP = auto()  # an error in the operand moves the result by a whole step, or not at all
    MAX_POOL = auto()
    EXACT = auto()  # any other op that rounds nothing
    BIT_LEVEL = auto()  # tied to the width of the dtype, so there is no wider version
    SUM = auto()
    PRODUCT = auto()
    QUOTIENT = auto()
    WHOLE_QUOTIENT = auto()
    CONTRACTION = auto()
    CENTRING_NORM = auto()
    EXPONENTIAL_SUM = auto()
    INTERPOLATION = auto()
    ATTENTION = auto()
    RANGE = auto()
    CANCELLING_LOSS = auto()  # its terms cancel, so its error follows theirs
    DISTANCE = auto()  # it may come from the squares of both operands
    HISTOGRAM = auto()
    # Each error follows the largest element of its tensor, and the op may magnify that of an
    # operand without bound: transforms, factorizations and recurrences.
    NORMWISE = auto()
    QUANTIZE = auto()
    DEQUANTIZE = auto()
    INEXACT = auto()


_EXACT = (
    Rounding.COPY,
    Rounding.CONSTANT,
    Rounding.STEP,
    Rounding.MAX_POOL,
    Rounding.HISTOGRAM,
    Rounding.EXACT,
)


class Undefined(Enum):
    """Where torch leaves the result of an op open."""

    NOWHERE = auto()
    OVERFLOW = auto()  # on integers, where the result leaves the dtype's range
    DOUBLE_WRITE = auto()  # where two indices name one element
    OVERLAP = auto()  # on an operand that holds one element twice
    CAST_RANGE = auto()  # where a float does not fit the integer dtype
    UNSORTED = auto()  # where the sequence that it searches does not ascend
    SHIFT_RANGE = auto()  # for a shift below zero or past the dtype's width
    OFF_GRID = auto()  # for a NaN, or a scale, zero point or range that no quantizer gives
    OTHER_SCALE = auto()  # for a resize whose scales do not give its size


@dataclass(frozen=True, slots=True)
class Op:
    """`spellings`, `views` and `hidden_views` hold ATen names, with spaces between them."""

    name: str
    rounding: Rounding = Rounding.INEXACT
    spellings: str = ""  # the other ops that compute the same
    kind: str = ""  # set by the table that lists the op
    undefined: Undefined = Undefined.NOWHERE

    exact_on_short_numbers: bool = False  # on small multiples of a quarter, in any order
    adds_to_one: bool = False  # in its usual formula, so the error of a small result is absolute
    scales_a_sum_with_one: bool = False  # the same, and the sum then multiplies an operand
    cancels_by_definition: bool = False  # so that error is every target's, declared or not
    derivative_divides: bool = False  # a difference that cancels near zero, by the operand
    singular: bool = False  # it has a pole, or an edge to its domain, at -1, 0 or 1
    infinity_is_ambiguous: bool = False  # equivalent formulas give NaN or a number for it
    ties_are_open: bool = False  # the order of equal elements, and so their indices
    index_result: int | None = None  # which of its results holds places in its first operand
    gathers: bool = False  # each element comes from its first operand, by indices of its own
    spreads_nan: bool = False  # to exactly those results that its element takes part in
    takes_variance: bool = False
    one_pass_in_channels_last: bool = False  # torch's kernel then takes it as E[x^2] - E[x]^2
    # Of a factorization: each result whose vectors may change sign, with the axis that counts them.
    open_signs: tuple[tuple[int, int], ...] = ()
    specified_results: int | None = None  # the later ones are scratch, for the backward pass
    complex_view: bool = False  # it shows a part of complex numbers, or their conjugates

    reads_sign_of_zero: str = ""  # the argument whose zeros give results that differ by sign
    order: str = ""  # of a norm or a distance: the argument that is 2 for the Euclidean one
    implied: tuple[str, ...] = ()  # attributes that some spellings lack
    commutes: bool = False  # so a pass that matches it need not check the order of its operands
    adds_axis: bool = False  # so its `dim` counts the axes of the result
    keeps_elements: bool = False  # the result holds every element of the operand, and no other
    sized_by_values: bool = False
    views: str = ""  # these give a view in any layout, with no element twice
    hidden_views: str = ""  # these may return a view, though their schemas do not say so

    @property
    def is_exact(self) -> bool:
        return self.rounding in _EXACT
