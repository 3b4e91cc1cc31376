"""Running a file that the user has exported: .onnx, .pte, .mlpackage, or a lowered ggml program."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from parityfuzz.cases.array import dtype_name
from parityfuzz.cases.base import Errand, Option, replace
from parityfuzz.cases.graph import Graph
from parityfuzz.checks.flatbuffer import SCALAR_TYPES
from parityfuzz.checks.shipped.messages import Behaviour, Calls, Port, Ports
from parityfuzz.checks.shipped.ports import fitted, onnx_ports
from parityfuzz.checks.shipped.tensors import as_array, unpacked
from parityfuzz.ops import aten
from parityfuzz.targets.base import UnsupportedError, stage
from parityfuzz.targets.compiling.refusals import first_line
from parityfuzz.targets.conditions import threads_of


class ArtifactPorts(Errand, frozen=True, kw_only=True):
    """Loads a file that the user has exported, and tells what it takes and returns."""

    path: str

    def run(self, target: Any) -> Ports:
        return _open(target, self).ports


class ArtifactRun(Errand, frozen=True, kw_only=True):
    """The outputs come in the file's order."""

    path: str
    names: tuple[str, ...]  # of the tensors of a call
    calls: Calls
    fed: tuple[int, ...]  # for each of the file's inputs, its tensor
    reuse: bool = False  # go on with the file that this worker has loaded, if it has

    def run(self, target: Any) -> Any:
        return _run_artifact(target, self)


class Opened(NamedTuple):
    ports: Ports
    run: Callable[..., Any]


_latest: dict[str, Opened] = {}


def _open(target: Any, case: ArtifactPorts | ArtifactRun) -> Opened:
    path = case.path
    suffix, threads = Path(path).suffix.lower(), threads_of(case)
    stage("load")
    _latest.clear()
    if suffix == ".onnx" and hasattr(target, "load_onnx"):
        return _latest.setdefault(path, _through_target(target, path, case.options))
    with _loading():
        if suffix == ".onnx":
            from parityfuzz.checks.shipped.onnx_file import OnnxFile

            file = OnnxFile(path, threads)
            opened = Opened(file.ports, file.run)
        elif suffix == ".json":
            opened = _ggml(path, getattr(target, "runner", "interpreter"), threads)
        else:
            opened = _pte(path, threads) if suffix == ".pte" else _mlpackage(path)
    return _latest.setdefault(path, opened)


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UnsupportedError(f"it does not load: {first_line(error)}") from error


def _run_artifact(target: Any, case: ArtifactRun) -> Behaviour:
    opened = _latest.get(case.path) if case.reuse else None
    opened = opened or _open(target, case)
    calls = []
    for call in case.calls:
        tensors, pairs = unpacked(call), zip(opened.ports.inputs, case.fed, strict=True)
        fed = [fitted(port, case.names[position], tensors[position]) for port, position in pairs]
        stage("run")
        calls.append({f"output {n}": x for n, x in enumerate(aten.arrays(opened.run(*fed)))})
    return Behaviour(tuple(calls))


def _through_target(target: Any, path: str, options: dict[str, Option]) -> Opened:
    import onnx

    with _loading():
        proto = onnx.load(path)
    ports, nothing = onnx_ports(proto), Graph((), (), (), options=options)
    with target.telling_refusals(nothing):
        loaded = target.load_onnx(nothing, proto)

    def run(*tensors: torch.Tensor) -> Any:
        pairs = zip(ports.inputs, tensors, strict=True)
        with target.telling_refusals(nothing):
            return list(loaded({port.name: as_array(x) for port, x in pairs}))

    return Opened(ports, run)


def _unnamed(inputs: Sequence[Port], outputs: int) -> Ports:
    return Ports(tuple(inputs), (Port("", "", None),) * outputs)


def _pte(path: str, threads: int) -> Opened:
    from executorch.extension.pybindings import portable_lib

    portable_lib._unsafe_reset_threadpool(threads)
    weights = Path(path).with_suffix(".ptd")
    module = portable_lib._load_for_executorch(path, str(weights) if weights.exists() else None)
    meta = module.method_meta("forward")
    tensors = [meta.input_tensor_meta(number) for number in range(meta.num_inputs())]
    inputs = [
        Port("", SCALAR_TYPES.get(tensor.dtype(), ""), tuple(tensor.sizes()), is_bound=True)
        for tensor in tensors
    ]

    def run(*given: torch.Tensor) -> Any:
        dense = (x.is_contiguous(memory_format=torch.channels_last) for x in given)
        tensors = [x if keep else x.contiguous() for x, keep in zip(given, dense, strict=True)]
        try:
            return module.forward(tensors)
        except RuntimeError as error:
            # The metadata does not say whether a size is fixed, or only a bound.
            for number, (port, x) in enumerate(zip(inputs, tensors, strict=True)):
                if "set_inputs" in str(error) or "set inputs" in str(error).lower():
                    fitted(replace(port, is_bound=False), f"input {number}", x)
            raise

    return Opened(_unnamed(inputs, meta.num_outputs()), run)


def main_function(path: str) -> tuple[Any, Any]:
    """Of a .mlpackage, after its specification."""
    import coremltools as ct
    from coremltools.converters.mil.frontend.milproto.load import load

    spec = ct.utils.load_spec(path)
    weights = Path(path, "Data", "com.apple.CoreML", "weights")
    program = load(spec, spec.specificationVersion, str(weights))
    return spec, program.functions[spec.description.defaultFunctionName or "main"]


def _mlpackage(path: str) -> Opened:
    from coremltools.converters.mil import mil

    from parityfuzz.targets.coreml.mil.program import evaluate

    spec, main = main_function(path)
    size_ranges = {
        x.name: x.type.multiArrayType.shapeRange.sizeRanges for x in spec.description.input
    }

    def port(name: str, var: Any) -> Port:
        sizes = tuple(str(n) if mil.types.symbolic.is_symbolic(n) else int(n) for n in var.shape)
        ranges = tuple((one.lowerBound, one.upperBound) for one in size_ranges.get(name, ()))
        # Its dtypes are narrowed on purpose.
        return Port(name, "", sizes, takes_scalar=True, ranges=ranges)

    def run(*tensors: torch.Tensor) -> Any:
        try:
            return evaluate(main, *tensors)
        except NotImplementedError as error:
            raise UnsupportedError(str(error)) from error

    inputs = tuple(port(name, var) for name, var in main.inputs.items())
    outputs = tuple(Port(var.name, "", None) for var in main.outputs)
    return Opened(Ports(inputs, outputs), run)


def _ggml(path: str, runner: Any, threads: int) -> Opened:
    from parityfuzz import lowering
    from parityfuzz.lowering.files import read_program

    program = read_program(Path(path))
    inputs = [Port("", dtype_name(port.dtype), port.shape) for port in program.inputs]
    return Opened(
        _unnamed(inputs, len(program.outputs)), lowering.load(path, runner=runner, threads=threads)
    )
