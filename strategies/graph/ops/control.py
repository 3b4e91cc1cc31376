"""`cond`: two branches of a few ops each, chosen by a value."""

import torch
from msgspec.structs import replace

from parityfuzz.cases.graph import COND, Argument, Atom, Block, Node, Ref
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import ANYWHERE, Value

# Each makes a new tensor, since a branch may neither return an alias nor write.
_STEPS = (
    "add",
    "mul",
    "sub",
    "relu",
    "neg",
    "tanh",
    "sigmoid",
    "clamp",
    "softmax",
    "cumsum",
    "abs",
)


def _predicate(g: Builder, x: Value) -> Value:
    if g.room > 2 and g.knobs.allows("sum") and g.knobs.allows("gt") and g.draw.chance(0.6):
        total = g.call("sum", x)
        sums = [float(tensor) for tensor in total.rounds]
        between = (min(sums) + max(sums)) / 2  # so that the rounds take different branches
        if max(sums) - min(sums) < 0.01 * (1 + x.magnitude * x.size**0.5):
            between += g.draw.choice((-1, 1)) * (1 + x.magnitude)
        return g.call("gt.Scalar", total, float(f"{between:.4g}"))
    return g.leaf(g.draw.choice(((), (1,))), "bool", ANYWHERE, const=0)


def _branch(g: Builder, x: Value) -> tuple[list[Node], Value, list[Value]]:
    """A branch's nodes, its result, and the outer values that it reads."""
    steps = [name for name in _STEPS if g.knobs.allows(name)]
    if not steps:
        raise UnfitError
    with g.aside(room=3) as (nodes, read):
        result = x
        for _ in range(g.draw.integer(1, 3)):
            result = g.apply(g.draw.choice(steps), result)
    if (result.shape, result.dtype) != (x.shape, x.dtype):
        raise UnfitError
    return nodes, result, read


def _block(g: Builder, nodes: list[Node], result: Value, operands: list[Value]) -> Block:
    parameters = {operand.id: g.new_id("p") for operand in operands}

    def atom(item: Atom) -> Atom:
        return Ref(parameters.get(item.id, item.id)) if isinstance(item, Ref) else item

    def renamed(argument: Argument) -> Argument:
        return tuple(map(atom, argument)) if isinstance(argument, tuple) else atom(argument)

    body = [replace(n, args={key: renamed(a) for key, a in n.args.items()}) for n in nodes]
    return Block(tuple(parameters.values()), tuple(body), (result.id,))


@op(COND, 40, flavour="cond", dtypes=("float32",), min_rank=1, max_elements=1024)
def cond(g: Builder, x: Value, name: str) -> None:
    branches = [_branch(g, x), _branch(g, x)]
    operands = list(dict.fromkeys(value for _, _, read in branches for value in read))
    if not x.span.finite or not _separate(operands):
        raise UnfitError
    predicate = _predicate(g, x)
    blocks = tuple(_block(g, nodes, result, operands) for nodes, result, _ in branches)
    args: dict[str, Argument] = {"pred": predicate.ref, "operands": tuple(v.ref for v in operands)}
    then, otherwise = (result for _, result, _ in branches)
    rounds = [
        [(then if taken else otherwise).rounds[index]]
        for index, taken in enumerate(predicate.rounds)
    ]
    g.accept(Node(COND, args, (g.new_id("v"),), blocks), [predicate, *operands], rounds)


def _separate(operands: list[Value]) -> bool:
    """torch.cond refuses operands that alias, and results whose strides it cannot merge."""
    tensors = [operand.rounds[0] for operand in operands]
    storages = {tensor.untyped_storage().data_ptr() for tensor in tensors}
    return len(storages) == len(tensors) and all(map(_has_plain_strides, tensors))


def _has_plain_strides(tensor: torch.Tensor) -> bool:
    """`is_contiguous` overlooks the stride of an axis of one element, and torch.cond does not."""
    return tensor.stride() == torch.empty(tensor.shape, device="meta").stride()
