"""A few float ops, drawn by their own recipes and then quantized as a model's layers are."""

import contextlib

import numpy as np
from msgspec.structs import replace

from parityfuzz.cases.graph import Argument, Node, Ref, Size
from parityfuzz.cases.plan import DYNAMIC, QUANTIZED
from parityfuzz.ops import aten, grids
from parityfuzz.ops.op import ELEMENTWISE, Rounding
from parityfuzz.ops.table import computed_by, record
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.features.quantized import pt2e, schemes
from parityfuzz.strategies.graph.features.quantized.schemes import QUANTIZABLE, Quantizer
from parityfuzz.strategies.graph.patterns.steps import make_room, then
from parityfuzz.strategies.graph.recipe import RECIPES, pattern
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value

NAME = "quantized block"

# What back ends have integer kernels for. The other steps of a block are any op or pattern.
_LAYERS = (
    "conv2d conv2d conv2d conv2d conv1d conv_transpose2d linear linear linear matmul matmul addmm "
    "bmm add add add mul mul sub cat max_pool2d avg_pool2d adaptive_avg_pool2d mean softmax "
    "sigmoid leaky_relu relu permute reshape slice pad upsample_bilinear2d embedding where"
)
_CLIPS = "relu relu relu hardtanh relu6 clamp"  # which they fuse into the layer before
_PT2E_SHARE = 0.01  # of a campaign's blocks; one costs as much as twenty others
# Of weights: an op stands between each and its layer, as after a decomposition or an adapter.
_TURNED_SHARE, _SCALED_SHARE = 0.15, 0.08
_ROOM = 8


@pattern(NAME, nodes=1, flavour=QUANTIZED, dtypes=("float32",), domain=QUANTIZABLE)
def block(g: Builder, x: Value, name: str) -> None:
    is_open = not g.knobs.plan.size and DYNAMIC not in g.flavours  # PT2E gets fixed shapes
    by_pt2e = is_open and g.draw.chance(_PT2E_SHARE) and pt2e.is_installed()
    with g.aside(_ROOM) as (nodes, read):
        results = g.results
        _draw_floats(g, x if x.node else None, pt2e.LAYERS if by_pt2e else _LAYERS)
    g.focus = None  # a recipe may have left one of those results there
    values = {value.id: value for value in (*read, *results)}
    if not nodes or any(node.branches or aten.writes(node) for node in nodes):
        raise UnfitError
    made = len(g.results)
    if by_pt2e:
        pt2e.quantize(g, nodes, values)
    else:
        _Block(g, values).quantize(nodes)
    # An observed value, or one with a second reader, cannot be fused away.
    for value in g.results[made:-1]:
        if value.node is not g.nodes[-1] and not g.draw.chance(0.04):
            value.shown = False
            if value in g.pool:
                g.pool.remove(value)


def _draw_floats(g: Builder, x: Value | None, layers: str) -> None:
    with contextlib.suppress(UnfitError):
        for _ in range(g.draw.choice((1, 1, 1, 2, 2, 3))):
            recipe = RECIPES[g.draw.choice(layers.split())]
            if g.draw.chance(0.35) or not g.knobs.allows(recipe.name):
                recipe = g.draw.cumulative(*g.knobs.table(frozenset()))
            if recipe.flavour == QUANTIZED:
                return
            g.focus = x
            x = g.apply(recipe.name)
            if record(recipe.name).rounding in (Rounding.CONTRACTION, Rounding.SUM):
                x = then(g, x, _CLIPS, 0.35)


class _Block:
    """Adds float nodes to the graph again, with quantize and dequantize ops between them."""

    def __init__(self, g: Builder, values: dict[str, Value]) -> None:
        self._g, self._floats = g, values  # by the ids that the float nodes use
        self._activations, self._weights = schemes.for_activations(g), schemes.for_weights(g)
        self._per_channel, self._integer_bias = g.draw.chance(0.5), g.draw.chance(0.4)
        self._weights_only = g.draw.chance(0.1)
        self._on_grid: dict[str, Value] = {}
        self._quantizers: dict[str, Quantizer] = {}  # by the id of a dequantized value
        self._inherited: dict[str, Quantizer] = {}  # by the id of one that was only moved since
        self._inside: set[str] = set()

    def quantize(self, nodes: list[Node]) -> None:
        g = self._g
        for node in nodes:
            arguments = self._arguments(node)
            if not any(map(grids.has_grid, g.nodes)):
                raise UnfitError
            make_room(g, 1)
            results = g.call_all(node.op, **arguments)
            source = self._on_grid.get(next(node.operands(), ""))
            quantizer = self._quantizers.get(source.id) if source else None
            keeps_values = record(node.name).rounding in (Rounding.COPY, Rounding.MAX_POOL)
            for name, result in zip(node.results, results, strict=True):
                if self._floats[name].shown is False and result in g.pool:
                    g.withhold(result)
                if keeps_values and quantizer and quantizer.scheme is self._activations:
                    self._inherited[result.id] = quantizer
                self._floats[name] = result
            self._inside.update(node.results)
        last = results[0]
        if last.dtype == "float32" and not self._weights_only and not g.draw.chance(0.1):
            quantizer = self._quantizer_of(last)
            integers = quantizer.quantize(last)
            if g.draw.chance(0.1):
                schemes.set_aside(g, integers)
            else:
                quantizer.dequantize(integers)

    def _arguments(self, node: Node) -> dict[str, object]:
        operands = {name: self._floats[name] for name in node.operands()}
        known = record(computed_by(node))
        is_layer = known.rounding is Rounding.CONTRACTION or known.name == "embedding"
        fuses = self._g.draw.chance(0.8 if node.name in _CLIPS.split() else 0.1)
        bias = node.args.get("bias") or (node.args.get("self") if "add" in node.name else None)
        bias_id = bias.id if is_layer and isinstance(bias, Ref) else ""
        for name, value in operands.items():
            if value.dtype != "float32" or name == bias_id or (fuses and name in self._inside):
                continue
            if name in self._on_grid:
                operands[name] = self._on_grid[name]
            elif self._is_const(value) and is_layer:
                operands[name] = self._on_grid[name] = self._weight(node, value)
            elif not self._weights_only and (
                not self._is_const(value) or known.kind == ELEMENTWISE or known.is_exact
            ):
                operands[name] = self._on_grid[name] = self._activation(value)
        if bias_id and self._integer_bias and self._is_const(operands[bias_id]):
            factors = [self._quantizers.get(v.id) for n, v in operands.items() if n != bias_id]
            operands[bias_id] = self._bias(operands[bias_id], factors)
        return {name: self._argument(argument, operands) for name, argument in node.args.items()}

    def _argument(self, argument: Argument, operands: dict[str, Value]) -> object:
        if isinstance(argument, tuple):
            return [self._argument(atom, operands) for atom in argument]
        if isinstance(argument, Size):
            source = self._floats.get(argument.of)
            return replace(argument, of=source.id) if source else argument
        return aten.from_argument(argument, operands)

    def _is_const(self, value: Value) -> bool:
        return value.id in self._g.leaves and self._g.leaves[value.id].role != "input"

    def _quantizer_of(self, value: Value) -> Quantizer:
        if value.id in self._inherited and not self._g.draw.chance(0.15):
            return self._inherited[value.id]
        return Quantizer.calibrated(self._g, value, self._activations)

    def _activation(self, value: Value) -> Value:
        if value.node and grids.dequantizes(value.node) and not self._g.draw.chance(0.1):
            return value
        quantizer = self._quantizer_of(value)
        if self._is_const(value):
            return self._dequantized(quantizer, quantizer.integers(value))
        return self._dequantized(quantizer, quantizer.quantize(value))

    def _weight(self, node: Node, value: Value) -> Value:
        g, axis = self._g, None
        if self._per_channel and value.rank > 1:
            transposed = "transpose" in node.name or node.args.get("transposed")
            axis = int(bool(transposed)) if "weight" in node.args else value.rank - 1
            axis = g.draw.integer(0, value.rank - 1) if g.draw.chance(0.1) else axis
        granularity = "tensor" if axis is None else "channel"
        folded = not g.draw.chance(0.1)
        if is_turned := folded and value.rank > 1 and g.draw.chance(_TURNED_SHARE):
            value = Value(value.id, [x.transpose(0, 1) for x in value.rounds], value.dtype)
            axis = 1 - axis if axis is not None and axis < 2 else axis
        quantizer = Quantizer.calibrated(g, value, self._weights, granularity, axis)
        integers = quantizer.integers(value) if folded else quantizer.quantize(value)
        weight = self._dequantized(quantizer, integers)
        if is_turned:
            make_room(g, 1)
            return g.call("transpose.int", weight, 0, 1)
        if g.draw.chance(_SCALED_SHARE):
            make_room(g, 1)
            return g.call("mul.Tensor", weight, 0.5)
        return weight

    def _bias(self, bias: Value, factors: list[Quantizer | None]) -> Value:
        """In int32, with the product of the factors' scales, as ONNX models hold it."""
        scales = [quantizer.scale.ravel() for quantizer in factors if quantizer]
        if len(scales) != 2 or min(map(len, scales)) > 1 or not bias.lies_in(QUANTIZABLE):
            return bias
        scale = (scales[0] * scales[1]).astype(np.float32).astype(np.float64)
        if bias.rank != 1 or len(scale) not in (1, bias.size):
            return bias
        along = ("channel", 0) if len(scale) > 1 else ("tensor", None)
        quantizer = Quantizer(self._g, schemes.BIAS, scale, np.zeros(scale.shape), *along)
        return quantizer.dequantize(quantizer.integers(bias))

    def _dequantized(self, quantizer: Quantizer, integers: Value) -> Value:
        value = quantizer.dequantize(integers)
        self._quantizers[value.id] = quantizer
        return value
