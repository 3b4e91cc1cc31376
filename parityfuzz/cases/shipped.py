"""What `check` asks of a target's process: to run the user's own module, or their exported file."""

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import Case, Record
from parityfuzz.cases.graph import Graph


class Strided(Record, frozen=True):
    """A tensor exactly as it lies in memory."""

    storage: Array
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


Calls = tuple[tuple[Strided, ...], ...]


class Shipped(Case, frozen=True, kw_only=True):
    """Never stored, since it names the user's files."""

    path: str


class ModuleRun(Shipped, frozen=True, kw_only=True):
    """The worker loads the model file itself, and calls one instance with each of `calls`."""

    names: tuple[str, ...]  # of the tensors of a call
    calls: Calls
    dtype: str = ""
    checksums: dict[str, int] = {}  # of the weights that the reference has
    weights: dict[str, Array] = {}  # those that the file does not give alike each time
    watched: tuple[str, ...] = ()  # the inputs and buffers to report after each call
    gradients: bool = False
    is_dynamic: bool = False


class ArtifactRun(Shipped, frozen=True, kw_only=True):
    """`path` is a file that the user has exported."""

    names: tuple[str, ...]
    calls: Calls
    unread: tuple[str, ...] = ()  # inputs that the model ignores, so the file may lack them
    outputs: tuple[str, ...] = ()  # the model's names for them
    inner_sizes: tuple[int, ...] = ()  # report the inner tensors with this many elements


class OpaqueRun(Shipped, frozen=True, kw_only=True):
    """A piece with ops that only the model file defines."""

    graph: Graph
    real_ops: dict[str, str]  # from a node's name to "namespace.name"


class InnerNode(Record, frozen=True):
    """A node of an exported file."""

    op: str
    name: str
    operands: tuple[str, ...]  # those whose values it reads, not only their shapes
    results: tuple[str, ...]
    reads_weights: bool


class Behaviour(Record, frozen=True):
    """What the user's module or file did."""

    calls: tuple[dict[str, Array], ...] = ()  # by labels such as "output 0" and "buffer history"
    aliases: tuple[str, ...] = ()  # "output 0 shares its memory with input 0"
    shows_inputs: bool = False  # the target promises to write to them as eager torch does
    options: dict[str, str] = {}  # of the target, as far as an exported file shows them
    nodes: tuple[InnerNode, ...] = ()
    inner: dict[str, Array] = {}
    data_files: tuple[str, ...] = ()  # those that an exported file keeps its weights in


class OtherWeights(Record, frozen=True):
    """The model file gave these weights other values in the worker, so nothing has run."""

    names: tuple[str, ...]


class OnlyGraphs(Record, frozen=True):
    """The target takes no torch module."""
