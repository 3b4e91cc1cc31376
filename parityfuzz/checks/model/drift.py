"""Notices outputs that pass, but lie further from eager torch than rounding usually takes them.

The tolerance at the end of a deep model holds the error of every layer, so a small fault can hide
in it. Drift is never a finding: it only sends the hunt through the model's pieces, each of which
has a tolerance of its own.
"""

from collections.abc import Sequence

import torch
from msgspec.structs import replace

from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.verdict import Traits, Verdict
from parityfuzz.families.graph import GraphFamily
from parityfuzz.ops import aten

DRIFTS = "outputs that drift"
_USUAL_ROUNDINGS = 32  # of an output's largest element; float32 ResNet-50 is 7 from float64


class DriftWatchingFamily(GraphFamily):
    def judge(self, case: Graph, observation: Sequence[Round], traits: Traits) -> Verdict:
        verdict = super().judge(case, observation, traits)
        if not verdict.passed:
            return verdict
        eager = aten.run_eagerly(case)
        pairs = zip(case.outputs, observation[0].outputs, strict=True)
        drifting = sum(_drifts(eager[name], seen.torch()) for name, seen in pairs)
        return replace(verdict, counts=verdict.counts | {DRIFTS: drifting})


def _drifts(eager: torch.Tensor, seen: torch.Tensor) -> bool:
    seen = seen.to(eager.dtype)
    if not eager.is_floating_point() or not eager.numel():
        return not torch.equal(eager, seen)
    largest = float(eager.double().abs().nan_to_num(0.0, 0.0).max())
    usual = _USUAL_ROUNDINGS * torch.finfo(eager.dtype).eps * largest
    return not torch.allclose(seen.double(), eager.double(), rtol=0, atol=usual, equal_nan=True)
