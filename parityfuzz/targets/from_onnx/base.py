"""What the targets that read an ONNX model share."""

import contextlib
import importlib.util
import inspect
import re
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import onnx
import torch

from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.onnx import PLAN_WEIGHTS, TERSE, NoRuleError, to_text
from parityfuzz.emit.quoting import TAKES_ONNX, chained, quoted
from parityfuzz.emit.torch_module import to_module
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError, stage
from parityfuzz.targets.compiling.function_source import needs_of
from parityfuzz.targets.compiling.refusals import Refusal, refusals_told
from parityfuzz.targets.from_onnx.model_ops import ops_of
from parityfuzz.targets.graph_runs import NEAR_ONE, ONNX_OPEN_FOR_NAN, observe_rounds

Step = Callable[..., Any]
Loaded = Callable[[dict[str, Any]], Sequence[Any]]  # from arrays by name to the outputs, in order

ONNX_TRAITS = Traits(
    Precision(absolute=NEAR_ONE, open_for_nan=ONNX_OPEN_FOR_NAN),
    options={TERSE: (False, True)},
    weights=PLAN_WEIGHTS,
    stretch=128,
)
_COMPILE_MODEL = """\
def compile_model(model, inputs):
    proto = exported(model, inputs)
    names = [port.name for port in proto.graph.input]
    return on_tensors(loaded(proto), names)
"""


def with_weights(text: str, model: torch.nn.Module) -> onnx.ModelProto:
    proto = onnx.parser.parse_model(text)
    for index, weight in enumerate((*model.parameters(), *model.buffers())):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weight.numpy(), f"w{index}"))
    return proto


def exported(model: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> onnx.ModelProto:
    stage("export")
    program = torch.onnx.export(model, inputs, verbose=False)
    assert program is not None
    return program.model_proto


def on_tensors(run: Loaded, names: list[str]) -> Callable[..., list[Any]]:
    return lambda *xs: list(run({names[i]: x.numpy() for i, x in enumerate(xs)}))


class OnnxTarget(Target[Graph]):
    """A drawn graph reaches it as the ONNX that we write, so no exporter's bug does.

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

    def run(self, case: Graph) -> tuple[Round, ...]:
        proto = model_of(case)
        with self.telling_refusals(case):
            return observe_rounds(case, self._compiled(case, proto))

    def compile_module(self, case: Graph, model: Any, inputs: Any) -> Callable[..., list[Any]]:
        """A user's module has ops that only the exporter can write."""
        if not importlib.util.find_spec("onnxscript"):
            raise UnavailableError("torch exports to ONNX through onnxscript: install that package")
        return self._compiled(case, exported(model, inputs))

    @contextlib.contextmanager
    def telling_refusals(self, graph: Graph) -> Iterator[None]:
        try:
            with refusals_told(graph, self.refusals):
                yield
        except UnsupportedError as refusal:
            refusal.ops = refusal.ops or _named_as_in_onnx(graph, str(refusal))
            raise

    def lowered_ops(self, case: Graph) -> list[str]:
        return ops_of(onnx.parser.parse_model(_text(case)))

    def repro(self, case: Graph) -> str:
        steps = self.steps(case)
        options = {k: v for step in steps for k, v in self._options(case, step).items()}
        if case.outputs:
            head, own = TAKES_ONNX + "\n".join(needs_of(*steps)), []
        else:  # a user's module comes with its inputs alone
            head = "\n".join(needs_of(*steps, exported, on_tensors))
            own = [quoted(exported), quoted(on_tensors), _COMPILE_MODEL]
        chain = chained(steps, "loaded" if own else "compile_model", options)
        parts = head, self.further_source, chain, *own
        return "\n\n\n".join(part.strip("\n") for part in parts if part) + "\n"

    def _compiled(self, case: Graph, proto: onnx.ModelProto) -> Callable[..., list[Any]]:
        names = [port.name for port in proto.graph.input]
        return on_tensors(self.load_onnx(case, proto), names)

    def load_onnx(self, case: Graph, proto: onnx.ModelProto) -> Loaded:
        return cast(Loaded, self.through(self.steps(case), case, proto))

    def through(self, steps: Sequence[Step], case: Graph, given: Any) -> Any:
        for step in steps:
            given = step(given, **self._options(case, step))
        return given

    def argument(self, case: Graph, name: str) -> Any:
        """For a step's further parameter. repro.py holds its `repr`."""
        return self.option(case, name)

    def _options(self, case: Graph, step: Step) -> dict[str, Any]:
        names = list(inspect.signature(step).parameters)[1:]
        return {name: self.argument(case, name) for name in names}


def model_of(graph: Graph) -> onnx.ModelProto:
    return with_weights(_text(graph), to_module(graph))


def _text(graph: Graph) -> str:
    try:
        return to_text(graph)
    except NoRuleError:
        raise UnsupportedError("parityfuzz has no rule to write this graph as ONNX") from None


def _named_as_in_onnx(graph: Graph, reason: str) -> tuple[str, ...]:
    """Most ONNX ops that a runtime lacks have ATen's name, in other letters: LeakyRelu."""
    words = {word.lower() for word in re.findall(r"\b[A-Z][a-z]\w+", reason)}
    return tuple(sorted({n.name for n in graph.nodes if n.name.replace("_", "") in words}))
