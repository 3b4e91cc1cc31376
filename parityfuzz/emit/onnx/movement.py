"""Rules for ops that move data, or make it."""

from parityfuzz.emit.onnx.rules import ANY, NUMBERS, Call, literal, require, rule
from parityfuzz.emit.onnx.text import TYPES

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_FAR = 2**63 - 1  # an open end as exporters write it, which some optimizers look for


@rule("reshape view flatten.using_ints unflatten.int squeeze squeeze.dim squeeze.dims", ANY)
def reshape(c: Call) -> str:
    is_shorter = len(c.out.shape) < len(c.x.shape)
    if c.dialect.terse and c.name == "squeeze" and is_shorter:
        dims = [c.dim] if isinstance(c.dim, int) else c.dim
        axes = [c.ints([dim for dim in dims if c.x.shape[dim] == 1])] if dims else []
        return c.op("Squeeze", c.x, *axes)
    if c.dialect.terse and c.name == "flatten" and is_shorter and c.out.shape[:-1] == c.x.shape[:1]:
        return c.op("Flatten", c.x, axis=1)
    if c.dialect.sizes == "fixed":
        return c.reshaped(c.x)
    shape = list(c.shape or c.size or c.out.shape)  # as it was given, perhaps with a -1
    if c.dialect.sizes == "zeros":
        shape[:2] = [0 if c.x.shape[at : at + 1] == (n,) else n for at, n in enumerate(shape[:2])]
    return c.op("Reshape", c.x, c.sides(shape))


@rule("unsqueeze", ANY)
def unsqueeze(c: Call) -> str:
    return c.op("Unsqueeze", c.x, c.ints([c.dim]))


@rule("permute transpose.int t", ANY)
def transpose(c: Call) -> str:
    order = list(range(len(c.x.shape)))
    if len(order) < 2:
        return c.op("Identity", c.x)
    if c.name == "permute":
        order = list(map(c.axis, c.dims))
    else:
        first, second = (0, 1) if c.name == "t" else (c.dim0, c.dim1)
        order[first], order[second] = order[second], order[first]
    return c.op("Transpose", c.x, perm=order)


@rule("expand expand_as broadcast_to", ANY)
def expand(c: Call) -> str:
    is_read = c.other and c.dialect.reads_sizes
    return c.op("Expand", c.x, c.scope.shape(c.other) if is_read else c.sides(c.out.shape))


@rule("repeat tile", ANY)
def tile(c: Call) -> str:
    shape = (1,) * (len(c.out.shape) - len(c.x.shape)) + c.x.shape
    x = c.x if shape == c.x.shape else c.op("Reshape", c.x, c.ints(shape))
    return c.op(
        "Tile", x, c.ints([new // old for new, old in zip(c.out.shape, shape, strict=True)])
    )


@rule("slice.Tensor", ANY)
def strided_slice(c: Call) -> str:
    bounds = c.start or 0, _FAR if c.end is None else c.side(c.end, c.dim), c.dim, c.step
    given = 4 if not c.dialect.terse or c.step != 1 else 3 if c.dim else 2
    return c.op("Slice", c.x, *(c.ints([bound]) for bound in bounds[:given]))


@rule("narrow narrow_copy", ANY)
def narrow(c: Call) -> str:
    start = c.start % c.x.shape[c.dim]
    return c.op("Slice", c.x, *(c.ints([bound]) for bound in (start, start + c.length, c.dim)))


@rule("flip", ANY)
def flip(c: Call) -> str:
    if not c.dims or not c.x.shape:
        return c.op("Identity", c.x)
    axes = list(map(c.axis, c.dims))
    starts, ends, steps = (c.ints([bound] * len(axes)) for bound in (-1, -_FAR, -1))
    return c.op("Slice", c.x, starts, ends, c.ints(axes), steps)


@rule("select.int", ANY)
def select(c: Call) -> str:
    c.needs_opset(11 if c.index < 0 else 1)
    return c.op("Gather", c.x, c.cast(c.index, "int64"), axis=c.dim)


@rule("unbind.int", ANY)
def unbind(c: Call) -> list[str]:
    return [c.op("Gather", c.x, c.cast(i, "int64"), axis=c.dim) for i in range(len(c.results))]


@rule("index_select", ANY)
def index_select(c: Call) -> str:
    index = c.index if c.index.shape else c.op("Unsqueeze", c.index, c.ints([0]))
    return c.op("Gather", c.x, index, axis=c.axis(c.dim))


@rule("embedding")
def embedding(c: Call) -> str:
    return c.op("Gather", c.weight, c.indices)


@rule("gather", ANY)
def gather(c: Call) -> str:
    require(len(c.index.shape) == len(c.x.shape))
    return c.op("GatherElements", c.x, c.index, axis=c.axis(c.dim))


@rule("split.Tensor split_with_sizes chunk tensor_split.sections", ANY)
def split(c: Call) -> list[str]:
    sizes = c.ints([piece.shape[c.dim] for piece in c.results])
    return c.several(len(c.results), "Split", c.x, sizes, axis=c.dim)


@rule("cat stack", ANY)
def concat(c: Call) -> str:
    pieces = [c.cast(piece) for piece in c.tensors if 0 not in piece.shape]
    if c.name == "stack":
        pieces = [c.op("Unsqueeze", piece, c.ints([c.dim])) for piece in pieces]
    return c.op("Concat", *pieces, axis=c.dim)


@rule("pad constant_pad_nd", NUMBERS)
def pad(c: Call) -> str:
    mode, rank = _PAD_MODES[c.mode or "constant"], len(c.x.shape)
    amounts = [*c.pad, *[0] * (2 * rank - len(c.pad))]
    require(rank and (mode == "constant" or min(amounts) >= 0))
    c.needs_opset(19 if mode == "wrap" else 1)
    pads = c.ints(amounts[::2][::-1] + amounts[1::2][::-1])
    return c.op("Pad", c.x, pads, *filter(None, [c.cast(c.value)]), mode=f'"{mode}"')


@rule("tril triu", ANY)
def triangle(c: Call) -> str:
    return c.op("Trilu", c.x, c.cast(c.diagonal, "int64"), upper=int(c.name == "triu"))


@rule("full full_like new_full zeros zeros_like new_zeros ones ones_like new_ones", ANY)
def filled(c: Call) -> str:
    value = c.fill_value if "full" in c.name else "ones" in c.name
    if c.dialect.sizes == "fixed":
        return c.op("Expand", c.cast(value), c.sides(c.out.shape))
    one = literal(value, c.out.dtype)._replace(is_scalar=False)
    return c.op("ConstantOfShape", c.sides(c.out.shape), value=one)


@rule("arange arange.start arange.start_step", NUMBERS)
def arange(c: Call) -> str:
    bounds = c.start or 0, c.end, c.step or 1
    dtype = "int64" if all(isinstance(bound, int) for bound in bounds) else "float32"
    # Where a step rounds, so may the length.
    require(dtype == "int64" or all(abs(n) < 1024 and n % (1 / 64) == 0 for n in bounds))
    start, end, step = bounds
    read = c.side(end, 1) if dtype == "int64" else end
    last = read if isinstance(read, str) else c.cast(end, dtype)
    steps = c.op("Range", c.cast(start, dtype), last, c.cast(step, dtype))
    return steps if c.out.dtype == dtype else c.op("Cast", steps, to=TYPES[c.out.dtype][1])


@rule("nonzero", ANY)
def nonzero(c: Call) -> str:
    require(c.x.shape)
    return c.op("Transpose", c.op("NonZero", c.x), perm=[1, 0])
