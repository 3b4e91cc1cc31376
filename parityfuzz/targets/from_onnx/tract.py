"""The tract runtime."""

import os
import re
import tempfile
from collections.abc import Sequence

os.environ["RUST_BACKTRACE"] = "0"

import onnx
import tract

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph
from parityfuzz.targets.base import stage
from parityfuzz.targets.compiling.refusals import Refusal
from parityfuzz.targets.conditions import with_conditions
from parityfuzz.targets.from_onnx.base import ONNX_TRAITS, Loaded, OnnxTarget, Step, reading_files
from parityfuzz.targets.graph_runs import NEAR_ONE

# Its erf is a polynomial, and its sigmoid and the exp of its softmax clamp their operand.
_ABSOLUTE = NEAR_ONE | {"erf": 2.0**-19, "sigmoid": 2.0**-21, "softmax": 2.0**-126}


def on_tract(proto: onnx.ModelProto) -> Loaded:
    stage("load")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(proto, path := folder + "/model.onnx")
        typed = tract.onnx().load(path).into_model()
    stage("optimize")
    runnable = typed.into_runnable()
    return lambda feeds: [y.to_numpy() for y in runnable.run(list(feeds.values()))]


class Tract(OnnxTarget):
    traits = with_conditions(reading_files(ONNX_TRAITS), layout=0.05)
    traits = replace(traits, precision=replace(traits.precision, absolute=_ABSOLUTE))
    # Not the usual words: "Square does not support I64" is of an op that it made itself.
    refusals = (
        Refusal(r"(?i)unimplemented|not (yet )?(supported|implemented)|params are not const"),
        Refusal(r"(?i)unsupported(?!.*TDim)"),  # that type is its own, and no model asks for it
        Refusal(r"does not support F64|only supports f32 and f16"),
        # It takes only free axes that have names, and not those of channels.
        Refusal(r"provide explicit input facts|Expect constant integer"),
    )
    projects = ("", "tract")

    def steps(self, case: Graph) -> Sequence[Step]:
        return [*self.storing(case), on_tract]

    def headline(self, message: str) -> str:
        """The root cause ends a chain, and may go on to print a whole graph."""
        root_cause = re.split(r"(?m)^Caused by:$|^ +\d+: ", message)[-1]
        return root_cause.strip().partition("\n")[0].replace("`", "")
