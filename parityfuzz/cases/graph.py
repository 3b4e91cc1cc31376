"""The graph family's case: ATen calls on concrete tensors."""

from collections.abc import Iterator
from typing import Literal

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import Case, Record
from parityfuzz.cases.contents import Contents, Inside
from parityfuzz.cases.plan import GRADIENTS, STATE

# The ops that hold blocks. Each has the argument `operands`, which its blocks take as parameters.
COND = "cond"  # also has `pred`, and runs its first block where that is true, or else its second
# Runs its second block while its first gives true. It carries as many operands as it has results.
WHILE_LOOP = "while_loop"
# Runs its block on each row. Its first `carried` operands are the state, and the next `scanned`
# ones have the rows. The block returns the new state, and then a row of each further result.
SCAN = "scan"
CONTROL = {COND: ("then", "else"), WHILE_LOOP: ("test", "body"), SCAN: ("body",)}  # their blocks


class Ref(Record, frozen=True, tag="ref"):
    """A leaf or a node's result, by its id."""

    id: str


class TorchConstant(Record, frozen=True, tag="torch"):
    """A dtype, layout or memory format, by its name in `torch`."""

    name: str


class Size(Record, frozen=True, tag="size"):
    """A Python number that differs between calls: `formula`, where `n` is the length of an axis."""

    of: str  # the id of a value
    axis: int | None  # None: `of` is a number, and `n` is that number
    formula: str = "n"


Atom = bool | int | float | str | Ref | TorchConstant | Size | None
Argument = Atom | tuple[Atom, ...]


class Node(Record, frozen=True):
    """One call. An in-place op ("add_.Tensor") writes through every alias, as it does in torch."""

    op: str  # name and overload, such as "add.Tensor" or "relu.default"
    args: dict[str, Argument]  # by the schema's names; an argument left out has its default
    results: tuple[str, ...]  # one id for each tensor that the op returns
    branches: tuple["Block", ...] = ()  # of an op in CONTROL
    origin: str = ""  # the module path in a user's model

    @property
    def name(self) -> str:
        return self.op.partition(".")[0]

    def operands(self) -> Iterator[str]:
        for argument in self.args.values():
            if type(argument) is Ref:
                yield argument.id
            elif isinstance(argument, tuple):
                for atom in argument:
                    if type(atom) is Ref:
                        yield atom.id

    def sizes(self) -> Iterator[Size]:
        for argument in self.args.values():
            for atom in argument if isinstance(argument, tuple) else (argument,):
                if type(atom) is Size:
                    yield atom

    def needs(self) -> Iterator[str]:
        """Its operands, and the values whose sizes it reads."""
        yield from self.operands()
        yield from (size.of for size in self.sizes())


class Block(Record, frozen=True):
    """A branch, or a part of a loop. It sees only its parameters."""

    parameters: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]


class Layout(Record, frozen=True):
    """How a leaf lies in its storage."""

    order: tuple[int, ...] = ()  # dims from outermost to innermost; (0, 2, 3, 1) is channels-last
    offset: int = 0  # elements before the first


class Overlap(Record, frozen=True):
    """An input lies in the storage of an earlier one, whose values it replaces where they meet."""

    other: str
    from_round: int = 0


class Leaf(Record, frozen=True):
    """An input or a const. In a dynamic graph, an input's shape may differ between rounds."""

    id: str
    value: Array
    role: Literal["input", "parameter", "buffer"] = "input"
    name: str = ""  # a const's drawn name; it has no dot, and defaults to the id
    layout: Layout = Layout()
    reruns: tuple[Array, ...] = ()  # an input's values in later rounds; where short, `value`
    overlap: Overlap | None = None
    is_number: bool = False  # an input that is passed as a Python number

    def in_round(self, index: int) -> Array:
        return self.reruns[index - 1] if 0 < index <= len(self.reruns) else self.value


class Graph(Case, frozen=True):
    """Ids are a letter and digits ("x0", "v12"), and each is defined once."""

    leaves: tuple[Leaf, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]

    @property
    def inputs(self) -> tuple[Leaf, ...]:
        return tuple([leaf for leaf in self.leaves if leaf.role == "input"])

    @property
    def consts(self) -> tuple[Leaf, ...]:
        return tuple([leaf for leaf in self.leaves if leaf.role != "input"])

    @property
    def buffers(self) -> tuple[Leaf, ...]:
        return tuple([leaf for leaf in self.leaves if leaf.role == "buffer"])

    @property
    def learnt(self) -> tuple[Leaf, ...]:
        """The leaves whose gradients are compared: the float inputs, then the parameters."""
        if GRADIENTS not in self.features:
            return ()
        leaves = (*self.inputs, *(leaf for leaf in self.leaves if leaf.role == "parameter"))
        return tuple(
            [leaf for leaf in leaves if "float" in leaf.value.dtype and not leaf.is_number]
        )

    @property
    def rounds(self) -> tuple[int, ...]:
        """The rounds that one compiled graph runs: each set of inputs, then the first again.

        A graph with state runs at least two, and none again.
        """
        reruns = max([0, *[len(leaf.reruns) for leaf in self.leaves]])
        if STATE in self.features:
            return tuple(range(max(reruns, 1) + 1))
        return (*range(reruns + 1), 0) if reruns else (0,)


class Round(Record, frozen=True):
    """What a target did with one set of inputs. It observes one for each of `Graph.rounds`."""

    outputs: tuple[Array, ...]
    inputs_after: tuple[Array, ...] | None = None  # None where the target cannot show them
    buffers_after: tuple[Array, ...] | None = None  # likewise, and only of a graph with state
    gradients: tuple[Array, ...] | None = None  # of `Graph.learnt`
    shared: tuple[tuple[int, int], ...] | None = None  # each output and input with one storage
    is_unchanged: bool = False  # the tool under test left the model as it was
    # Of the file that ran, where a tool has rounded the model.
    contents: Contents | None = None
    inside: Inside | None = None


def all_nodes(nodes: tuple[Node, ...]) -> Iterator[Node]:
    """Every node, those in branches included."""
    for node in nodes:
        yield node
        for branch in node.branches:
            yield from all_nodes(branch.nodes)
