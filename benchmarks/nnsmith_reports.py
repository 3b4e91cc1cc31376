"""Sorts NNSmith's bug reports, and lists those that rounding does not explain.

python -m benchmarks.nnsmith_reports FOLDER...

A mismatch is put down to rounding where torch itself, with last-bit noise in each op, fails
NNSmith's comparison too.
"""

import pickle
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from nnsmith.materialize.torch import TorchModelCPU
from torch.utils._python_dispatch import TorchDispatchMode

TRIALS = 4


class LastBitNoise(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        if op.is_view or not (torch.is_tensor(result) and result.is_floating_point()):
            return result
        steps = torch.randint(-1, 2, result.shape) * torch.finfo(result.dtype).eps
        is_whole = result == result.round()  # as an exact op leaves it
        return torch.where(is_whole, result, (result.double() * (1 + steps.double())).to(result))


def is_rounding(report, name):
    model = TorchModelCPU.load(str(report / "model.pth")).torch_model
    oracle = pickle.loads((report / "oracle.pkl").read_bytes())  # NNSmith's own file, made here
    inputs = [torch.from_numpy(oracle["input"][key]) for key in model.input_like]
    for _ in range(TRIALS):
        with torch.no_grad(), LastBitNoise():
            seen = dict(zip(model.output_like, model(*inputs), strict=True))[name]
        if not np.allclose(seen, oracle["output"][name], rtol=1e-2, atol=1e-3, equal_nan=True):
            return True
    return False


def verdict(report):
    log = (report / "err.log").read_text()
    if "INCONSISTENCY" not in report.name:
        return re.sub(r"'[^']*'|\d+", "_", log.strip().splitlines()[-1])[-120:]
    return "rounding" if is_rounding(report, re.search(r"eager at (\S+)", log)[1]) else str(report)


if __name__ == "__main__":
    torch.manual_seed(0)
    reports = [path for folder in sys.argv[1:] for path in sorted(Path(folder).glob("bug-*"))]
    for text, count in Counter(map(verdict, reports)).most_common():
        print(count, text)
