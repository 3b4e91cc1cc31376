"""The weights family's case: steps that build multifunction Core ML programs and models.

Every function takes `x` of shape (rows, 1, 1), and returns `x + const` for each of its consts.
"""

import math
from typing import Literal

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import Case, Record

BLOB_THRESHOLD = 10  # from this many elements, a const is stored in the weight file
MAX_ROWS = 8  # the upper bound of a converted model's dynamic dimension

Dtype = Literal["float16", "float32", "int32", "int8", "uint8"]


class Const(Record, frozen=True):
    """Its values count up from `start` + 0.1. An 8-bit one is dequantized to float16."""

    name: str
    dtype: Dtype
    shape: tuple[int, ...]
    start: int = 0
    bump: int = 0  # added to the last element, which a hash of a prefix does not see

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def compute_dtype(self) -> str:
        return "float16" if self.dtype.endswith("int8") else self.dtype


class AddFunction(Record, frozen=True, tag="add_function"):
    """Add a function with a symbolic number of rows to the program, or replace one."""

    name: str
    consts: tuple[Const, ...]


class Deduplicate(Record, frozen=True, tag="const_deduplication"):
    """Give equal consts of the program's functions one weight id."""


class Materialize(Record, frozen=True, tag="materialize_symbolic_shape_program"):
    """Run the pass on the program."""

    source: str
    rows: dict[str, int]  # by the name of each new function


class Convert(Record, frozen=True, tag="convert"):
    """Make and save a model with the one function "main"."""

    result: str
    consts: tuple[Const, ...]
    ios: Literal[16, 17, 18] = 18


class Part(Record, frozen=True):
    model: str
    function: str


class SaveMultifunction(Record, frozen=True, tag="save_multifunction"):
    result: str
    parts: dict[str, Part]  # by their new names; the first is the default function


class MaterializeModel(Record, frozen=True, tag="materialize_dynamic_shape_mlmodel"):
    result: str
    source: Part
    rows: dict[str, int]
    reopen: bool = False  # pass the saved model, even where the object from `Convert` is at hand


ProgramStep = AddFunction | Deduplicate | Materialize
ModelStep = Convert | SaveMultifunction | MaterializeModel
Step = ProgramStep | ModelStep


def step_name(step: Step) -> str:
    return str(step.__struct_config__.tag)


class WeightsCase(Case, frozen=True):
    """Either steps on one program, which is then saved and reloaded, or steps that save models."""

    steps: tuple[Step, ...]

    @property
    def saves_models(self) -> bool:
        return isinstance(self.steps[0], ModelStep)

    def passes_object(self, step: MaterializeModel) -> bool:
        """Whether the step gets the object that `Convert` returned, which holds its program."""
        converted = (other.result for other in self.steps if isinstance(other, Convert))
        return not step.reopen and step.source.model in converted


class Value(Record, frozen=True):
    """A variable of a MIL function, with all that it is computed from."""

    op: str  # "input", "const" or the type of an op
    name: str
    dtype: str
    inputs: dict[str, "Value"] = {}
    const: Array | None = None
    weight_id: str | None = None


class Function(Record, frozen=True):
    rows: int | None  # None while symbolic
    outputs: tuple[Value, ...]
    max_rows: int | None = None  # by a saved model's description
    blobs: frozenset[int] = frozenset()  # the offsets that it reads in a saved model's weight file


class Program(Record, frozen=True):
    """What one step left. A case is observed as one for each step, up to the first error.

    After the steps on a program comes one more: that program, saved and reloaded.
    """

    functions: dict[str, Function] = {}
    default: str = ""
    error: str = ""  # the exception's type, and the function that raised it
    message: str = ""
