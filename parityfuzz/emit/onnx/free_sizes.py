"""One model for every round of a dynamic graph.

The rules write each round at its own sizes. Where the constants of those models differ, the one
model computes them from the shapes of its tensors.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from parityfuzz.cases.graph import Node, Size
from parityfuzz.emit.onnx.rules import Nodes, NoRuleError, Scope, is_single, numbered, require
from parityfuzz.emit.onnx.text import TYPES, Body, Line, Tensor
from parityfuzz.ops.sizes import compiled_formula

_ARITHMETIC = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div"}


def for_every_round(scopes: Sequence[Scope], bodies: Sequence[Body]) -> Body:
    require(len({len(body.lines) for body in bodies}) == 1)
    model = _Merged(scopes)
    shapes = {line.inputs[1] for line in bodies[0].lines if line.kind == "Reshape"}
    for at, versions in enumerate(zip(*(body.lines for body in bodies), strict=True)):
        first = versions[0]
        if all(str(line) == str(first) for line in versions):
            model.lines.append(first)
        else:
            require(all(line.kind == "Constant" for line in versions))
            model.compute(versions, scopes[0].makers[at], may_infer=first.outputs[0] in shapes)
    symbols: dict[tuple[int, ...], str] = {}

    def with_symbols(versions: Sequence[Tensor]) -> Tensor:
        axes = zip(*(tensor.shape for tensor in versions), strict=True)
        shape = [
            n[0] if len(set(n)) == 1 else symbols.setdefault(n, f"n{len(symbols)}") for n in axes
        ]
        return versions[0]._replace(shape=tuple(shape))

    inputs = [*map(with_symbols, zip(*(body.inputs for body in bodies), strict=True))]
    outputs = [*map(with_symbols, zip(*(body.outputs for body in bodies), strict=True))]
    return Body(bodies[0].name, inputs, model.lines, outputs)


class _Merged(Nodes):
    def __init__(self, scopes: Sequence[Scope]) -> None:
        super().__init__(numbered("s"))
        self._scopes = scopes

    def compute(self, constants: Sequence[Line], node: Node, may_infer: bool) -> None:
        """In place of a constant of `node` that differs between the rounds."""
        literals = [line.attributes["value"] for line in constants]
        require(len({(one.dtype, len(one.numbers), one.is_scalar) for one in literals}) == 1)
        dtype, numbers = literals[0].dtype, list[Any]()
        for each in zip(*(one.numbers for one in literals), strict=True):
            if len(set(each)) == 1:
                numbers.append(each[0])
            elif size := next((s for s in self._sizes(node) if self._values(s) == each), None):
                numbers.append(self._number(size, dtype))
            else:  # a Reshape works one length out by itself
                require(may_infer and -1 not in numbers)
                numbers.append(-1)
        require(not may_infer or numbers.count(-1) < 2)
        if not literals[0].is_scalar:
            self.ints(numbers)
        self.lines[-1] = self.lines[-1]._replace(outputs=constants[0].outputs)

    def _sizes(self, node: Node) -> Iterator[Size]:
        """Those that its arguments name, and then the lengths that it could mean."""
        yield from (size for size in node.sizes() if size.axis is not None)
        known, inputs = self._scopes[0].known, self._scopes[0].graph.inputs
        for name in (*node.operands(), *(leaf.id for leaf in inputs)):
            yield from (Size(name, axis) for axis in range(len(known[name].shape)))

    def _values(self, size: Size, part: ast.expr | None = None) -> tuple[Any, ...]:
        """In each round: those of its formula, or of a part of that."""
        formula = compiled_formula(ast.unparse(part) if part else size.formula)
        return tuple(formula(scope.known[size.of].shape[size.axis or 0]) for scope in self._scopes)

    def _number(self, size: Size, dtype: str) -> str:
        return self._part(size, ast.parse(size.formula, mode="eval").body, dtype)

    def _part(self, size: Size, part: ast.expr, dtype: str) -> str:
        """Its last line gives it. Python's integers are int64 here, and its floats float32."""
        values = self._values(size, part)
        own = "float32" if isinstance(values[0], float) else "int64"
        if len(set(values)) == 1:
            require(is_single(values[0]))
            return self.scalar(values[0], dtype)
        if own != dtype:
            require(own == "int64" or dtype != "float64")
            return self.op("Cast", self._part(size, part, own), to=TYPES[dtype][1])
        if isinstance(part, ast.Name):
            return self.length(self._scopes[0].known[size.of], size.axis or 0)
        if isinstance(part, ast.UnaryOp) and isinstance(part.op, ast.USub):
            return self.op("Neg", self._part(size, part.operand, own))
        if not isinstance(part, ast.BinOp):
            raise NoRuleError
        left, right = (self._part(size, side, own) for side in (part.left, part.right))
        if type(part.op) in _ARITHMETIC:
            return self.op(_ARITHMETIC[type(part.op)], left, right)
        is_positive = min(self._values(size, part.left) + self._values(size, part.right)) >= 0
        if isinstance(part.op, ast.Mod):
            require(own == "int64" or is_positive)
            return self.op("Mod", left, right, fmod=int(own != "int64"))
        if own != "int64":
            return self.op("Floor", self.op("Div", left, right))
        # ONNX rounds a quotient towards zero, and Python downwards.
        multiple = left if is_positive else self.op("Sub", left, self.op("Mod", left, right))
        return self.op("Div", multiple, right)
