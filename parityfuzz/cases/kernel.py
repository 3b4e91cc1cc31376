"""One CPU kernel whose operands lie at odd addresses."""

from typing import Literal

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import Case, Record

ITEMSIZE = {
    "float32": 4,
    "float64": 8,
    "float16": 2,
    "bfloat16": 2,
    "int64": 8,
    "int32": 4,
    "int16": 2,
    "complex64": 8,
    "complex128": 16,
}
ALIGNMENT = 64  # of torch's allocator; offsets count from such an address


class Kernel(Record, frozen=True):
    """`call` is Python over the operands, whose shapes are written in the sizes m, k and n."""

    call: str
    operands: dict[str, str]
    # "moves" does no arithmetic, "sums" adds k products, and "normalises" divides by such a sum.
    arithmetic: Literal["moves", "sums", "normalises"]
    floating_only: bool = False


_X = {"x": "m, k"}
_LAYER = {**_X, "w": "n, k", "b": "n"}
_NORM = {**_X, "w": "k", "b": "k"}

# The simplest first. An epsilon of 1 keeps a norm well conditioned whatever its input.
KERNELS = {
    "clone": Kernel("x.clone()", _X, "moves"),
    "copy_into": Kernel("y.copy_(x).clone()", {**_X, "y": "m, k"}, "moves"),
    "transpose": Kernel("x.t().contiguous()", _X, "moves"),
    "cat": Kernel("torch.cat([x, y], 1)", {**_X, "y": "m, n"}, "moves"),
    "cast": Kernel("x.to(torch.complex128 if x.is_complex() else torch.float64)", _X, "moves"),
    "embedding": Kernel("F.embedding(torch.arange(n) * 7 % m, x)", _X, "moves"),
    "add": Kernel("x + b", {**_X, "b": "k"}, "sums"),
    "sum": Kernel("x.sum(1)", _X, "sums"),
    "mv": Kernel("torch.mv(x, w)", {**_X, "w": "k"}, "sums"),
    "matmul": Kernel("x @ w", {**_X, "w": "k, n"}, "sums"),
    "bmm": Kernel("torch.bmm(x, w)", {"x": "2, m, k", "w": "2, k, n"}, "sums"),
    "linear": Kernel("F.linear(x, w, b)", _LAYER, "sums"),
    "conv1d": Kernel(
        "F.conv1d(x, w, b, padding=1)",
        {"x": "1, k // 3 + 1, m", "w": "n, k // 3 + 1, 3", "b": "n"},
        "sums",
        floating_only=True,
    ),
    "conv2d": Kernel(
        "F.conv2d(x, w, b, padding=1)",
        {"x": "2, k // 9 + 1, m, 5", "w": "n, k // 9 + 1, 3, 3", "b": "n"},
        "sums",
        floating_only=True,
    ),
    "depthwise_conv2d": Kernel(
        "F.conv2d(x, w, padding=1, groups=n)",
        {"x": "1, n, m, 5", "w": "n, 1, 3, 3"},
        "sums",
        floating_only=True,
    ),
    "softmax": Kernel("x.softmax(1)", _X, "normalises", True),
    "layer_norm": Kernel("F.layer_norm(x, (k,), w, b, eps=1.0)", _NORM, "normalises", True),
    "rms_norm": Kernel("F.rms_norm(x, (k,), w, eps=1.0)", {**_X, "w": "k"}, "normalises", True),
    "group_norm": Kernel("F.group_norm(x, 1, w, b, eps=1.0)", _NORM, "normalises", True),
    "batch_norm": Kernel(
        "F.batch_norm(x, b, w.abs(), w, b, eps=1.0)", _NORM, "normalises", floating_only=True
    ),
    "attention": Kernel(
        "F.scaled_dot_product_attention(q, key, v, scale=1 / n)",
        {"q": "1, 2, m, n", "key": "1, 2, k, n", "v": "1, 2, k, n"},
        "normalises",
        floating_only=True,
    ),
}


class KernelCase(Case, frozen=True):
    """Values lie in [-1, 1]. Whole ones make every sum exact, in whatever order it is taken."""

    kernel: str
    offsets: tuple[int, ...]  # in bytes, one for each operand
    dtype: str = "float32"
    sizes: tuple[int, int, int] = (1, 1, 1)  # m, k and n
    whole: bool = True
    seed: int = 0


class KernelObservation(Record, frozen=True):
    aligned: Array
    misaligned: Array
    offsets: tuple[int, ...]  # where the operands really lay
