"""The onnxsim optimizer."""

import onnx
import onnxsim

from parityfuzz.cases.base import replace
from parityfuzz.targets.base import stage
from parityfuzz.targets.from_onnx.base import Step, reading_files
from parityfuzz.targets.from_onnx.optimizer import OPTIMIZER_TRAITS, OnnxOptimizer


def simplified(proto: onnx.ModelProto | str, fold: bool, rewrite: bool) -> onnx.ModelProto:
    stage("optimize")
    return onnxsim.simplify(proto, perform_optimization=rewrite, skip_constant_folding=not fold)[0]


class OnnxSim(OnnxOptimizer):
    traits = replace(
        OPTIMIZER_TRAITS,
        options=OPTIMIZER_TRAITS.options | {"fold": (True, False), "rewrite": (True, False)},
        option_share=OPTIMIZER_TRAITS.option_share | {"fold": 0.1, "rewrite": 0.0},
    )
    traits = reading_files(traits)

    def optimizer(self) -> Step:
        return simplified
