"""Our lowering, emitted as C++ and built with the system's compiler."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parityfuzz import lowering
from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.lowering.runners import native
from parityfuzz.targets.base import UnavailableError, UnsupportedError, stage
from parityfuzz.targets.conditions import threads_of
from parityfuzz.targets.ggml.target import (
    Ggml,
    each_or_refusal,
    interpret,
    lower_by_export,
    lower_directly,
    observe,
    refusals,
)

_REPRO = """\
import tempfile

import numpy as np

from parityfuzz import lowering


def compile_model(model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        lowering.save(lowering.lower(model, inputs), f"{folder}/model.json")
        built = lowering.load(f"{folder}/model.json", runner="cpp", threads=THREADS)
        interpreted = lowering.load(f"{folder}/model.json", threads=THREADS)

    def run(*inputs):
        expected = interpreted(*(tensor.clone() for tensor in inputs))
        outputs = built(*inputs)
        np.testing.assert_equal(outputs, expected, "the C++ and the interpreter disagree")
        return outputs

    return run
"""


class RunnersDisagreeError(Exception):
    """Both make the same calls on the same library, so they must agree to the last bit."""


class GgmlCpp(Ggml):
    traits = replace(Ggml.traits, pack=64, stretch=64)
    runner = "cpp"

    def __init__(self) -> None:
        super().__init__()
        try:
            native.find_compiler()
        except lowering.NoCompilerError as error:
            raise UnavailableError(str(error)) from error

    def run(self, case: Graph) -> tuple[Round, ...]:
        with refusals(), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            lowering.save(lower_by_export(case), path)
            stage("build")
            load = functools.partial(lowering.load, path, threads=threads_of(case))
            return _observe_both(case, load(runner="cpp"), load())

    def run_packed(self, cases: Sequence[Graph]) -> list[Any]:
        results = each_or_refusal(cases, lower_directly)
        lowered = [i for i, result in enumerate(results) if isinstance(result, lowering.Program)]
        if not lowered:
            return results
        with tempfile.TemporaryDirectory() as folder:
            stage("build")
            threads = threads_of(cases[0])
            executable = native.build([results[i] for i in lowered], Path(folder))

            def run(index: int) -> tuple[Round, ...]:
                program, weights = results[lowered[index]], Path(folder, f"{index}.gguf")
                interpreted = interpret(program, weights, threads)
                built = native.Native(program, executable, index, weights, threads)
                return _observe_both(cases[lowered[index]], built, interpreted)

            observed = dict(zip(lowered, each_or_refusal(range(len(lowered)), run), strict=True))
        return [observed.get(i, result) for i, result in enumerate(results)]

    def repro(self, case: Graph) -> str:
        return _REPRO.replace("THREADS", str(threads_of(case)))


def _observe_both(case: Graph, *models: lowering.Model) -> tuple[Round, ...]:
    built, interpreted = each_or_refusal(models, lambda model: observe(case, model))
    stage("compare")
    if _canonical(built) != _canonical(interpreted):
        raise RunnersDisagreeError("the C++ and the interpreter disagree")
    if isinstance(built, UnsupportedError):
        raise built
    return tuple(built)


def _canonical(observed: tuple[Round, ...] | UnsupportedError) -> Any:
    if isinstance(observed, UnsupportedError):
        return str(observed)
    return [list(map(_bits, (*r.outputs, *(r.inputs_after or ())))) for r in observed]


def _bits(array: Array) -> bytes:
    """All NaNs are alike: C++ source has one spelling for them."""
    values = array.numpy().astype(np.float32)
    return np.where(np.isnan(values), np.float32("nan"), values).tobytes()
