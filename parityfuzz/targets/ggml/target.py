"""Our lowering, interpreted on the real ggml library."""

import importlib
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal

import torch

from parityfuzz import lowering
from parityfuzz.cases.graph import Argument, Graph, Node, Ref, Round, TorchConstant
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.torch_module import const_name, to_module
from parityfuzz.lowering import source
from parityfuzz.lowering.runners.interpreter import Interpreter
from parityfuzz.lowering.translate import translate
from parityfuzz.lowering.weights import write_gguf
from parityfuzz.ops import aten
from parityfuzz.targets.base import Target, UnsupportedError, stage
from parityfuzz.targets.conditions import threads_of, with_conditions
from parityfuzz.targets.ggml.build import ggml_build
from parityfuzz.targets.graph_runs import observe_rounds

PRECISION = Precision(error_of_one=())

_REPRO = """\
import tempfile

from parityfuzz import lowering


def compile_model(model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        lowering.save(lowering.lower(model, inputs), f"{folder}/model.json")
        return lowering.load(f"{folder}/model.json", threads=THREADS)
"""


class Ggml(Target[Graph]):
    traits = Traits(PRECISION, pack=32, stretch=256, instrument=("parityfuzz.lowering",))
    traits = with_conditions(traits, threads=0.05, layout=0.05)
    shows_inputs = True
    runner: Literal["interpreter", "cpp"] = "interpreter"

    def __init__(self) -> None:
        # torch.export would import these again in every fresh worker, for seconds.
        for module in ("torch._dynamo", "torch.export._trace"):
            importlib.import_module(module)

    def run(self, case: Graph) -> tuple[Round, ...]:
        with refusals(), tempfile.TemporaryDirectory() as folder:
            program = lower_by_export(case)
            stage("load")
            lowering.save(program, Path(folder, "model.json"))
            return observe(
                case, lowering.load(Path(folder, "model.json"), threads=threads_of(case))
            )

    def compile_module(self, case: Graph, model: Any, inputs: Any) -> lowering.Model:
        with tempfile.TemporaryDirectory() as folder:
            stage("lower")
            lowering.save(lowering.lower(model, inputs), Path(folder, "model.json"))
            stage("load")
            return lowering.load(
                Path(folder, "model.json"), runner=self.runner, threads=threads_of(case)
            )

    def telling_refusals(self, graph: Graph) -> AbstractContextManager[None]:
        return refusals()

    def run_packed(self, cases: Sequence[Graph]) -> list[Any]:
        with tempfile.TemporaryDirectory() as folder:
            files = (Path(folder, f"{index}.gguf") for index in itertools.count())
            return each_or_refusal(
                cases,
                lambda case: observe(
                    case, interpret(lower_directly(case), next(files), threads_of(case))
                ),
            )

    def repro(self, case: Graph) -> str:
        return _REPRO.replace("THREADS", str(threads_of(case)))

    def environment(self) -> dict[str, str]:
        return ggml_build()


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except lowering.UnsupportedOpError as error:
        op = error.op.partition(".")[0]
        raise UnsupportedError(str(error), () if op in ("input", "output") else (op,)) from error


def each_or_refusal(items: Sequence[Any], function: Callable[[Any], Any]) -> list[Any]:
    """`function` of each item, or its UnsupportedError."""
    results = []
    for item in items:
        try:
            with refusals():
                results.append(function(item))
        except UnsupportedError as error:
            results.append(error)
    return results


def observe(case: Graph, model: lowering.Model) -> tuple[Round, ...]:
    with model:
        return observe_rounds(case, model, shows_inputs=True)


def interpret(program: lowering.Program, weights: Path, threads: int = 1) -> lowering.Model:
    stage("load")
    if program.weights:
        write_gguf(program.weights, weights)
    return Interpreter(program, weights, threads)


def lower_by_export(case: Graph) -> lowering.Program:
    """As a user would, through the public API."""
    stage("export")
    inputs = aten.input_tensors(case)
    try:
        exported = torch.export.export(to_module(case), inputs)
    except Exception as error:
        raise UnsupportedError(f"torch.export refuses it: {type(error).__name__}") from error
    stage("lower")
    return lowering.lower(exported, aten.input_tensors(case))


def lower_directly(case: Graph) -> lowering.Program:
    """Without torch.export, which would take nearly all of the time."""
    stage("lower")
    leaves = [leaf.id for leaf in (*case.inputs, *case.consts)]
    weights = [(const_name(c), aten.laid_out(c.value.torch(), c.layout)) for c in case.consts]
    body = _block(leaves, case.nodes, case.outputs)
    return translate(source.Source(body, aten.input_tensors(case), tuple(weights)))


def _block(
    parameters: Sequence[str], nodes: Sequence[Node], outputs: Sequence[str]
) -> source.Block:
    if loop := next((node for node in nodes if node.branches and node.op != source.COND), None):
        raise lowering.UnsupportedOpError(loop.op, "ggml has no loops")
    ops = [
        source.Op(
            node.op,
            {name: _argument(argument) for name, argument in node.args.items()},
            node.results,
            tuple(_block(arm.parameters, arm.nodes, arm.outputs) for arm in node.branches),
        )
        for node in nodes
    ]
    return source.Block(tuple(parameters), tuple(ops), tuple(outputs))


def _argument(argument: Argument) -> Any:
    if isinstance(argument, Ref):
        return source.Use(argument.id)
    if isinstance(argument, tuple):
        return [_argument(item) for item in argument]
    return aten.torch_constant(argument.name) if isinstance(argument, TorchConstant) else argument
