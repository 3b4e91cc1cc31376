"""Other forms of a call that a recipe has made. torch's schemas propose them, and torch decides.

A recipe knows an op as models use it. Converters also have a branch for a scalar, a weight of one
axis, a boolean, an empty list and each further overload, and those are the least tested.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from parityfuzz.cases.graph import Leaf
from parityfuzz.ops import aten
from parityfuzz.ops.dtypes import COMPLEX, EXACT, RANGES
from parityfuzz.ops.op import Op, Rounding, Undefined
from parityfuzz.ops.table import record
from parityfuzz.strategies.draw import Draw
from parityfuzz.strategies.graph.trying import tried
from parityfuzz.strategies.graph.value import Value

# Arguments, by their names in torch's schemas.
AXES = frozenset(("dim", "dims", "dim0", "dim1", "dim2", "start_dim", "end_dim", "dimension"))
_INDICES = frozenset(("index", "indices"))
_TRIES = 4
_LARGEST_CAST = 100  # which every dtype holds
# The error models of these hold for complex numbers, and none has a branch cut.
_ON_COMPLEX = (Rounding.COPY, Rounding.SUM, Rounding.PRODUCT, Rounding.CONTRACTION)
# In another dtype these lose their conditioning, or round in ways of their own.
_FLOATS_ONLY = (Rounding.NORMWISE, Rounding.INTERPOLATION)
# torch promotes no operand of these, though some of its kernels let one through.
_IN_ONE_DTYPE = (Rounding.CONTRACTION, Rounding.CENTRING_NORM, Rounding.ATTENTION)

Tensors = Sequence[torch.Tensor]


class NewLeaf(Value):
    """An operand that becomes a leaf if its variant is taken."""

    def __init__(self, rounds: Tensors, *, is_const: bool) -> None:
        tensors = [rounds[0]] * len(rounds) if is_const else rounds
        dtype = str(rounds[0].dtype).removeprefix("torch.")
        super().__init__(
            "", [x.clone(memory_format=torch.contiguous_format) for x in tensors], dtype
        )
        self.is_const = is_const


class Form(NamedTuple):
    op: str
    arguments: dict[str, Any]

    @property
    def record(self) -> Op:
        return record(self.op.partition(".")[0])

    def operands(self) -> Iterator[tuple[str, Value]]:
        for key, argument in self.arguments.items():
            items = argument if isinstance(argument, (list, tuple)) else [argument]
            yield from ((key, item) for item in items if isinstance(item, Value))

    def mapped(self, change: Callable[[Value], Any]) -> "Form":
        return Form(self.op, {key: _mapped(item, change) for key, item in self.arguments.items()})

    def swapped(self, new: Mapping[Value, Value]) -> "Form":
        return self.mapped(lambda x: new.get(x, x))


def _mapped(item: Any, change: Callable[[Value], Any]) -> Any:
    if isinstance(item, (list, tuple)):
        return [_mapped(one, change) for one in item]
    return change(item) if isinstance(item, Value) else item


class Variants:
    """For the calls of one graph. `dtypes` are the unusual ones that it may have."""

    def __init__(
        self, draw: Draw, rounds: int, dtypes: Sequence[str], leaves: Mapping[str, Leaf]
    ) -> None:
        self._draw, self._rounds, self._dtypes, self._leaves = draw, rounds, dtypes, leaves

    def of(self, form: Form) -> Form | None:
        """None where no try gives a call that torch takes, and whose result says something."""
        usual = self._results(form)
        respellings = (self._other_overload, self._other_spelling, _with_short_lists)
        changes = (self._fewer_axes, self._scalars, self._other_roles, _with_a_number, *respellings)
        retypings = [self._other_dtype] * 3 * bool(self._dtypes)
        for change in self._draw.shuffled([*changes, *retypings])[: _TRIES * bool(usual)]:
            if (other := change(form)) and (results := self._results(other)):
                keeps = _are_equal if change in respellings else _are_as_telling
                if len(results) == len(usual) and all(map(keeps, results, usual)):
                    return other
        return None

    def _results(self, form: Form) -> list[torch.Tensor]:
        """Of all rounds. Empty where torch rejects the call, or warns of it."""
        calls = (form.mapped(functools.partial(_in_round, index)) for index in range(self._rounds))
        return tried(lambda: [result for call in calls for result in aten.call(*call)]) or []

    def _like(self, x: Value, change: Callable[[torch.Tensor], torch.Tensor]) -> NewLeaf:
        is_const = x.id in self._leaves and self._leaves[x.id].role != "input"
        return NewLeaf([change(tensor) for tensor in x.rounds], is_const=is_const)

    def _fewer_axes(self, form: Form) -> Form | None:
        """Some operands lose their first axis: an input its batch, or a weight its rows."""
        operands = [x for _, x in form.operands() if x.rank and x.size]
        if form.record.undefined is Undefined.DOUBLE_WRITE:  # indices are distinct along one axis
            operands = [x for x in operands if x.rank == 1]
        if (
            not operands or form.record.rounding is Rounding.CENTRING_NORM
        ):  # it counts elements only
            return None
        first = self._draw.choice(operands)
        chosen = [x for x in operands if x is first or self._draw.chance(0.5)]
        return form.swapped({x: self._like(x, lambda tensor: tensor[0]) for x in chosen})

    def _scalars(self, form: Form) -> Form | None:
        """torch lets a scalar stand for a vector of one element, with the axes 0 and -1."""
        operands = list(form.operands())
        if not operands or not all(x.size for _, x in operands):
            return None
        scalars = {
            x: self._like(x, _zero if key in _INDICES else lambda tensor: tensor.flatten()[0])
            for key, x in operands
        }
        form = form.swapped(scalars)
        for key, argument in form.arguments.items():
            axis = self._draw.choice((0, -1))
            if isinstance(argument, list) and all(type(item) is int for item in argument):
                form.arguments[key] = self._draw.choice(([], [axis] if key in AXES else argument))
            elif key in AXES and argument is not None:
                form.arguments[key] = axis
        return form

    def _other_roles(self, form: Form) -> Form | None:
        """Only consts, which a converter folds by code of its own, or only inputs."""
        is_const = self._draw.chance(0.6)
        leaves: dict[Value, Value] = {
            x: NewLeaf(x.rounds, is_const=is_const)
            for _, x in form.operands()
            if is_const or not x.node
        }
        return form.swapped(leaves) if leaves else None

    def _other_dtype(self, form: Form) -> Form | None:
        """For all float operands, or for one of them."""
        dtype, op = self._draw.choice(self._dtypes), form.record
        floats = [x for _, x in form.operands() if x.floating and x.dtype != dtype]
        if not floats or not all(x.span.finite and x.magnitude < _LARGEST_CAST for x in floats):
            return None
        if op.rounding in _FLOATS_ONLY or op.ties_are_open or op.rounding is Rounding.MAX_POOL:
            return None
        if dtype in COMPLEX and (op.rounding not in _ON_COMPLEX or "dtype" in form.arguments):
            return None
        if dtype in EXACT and "stride" in aten.parameter_types(
            form.op
        ):  # no format slides a window over these
            return None
        if op.rounding not in _IN_ONE_DTYPE and self._draw.chance(0.3):
            floats = [self._draw.choice(floats)]
        form = form.swapped({x: self._like(x, functools.partial(cast_to, dtype)) for x in floats})
        return None if op.undefined is Undefined.OVERFLOW and self._overflows(form) else form

    def _overflows(self, form: Form) -> bool:
        results = self._results(form)
        if all(
            y.dtype.is_floating_point or y.is_complex() or y.dtype == torch.bool for y in results
        ):
            return False
        wide = self._results(form.mapped(lambda x: self._like(x, torch.Tensor.double)))
        return not wide or not all(map(torch.equal, (y.double() for y in results), wide))

    def _other_overload(self, form: Form) -> Form | None:
        """With the arguments that the two share, each in the type that the other one takes."""
        others = _other_overloads(form.op)
        if not others or form.record.ties_are_open:
            return None
        op = self._draw.choice(others)
        ours, theirs = aten.parameter_types(form.op), aten.parameter_types(op)
        names = {next(iter(ours)): next(iter(theirs))}  # `input` in one may be `self` in another
        dtype = next((x.rounds[0].dtype for _, x in form.operands()), torch.float32)
        required = theirs.keys() - aten.defaults(op)
        arguments = {key: None for key in required if theirs[key].startswith("Optional")}
        for key, argument in form.arguments.items():
            name = key if key in theirs else names.get(key, "")
            if name and (item := self._as_type(argument, ours[key], theirs[name], dtype)) != ():
                arguments[name] = item
        return Form(op, arguments)

    def _as_type(self, argument: Any, ours: str, theirs: str, dtype: torch.dtype) -> Any:
        is_list = isinstance(argument, (list, tuple))
        if isinstance(argument, (int, float)) and "Tensor" in theirs:
            if "int" in ours:  # as a tensor, it would make the result's shape depend on data
                return ()
            return NewLeaf([torch.tensor(argument).to(dtype)] * self._rounds, is_const=True)
        if "List" in theirs:
            return argument if is_list or argument is None else [argument]
        return argument[0] if is_list and len(argument) == 1 else argument

    def _other_spelling(self, form: Form) -> Form | None:
        """One argument is left out, or None, or an empty list."""
        kinds, defaults, spellings = aten.parameter_types(form.op), aten.defaults(form.op), []
        for key, argument in (defaults | form.arguments).items():
            others = {k: v for k, v in form.arguments.items() if k != key}
            if key in defaults and argument != defaults[key] and "Tensor" not in kinds[key]:
                spellings.append(others)
            if kinds[key].startswith("Optional") and argument is not None:
                spellings.append(others | {key: None})
            if "List[int]" in kinds[key] and argument != []:
                spellings.append(others | {key: []})
        if not spellings or form.record.ties_are_open:
            return None
        return Form(form.op, self._draw.choice(spellings))


def _with_a_number(form: Form) -> Form | None:
    """`2 % x`: a number in place of the first operand, for an overload that takes one there."""
    first = form.arguments.get("self")
    if not isinstance(first, Value) or not first.size or first.dtype in COMPLEX:
        return None
    wanted = aten.parameter_types(form.op) | {"self": "number"}
    op = next((op for op in _other_overloads(form.op) if aten.parameter_types(op) == wanted), None)
    if op is None or len(list(form.operands())) < 2:
        return None
    return Form(op, form.arguments | {"self": first.rounds[0].flatten()[0].item()})


def _with_short_lists(form: Form) -> Form | None:
    """One number stands for as many as there are axes, in each list whose numbers are alike."""
    short = {
        key: argument[:1]
        for key, argument in form.arguments.items()
        if "List[int]" in aten.parameter_types(form.op)[key]
        and argument
        and len(argument) > len({*argument}) == 1
    }
    return Form(form.op, form.arguments | short) if short else None


@functools.cache
def _other_overloads(op: str) -> list[str]:
    return [other for other in aten.overloads(op.partition(".")[0]) if other != op]


def _in_round(index: int, x: Value) -> torch.Tensor:
    return x.rounds[index]


def _zero(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.new_zeros(())


def cast_to(dtype: str, tensor: torch.Tensor) -> torch.Tensor:
    """The order of the elements stays, and so does most of their variety."""
    if dtype in COMPLEX:
        return torch.complex(tensor.float(), tensor.float().flatten().roll(1).view(tensor.shape))
    if dtype == "bool":
        return tensor > 0
    if dtype in EXACT:
        tensor = (tensor + tensor.sign()).long().clamp(min=RANGES[dtype][0])
    return tensor.to(getattr(torch, dtype))


def _are_equal(result: torch.Tensor, usual: torch.Tensor) -> bool:
    return result.dtype == usual.dtype and torch.equal(result, usual)


def _are_as_telling(result: torch.Tensor, usual: torch.Tensor) -> bool:
    """Whether the operands stayed in the op's domain, as far as the result shows."""
    is_finite = bool(result.isfinite().all()) or not usual.isfinite().all()
    return is_finite and (result.numel() > 0 or not usual.numel())
