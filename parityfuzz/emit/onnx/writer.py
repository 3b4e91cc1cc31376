"""A whole graph, in the dialect that its options name."""

import contextlib
from collections.abc import Collection
from typing import Any

from parityfuzz.cases.graph import Graph, Leaf, all_nodes
from parityfuzz.emit.onnx.free_sizes import for_every_round
from parityfuzz.emit.onnx.rules import RULES, Dialect, Scope, TooOldError, numbered, require
from parityfuzz.emit.onnx.text import Body, Tensor, declared, elements
from parityfuzz.ops import aten, sizes

LATEST_OPSET = 22  # from which pools end as in torch


def inputs_of(graph: Graph) -> dict[str, Leaf]:
    """By their names in the text."""
    return {f"x{index}": leaf for index, leaf in enumerate(graph.inputs)}


def weights_of(graph: Graph) -> dict[str, Leaf]:
    """By their names in the text: parameters, then buffers."""
    weights = sorted(graph.consts, key=lambda leaf: leaf.role == "buffer")
    return {f"w{index}": leaf for index, leaf in enumerate(weights)}


def to_text(graph: Graph, inline: Collection[str] = ()) -> str:
    """The model less its weights, but for those that `inline` names.

    It has the opset that the graph's options ask for, or the first later one that can say it.
    """
    require(all(node.op in RULES for node in all_nodes(graph.nodes)))
    require(not any(leaf.is_number for leaf in graph.inputs))
    given: dict[str, Any] = {k: v for k, v in graph.options.items() if k in Dialect._fields and v}
    dialect = Dialect(LATEST_OPSET)._replace(**given)
    indices = sorted(set(graph.rounds)) if sizes.symbolic_axes(graph) else [0]
    if indices[1:] and dialect.reads_sizes:  # it reads those that are free as it is
        dialect = dialect._replace(sizes="fixed")
    rounds = [aten.run_eagerly(graph, index) for index in indices]
    leaves = weights_of(graph)
    weights = [Tensor(name, x.value.shape, x.value.dtype) for name, x in leaves.items()]
    body, opset = _in_first_opset(graph, dialect, rounds, weights)
    numbers = {name: leaves[name].value.numpy().ravel().tolist() for name in inline}
    initializers = [
        f"{declared([w])} = {{{elements(numbers[w.name], w.dtype)}}}"
        for w in weights
        if w.name in inline
    ]
    return _model(body._replace(initializers=initializers), opset)


def _in_first_opset(
    graph: Graph, dialect: Dialect, rounds: list[aten.Values], weights: list[Tensor]
) -> tuple[Body, int]:
    for opset in range(dialect.opset, LATEST_OPSET):
        from parityfuzz.emit.onnx.opsets import is_valid

        with contextlib.suppress(TooOldError):
            body = _body(graph, dialect._replace(opset=opset), rounds)
            if is_valid(_model(body._replace(inputs=[*body.inputs, *weights]), opset)):
                return body, opset
    return _body(graph, dialect._replace(opset=LATEST_OPSET), rounds), LATEST_OPSET


def _body(graph: Graph, dialect: Dialect, rounds: list[aten.Values]) -> Body:
    leaves = inputs_of(graph) | weights_of(graph)
    scopes, bodies = [Scope(graph, dialect, values, numbered("t")) for values in rounds], []
    for scope in scopes:
        named = scope.name([leaf.id for leaf in leaves.values()], list(leaves))
        scope.write(graph.nodes)
        outputs = [scope.known[name] for name in graph.outputs]
        bodies.append(scope.body("model", named[: len(graph.inputs)], outputs))
    body = for_every_round(scopes, bodies) if bodies[1:] else bodies[0]
    if dialect.opset == LATEST_OPSET and not dialect.terse:
        return body
    from parityfuzz.emit.onnx.opsets import in_opset

    return in_opset(body, dialect.opset, LATEST_OPSET, dialect.terse)


def _model(body: Body, opset: int) -> str:
    return f'<ir_version: 10, opset_import: ["" : {opset}]>\n{body}'
