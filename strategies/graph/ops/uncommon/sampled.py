"""Ops with no recipe of their own. Each is called as one of torch's OpInfo samples calls it.

`python -m benchmarks.opinfo harvest` writes samples.json, since torch takes seconds to load the
samples. A sample gives the attributes, the shapes, and the elements of any indices or labels. The
other elements are drawn. All operands are new leaves, and later ops read the result.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from parityfuzz.ops.dtypes import FLOATS, FULL_FLOATS, NUMBERS
from parityfuzz.ops.op import Rounding
from parityfuzz.ops.table import record
from parityfuzz.strategies import values
from parityfuzz.strategies.graph.builder import Builder
from parityfuzz.strategies.graph.recipe import op
from parityfuzz.strategies.graph.tape import UnfitError
from parityfuzz.strategies.graph.value import Value

SAMPLE_FILE = Path(__file__).with_name("samples.json")
# By op: its calls, each as an overload, the highest rank in it, and its arguments.
SAMPLES: dict[str, list[tuple[str, int, dict[str, Any]]]] = json.loads(SAMPLE_FILE.read_text())


def _argument(g: Builder, sampled: Any, dtype: str) -> Any:
    if isinstance(sampled, list):
        return [_argument(g, item, dtype) for item in sampled]
    if not isinstance(sampled, dict):
        return sampled
    shape = tuple(sampled["shape"])
    if "within" in sampled:
        low, high = sampled["within"]
        return g.leaf(shape, dtype, values.Domain(low, high, finite=True), const=0.15)
    dtype = dtype if sampled["dtype"] in FLOATS else sampled["dtype"]
    return g.filled(shape, dtype, lambda _: values.as_dtype(np.array(sampled["values"]), dtype))


def _as_sampled(g: Builder, x: Value, name: str) -> None:
    fitting = [(overload, args) for overload, rank, args in SAMPLES[name] if rank <= g.max_rank]
    if not fitting:
        raise UnfitError
    overload, arguments = g.draw.choice(fitting)
    given = {key: _argument(g, sampled, x.dtype) for key, sampled in arguments.items()}
    g.focus = g.call(f"{name}.{overload}", **given)


for name, samples in SAMPLES.items():
    dtypes = NUMBERS if record(name).rounding is Rounding.COPY else FULL_FLOATS
    if all(rank > 4 for _, rank, _ in samples):
        op(name, 0.2, flavour="high_rank", dtypes=dtypes)(_as_sampled)
    else:
        op(name, 0.8, flavour="uncommon", dtypes=dtypes)(_as_sampled)
