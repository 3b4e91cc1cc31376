"""What the targets that read an ONNX model share."""

import contextlib
import importlib.util
import inspect
import re
import sys
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import onnx
import torch

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.plan import DYNAMIC, DYNAMIC_QUANTIZED, QUANTIZED
from parityfuzz.cases.verdict import Control, Precision, Traits
from parityfuzz.emit.onnx import LATEST_OPSET, PLAN_WEIGHTS
from parityfuzz.emit.quoting import TAKES_ONNX, chained, quoted
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten, sizes
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError
from parityfuzz.targets.compiling.compiler import ONLY_FIXED_SHAPES
from parityfuzz.targets.compiling.function_source import needs_of
from parityfuzz.targets.compiling.refusals import Refusal, first_line, named_ops, refusals_told
from parityfuzz.targets.conditions import LOADING
from parityfuzz.targets.from_onnx import producers, spelling
from parityfuzz.targets.from_onnx.kernels import headline
from parityfuzz.targets.from_onnx.model_ops import ops_of
from parityfuzz.targets.from_onnx.producers import TORCHSCRIPT, TORCHSCRIPT_OPSETS, Produced
from parityfuzz.targets.from_onnx.reference import observed_on_reference
from parityfuzz.targets.from_onnx.spelling import EXTERNAL_DATA, FREE_BATCH
from parityfuzz.targets.graph_runs import NEAR_ONE, ONNX_OPEN_FOR_NAN, observe_rounds

Step = Callable[..., Any]
Loaded = Callable[[dict[str, Any]], Sequence[Any]]  # from arrays by name to the outputs, in order

_AS_TRACED = "the traced model on the reference evaluator"

ONNX_TRAITS = Traits(
    Precision(absolute=NEAR_ONE, open_for_nan=ONNX_OPEN_FOR_NAN),
    options=spelling.SPELLINGS,
    option_share=spelling.SPELLING_SHARES,
    option_sets=({}, {"opset": 13, "sizes": "input", "constants": "initializers"}),
    weights=PLAN_WEIGHTS,
    option_weights={f"{TORCHSCRIPT}=True": producers.TORCHSCRIPT_WEIGHTS},
    stretch=128,
    features=(DYNAMIC, QUANTIZED, DYNAMIC_QUANTIZED),
    feature_share={DYNAMIC: 0.12},
    feature_options={QUANTIZED: {TORCHSCRIPT: False}},  # it knows none of PT2E's ops
    controls=(
        Control(_AS_TRACED, True, "torch's exporter may be at fault", only_with=TORCHSCRIPT),
    ),
)
_COMPILE_MODEL = """\
def compile_model(model, inputs, dynamic_shapes=None):
    proto, names = {}
    return on_tensors(loaded(proto), names)
"""
_TRANSPOSING = ("linear", "permute", "t", "transpose")


def reading_files(traits: Traits) -> Traits:
    """For a target that can be given a path."""
    options = traits.options | {EXTERNAL_DATA: (False, True)}
    return replace(traits, options=options, option_share=traits.option_share | {EXTERNAL_DATA: 0.1})


def on_tensors(run: Loaded, names: list[str]) -> Callable[..., list[Any]]:
    return lambda *xs: list(run({names[i]: x.numpy() for i, x in enumerate(xs) if names[i]}))


class OnnxTarget(Target[Graph]):
    """A drawn graph reaches it as the ONNX that we write, or from the TorchScript exporter.

    `run` calls the steps, and repro.py quotes them. The first takes a ModelProto, each other
    one takes what the step before it returned, and the last returns a `Loaded`. Their further
    parameters are options.
    """

    traits = ONNX_TRAITS
    refusals: tuple[Refusal, ...] = ()
    further_source = ""  # for repro.py: what the steps need, and their modules do not spell
    shows_inputs = False

    def __init__(self) -> None:
        torch.set_num_threads(1)  # a process that has used two threads cannot fork
        warnings.simplefilter("ignore")

    @abstractmethod
    def steps(self, case: Graph) -> Sequence[Step]: ...

    def spelling(self, case: Graph) -> list[Step]:
        """The steps before its own."""
        if not case.outputs:  # a user's module or file
            return []
        constants, transposes = self.option(case, "constants"), self.option(case, "transposes")
        needed: dict[Step, object] = {
            spelling.with_transposes_folded: transposes == "folded"
            and any(node.name in _TRANSPOSING for node in case.nodes),
            spelling.with_initializers: constants == "initializers",
            spelling.with_weights_as_nodes: constants == "weights as nodes",
            spelling.with_a_free_batch: case.options.get(FREE_BATCH),
            spelling.with_value_info: self.option(case, "value_info"),
            spelling.with_free_axes: self.option(case, "free_axes") != "named",
        }
        return [step for step, is_needed in needed.items() if is_needed]

    def storing(self, case: Graph) -> list[Step]:
        """To go before a step that saves the model."""
        return [spelling.with_external_data] if case.options.get(EXTERNAL_DATA) else []

    def as_path(self, case: Graph) -> list[Step]:
        """To go before a step that takes a model or its path."""
        return [*storing, spelling.saved] if (storing := self.storing(case)) else []

    def argument(self, case: Graph, name: str) -> Any:
        """For a step's further parameter. repro.py holds its `repr`."""
        return "file" if name == LOADING and self.storing(case) else self.option(case, name)

    def model_of(self, case: Graph) -> Produced:
        """Before its `spelling`."""
        if not self.option(case, TORCHSCRIPT):
            return producers.written(case)
        producers.require_a_faithful_trace(case)
        model, inputs = to_module(case), aten.input_tensors(case)
        with self.around_the_exporter(case):
            return producers.traced(model, inputs, sizes.dynamic_shapes(case), self._opset(case))

    def _opset(self, case: Graph) -> int:
        """The nearest that the TorchScript exporter writes."""
        asked = int(self.option(case, "opset")) or LATEST_OPSET
        return min(TORCHSCRIPT_OPSETS, key=lambda opset: abs(opset - asked))

    @contextlib.contextmanager
    def around_the_exporter(self, graph: Graph) -> Iterator[None]:
        """An error in there is torch's, and no line in there is the place of this target's bug."""
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            yield
        except Exception as error:
            reason = f"the TorchScript exporter fails: {first_line(error)}"
            raise UnsupportedError(reason, named_ops(graph, reason)) from None
        finally:
            sys.settrace(tracer)

    def run(self, case: Graph) -> tuple[Round, ...]:
        if _AS_TRACED in case.options:
            return self.run_as_exported(case)
        proto, names = self.model_of(case)
        with self.telling_refusals(case):
            return observe_rounds(case, on_tensors(self.load_onnx(case, proto), names))

    def headline(self, message: str) -> str:
        return headline(message)

    def run_as_exported(self, case: Graph) -> tuple[Round, ...]:
        return observed_on_reference(case, *self.model_of(case))

    def compile_module(
        self, case: Graph, model: Any, inputs: Any, dynamic_shapes: Any = None
    ) -> Callable[..., list[Any]]:
        """A user's module has ops that only an exporter can write."""
        if self.option(case, TORCHSCRIPT):
            if dynamic_shapes:
                raise UnavailableError(ONLY_FIXED_SHAPES)
            with self.around_the_exporter(case):
                proto, names = producers.traced(model, inputs, None, self._opset(case))
        elif importlib.util.find_spec("onnxscript"):
            proto, names = producers.exported(model, inputs, dynamic_shapes)
        else:
            raise UnavailableError("torch exports to ONNX through onnxscript: install that package")
        return on_tensors(self.load_onnx(case, proto), names)

    @contextlib.contextmanager
    def telling_refusals(self, graph: Graph) -> Iterator[None]:
        try:
            with refusals_told(graph, self.refusals):
                yield
        except UnsupportedError as refusal:
            refusal.ops = refusal.ops or _named_as_in_onnx(graph, str(refusal))
            raise

    def lowered_ops(self, case: Graph) -> list[str]:
        return ops_of(self.model_of(case)[0])

    def repro(self, case: Graph) -> str:
        steps = [*self.spelling(case), *self.steps(case)]
        options = {k: v for step in steps for k, v in self._options(case, step).items()}
        is_traced = self.option(case, TORCHSCRIPT)
        if case.outputs and not is_traced:
            head, own = TAKES_ONNX + "\n".join(needs_of(*steps)), []
        else:  # a user's module comes with its inputs alone
            producer: Step = producers.traced if is_traced else producers.exported
            head = "\n".join(needs_of(*steps, producer, on_tensors))
            call = f"{producer.__name__}(model, inputs, dynamic_shapes"
            call += f", opset={self._opset(case)})" if is_traced else ")"
            own = [quoted(producer), quoted(on_tensors), _COMPILE_MODEL.format(call)]
        chain = chained(steps, "loaded" if own else "compile_model", options)
        parts = head, self.further_source, chain, *own
        return "\n\n\n".join(part.strip("\n") for part in parts if part) + "\n"

    def load_onnx(self, case: Graph, proto: onnx.ModelProto) -> Loaded:
        return cast(Loaded, self.through([*self.spelling(case), *self.steps(case)], case, proto))

    def through(self, steps: Sequence[Step], case: Graph, given: Any) -> Any:
        for step in steps:
            given = step(given, **self._options(case, step))
        return given

    def _options(self, case: Graph, step: Step) -> dict[str, Any]:
        names = list(inspect.signature(step).parameters)[1:]
        return {name: self.argument(case, name) for name in names}


def _named_as_in_onnx(graph: Graph, reason: str) -> tuple[str, ...]:
    """Most ONNX ops that a runtime lacks have ATen's name, in other letters: LeakyRelu."""
    words = {word.lower() for word in re.findall(r"\b[A-Z][a-z]\w+", reason)}
    return tuple(sorted({n.name for n in graph.nodes if n.name.replace("_", "") in words}))
