"""Rules for reductions, products and norms."""

from parityfuzz.emit.onnx.rules import ANY, NUMBERS, Call, require, rule

_REDUCTIONS = {"sum": "Sum", "mean": "Mean", "amax": "Max", "amin": "Min", "prod": "Prod"}


@rule("sum sum.dim_IntList mean mean.dim amax amin prod prod.dim_int", NUMBERS)
def reduction(c: Call) -> str:
    dims = [c.dim] if isinstance(c.dim, int) else c.dim
    axes = [c.ints(dims)] if dims and c.x.shape else []
    return c.op(f"Reduce{_REDUCTIONS[c.name]}", c.cast(c.x), *axes, keepdims=int(bool(c.keepdim)))


@rule("argmax argmin", ANY)
def arg_extreme(c: Call) -> str:
    kind = "ArgMax" if c.name == "argmax" else "ArgMin"
    if c.dim is None or not c.x.shape:
        return c.reshaped(c.op(kind, c.op("Reshape", c.x, c.ints([-1]))))
    return c.op(kind, c.x, axis=c.dim, keepdims=int(c.keepdim))


@rule("topk", NUMBERS)
def topk(c: Call) -> list[str]:
    return c.several(2, "TopK", c.x, c.ints([c.k]), axis=c.axis(c.dim), largest=int(c.largest))


@rule("cumsum", NUMBERS)
def cumsum(c: Call) -> str:
    if not c.x.shape:
        return c.op("Identity", c.cast(c.x))
    return c.op("CumSum", c.cast(c.x), c.cast(c.axis(c.dim), "int64"))


@rule("softmax.int log_softmax.int")
def softmax(c: Call) -> str:
    kind = "Softmax" if c.name == "softmax" else "LogSoftmax"
    if not c.x.shape:
        return c.reshaped(c.op(kind, c.op("Reshape", c.cast(c.x), c.ints([1]))))
    axis, order = c.axis(c.dim), list(range(len(c.x.shape)))
    if c.dialect.opset >= 13 or set(c.x.shape[axis + 1 :]) <= {1}:
        return c.op(kind, c.cast(c.x), axis=axis)
    # Until then, it took all later axes with it.
    order[axis], order[-1] = order[-1], axis
    moved = c.op("Transpose", c.cast(c.x), perm=order)
    return c.op("Transpose", c.op(kind, moved, axis=len(order) - 1), perm=order)


@rule("matmul mm bmm mv dot", NUMBERS)
def matmul(c: Call) -> str:
    return c.op("MatMul", *c.operands)


@rule("linear")
def linear(c: Call) -> str:
    is_matrix = len(c.weight.shape) == 2
    if c.dialect.terse and is_matrix and (not c.bias or len(c.bias.shape) < 2):
        is_flat = len(c.x.shape) == 2
        rows = c.x if is_flat else c.op("Reshape", c.x, c.ints([-1, c.x.shape[-1]]))
        product = c.op("Gemm", rows, c.weight, *filter(None, [c.bias]), transB=1)
        return product if is_flat else c.reshaped(product)
    require(len(c.weight.shape) <= 2)
    weight = c.op("Transpose", c.weight, perm=[1, 0]) if is_matrix else c.weight
    product = c.op("MatMul", c.x, weight)
    return c.op("Add", product, c.bias) if c.bias else product


@rule("addmm")
def addmm(c: Call) -> str:
    addend = [c.x] if c.beta else []  # torch does not read it, so its NaN must not show
    return c.op("Gemm", c.mat1, c.mat2, *addend, alpha=float(c.alpha), beta=float(c.beta))


@rule("layer_norm")
def layer_norm(c: Call) -> str:
    count = len(c.normalized_shape)
    if not c.is_double and (
        c.dialect.opset >= 17 or c.out.dtype == "float16"
    ):  # it sums in float32
        gain = c.cast(c.weight) or c.op("Expand", c.cast(1), c.ints(c.normalized_shape))
        settings = {"axis": -count, "epsilon": float(c.eps)}
        return c.op("LayerNormalization", c.x, gain, *filter(None, [c.cast(c.bias)]), **settings)
    centred = c.op("Sub", c.x, c.op("ReduceMean", c.x, c.ints(range(-count, 0))))
    variance = c.op("ReduceMean", c.op("Pow", centred, c.cast(2)), c.ints(range(-count, 0)))
    result = c.op("Div", centred, c.op("Sqrt", c.op("Add", variance, c.cast(c.eps))))
    result = c.op("Mul", result, c.weight) if c.weight else result
    return c.op("Add", result, c.bias) if c.bias else result


@rule("batch_norm")
def batch_norm(c: Call) -> str:
    require(all(len(operand.shape) == 1 for operand in c.operands[1:]))
    gain, shift = (
        c.cast(given) or c.op("Expand", c.cast(neutral), c.ints(c.x.shape[1:2]))
        for given, neutral in ((c.weight, 1), (c.bias, 0))
    )
    mean, variance = c.running_mean, c.running_var
    if c.training:
        require(not (mean or variance))  # torch would write to them
        require(c.out.dtype != "float16")  # which cannot hold the squares
        axes = c.ints([0, *range(2, len(c.x.shape))])
        mean = c.op("ReduceMean", c.x, axes)
        centred = c.op("Sub", c.x, mean)
        variance = c.op("ReduceMean", c.op("Mul", centred, centred), axes, keepdims=0)
        mean = c.op("Reshape", mean, c.ints([-1]))
    if c.is_double:
        variance = c.op("Add", variance, c.cast(c.eps))
    epsilon = 0.0 if c.is_double else float(c.eps)
    return c.op("BatchNormalization", c.x, gain, shift, mean, variance, epsilon=epsilon)
