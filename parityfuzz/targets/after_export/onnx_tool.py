"""What the tools share that take an exported ONNX model and return another."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import onnx

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.emit.onnx import inputs_of
from parityfuzz.targets.after_export.rounding import LOSSY_CHECK, reading_the_file
from parityfuzz.targets.base import UnavailableError
from parityfuzz.targets.compiling.refusals import Refusal
from parityfuzz.targets.contents.onnx_model import OnnxModel
from parityfuzz.targets.contents.onnx_run import NodeByNode
from parityfuzz.targets.from_onnx.base import ONNX_TRAITS, OnnxTarget, Step, on_tensors
from parityfuzz.targets.from_onnx.kernels import NO_KERNEL, run_with_optimizers
from parityfuzz.targets.from_onnx.optimizer import on_onnxruntime
from parityfuzz.targets.from_onnx.producers import TORCHSCRIPT
from parityfuzz.targets.from_onnx.spelling import with_named_nodes
from parityfuzz.targets.graph_runs import RIGHT_BEFORE, UNOPTIMIZED, observe_rounds

# These tools look only for what exporters write, which fold a Transpose wherever they can.
TOOL_TRAITS = replace(
    ONNX_TRAITS,
    options=ONNX_TRAITS.options | {"transposes": ("folded", "nodes")},
    option_share=ONNX_TRAITS.option_share | {"transposes": 0.1},
    controls=(RIGHT_BEFORE,),
)


class OnnxTool(OnnxTarget):
    """ONNX Runtime runs what it returns."""

    refusals: tuple[Refusal, ...] = (NO_KERNEL,)

    @abstractmethod
    def tool(self, case: Graph) -> Sequence[Step]:
        """Each from a ModelProto to another."""

    def is_lossy(self, case: Graph) -> bool:
        return False

    def runtime(self, case: Graph) -> Sequence[Step]:
        return [on_onnxruntime]

    def feeds(self, case: Graph, index: int) -> dict[str, Any]:
        """What the tool's model gets in one round."""
        return {name: leaf.in_round(index).numpy() for name, leaf in inputs_of(case).items()}

    def spelling(self, case: Graph) -> list[Step]:
        is_named = self.option(case, TORCHSCRIPT) or not case.outputs
        return [*super().spelling(case), *[with_named_nodes] * (not is_named)]

    def steps(self, case: Graph) -> Sequence[Step]:
        return [*self._tool_if_on(case), *self.runtime(case)]

    def _tool_if_on(self, case: Graph) -> Sequence[Step]:
        return [] if UNOPTIMIZED in case.options else self.tool(case)

    def run(self, case: Graph) -> tuple[Round, ...]:
        return run_with_optimizers(self.observe, case, {UNOPTIMIZED: True})

    def observe(self, case: Graph) -> tuple[Round, ...]:
        proto, names = self.model_of(case)
        proto = self.through(self.spelling(case), case, proto)
        before, tool = _make_up(proto), self._tool_if_on(case)
        with self.telling_refusals(case):
            proto = self.through(tool, case, proto)
            loaded = self.through(self.runtime(case), case, proto)
            rounds = observe_rounds(case, on_tensors(loaded, names))
        if _make_up(proto) == before:
            return tuple(replace(one, is_unchanged=True) for one in rounds)
        if not self.is_lossy(case):
            return rounds
        with reading_the_file():
            contents, shown = OnnxModel(proto).contents(), NodeByNode(proto, optimizes=False)
            feeds = (self.feeds(case, index) for index in case.rounds)
            read = ({x.name: given[x.name] for x in proto.graph.input} for given in feeds)
            return tuple(
                replace(one, contents=contents, inside=shown.run(given))
                for one, given in zip(rounds, read, strict=True)
            )

    def compile_module(
        self, case: Graph, model: Any, inputs: Any, dynamic_shapes: Any = None
    ) -> Callable[..., list[Any]]:
        if self.is_lossy(case):
            raise UnavailableError(LOSSY_CHECK)
        return super().compile_module(case, model, inputs, dynamic_shapes)


def _make_up(proto: onnx.ModelProto) -> Counter[tuple[Any, ...]]:
    """Its nodes and the dtypes of its outputs, whatever their names and their order."""
    dtypes = Counter((port.type.tensor_type.elem_type,) for port in proto.graph.output)
    return dtypes + Counter(
        (node.domain, node.op_type, len(node.input), *sorted(one.name for one in node.attribute))
        for node in proto.graph.node
        if node.op_type not in ("Constant", "Identity")
    )
