"""Rules for branches and loops. Their bodies read other operands from the graph around them."""

from collections.abc import Sequence

from parityfuzz.cases.graph import COND, SCAN, WHILE_LOOP, Block
from parityfuzz.emit.onnx.rules import ANY, Call, Scope, require, rule
from parityfuzz.emit.onnx.text import Tensor
from parityfuzz.ops import aten, loops


def _results(scope: Scope, block: Block, given: Sequence[Tensor]) -> list[Tensor]:
    """Adds the block's lines to `scope`, with `given` for its parameters."""
    values = {name: scope.values[x.id] for name, x in zip(block.parameters, given, strict=True)}
    for name, value in aten.run_nodes(block.nodes, values).items():
        scope.define(name, value)
    scope.name(block.parameters, given)
    scope.write(block.nodes)
    return [scope.known[name] for name in block.outputs]


def _renamed(c: Call, tensors: Sequence[Tensor], role: str) -> list[Tensor]:
    """As inputs of a loop's body."""
    return [one._replace(name=f"{role}{at}_{c.out.id}") for at, one in enumerate(tensors)]


@rule(COND, ANY)
def cond(c: Call) -> list[str]:
    require(isinstance(c.pred, Tensor))
    bodies = {}
    for name, block in zip(("then_branch", "else_branch"), c.node.branches, strict=True):
        inner = c.scope.inner()
        bodies[name] = inner.body(name, [], _results(inner, block, c.arguments["operands"]))
    return c.several(len(c.results), "If", c.cast(c.pred, "bool"), **bodies)


@rule(WHILE_LOOP, ANY)
def while_loop(c: Call) -> list[str]:
    """ONNX tests before the first trip outside the loop, and at the end of each trip inside it."""
    (test, step), inner = c.node.branches, c.scope.inner()
    carried, _, fixed = loops.parts(c.node, c.arguments["operands"])
    [starts] = _results(c.scope, test, [*carried, *fixed])
    require(not starts.shape)
    state = _renamed(c, carried, "state")
    following = _results(inner, step, [*state, *fixed])
    goes_on = _results(inner, test, [*following, *fixed])
    own = _renamed(c, [Tensor("", (), "int64"), starts], "trip")
    body = inner.body("trip", [*own, *state], [*goes_on, *following])
    return c.several(len(c.results), "Loop", None, starts, *carried, body=body)


@rule(SCAN, ANY)
def scan(c: Call) -> list[str]:
    [block], inner = c.node.branches, c.scope.inner()
    carried, scanned, fixed = loops.parts(c.node, c.arguments["operands"])
    rows = [inner.define(f"row of {one.id}", c.scope.values[one.id][0]) for one in scanned]
    inputs = _renamed(c, [*carried, *rows], "state")
    body = inner.body("step", inputs, _results(inner, block, [*inputs, *fixed]))
    settings = {"num_scan_inputs": len(scanned), "body": body}
    return c.several(len(c.results), "Scan", *carried, *scanned, **settings)
