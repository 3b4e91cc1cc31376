"""coremltools' compression of a converted model: it quantizes, palettizes and prunes weights."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any
from unittest import mock

import coremltools as ct
import coremltools.optimize.coreml as cto
import torch
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.optimize.coreml._quantization_passes import AbstractCompressionPass

from parityfuzz.cases.base import replace
from parityfuzz.cases.contents import Contents, Held
from parityfuzz.cases.graph import Graph
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.targets.after_export.rounding import FEW_LAYERS, LOSSY_CHECK, reading_the_file
from parityfuzz.targets.base import UnavailableError, stage
from parityfuzz.targets.compiling.compiler import Compiled, Tensors
from parityfuzz.targets.compiling.packing import Observation, ObservedOrRefused
from parityfuzz.targets.contents import mil_program
from parityfuzz.targets.coreml.conversion import capture
from parityfuzz.targets.coreml.mil.program import evaluate, op_types
from parityfuzz.targets.coreml.target import CoreML
from parityfuzz.targets.graph_runs import RIGHT_BEFORE, UNOPTIMIZED, observe_rounds
from parityfuzz.targets.passes import Optimizer, fired

Compression = tuple[str, str, dict[str, Any]]  # a function, the class of its config, its arguments

_PRUNINGS: dict[object, dict[str, Any]] = {
    "magnitude": {"target_sparsity": 0.25},
    "blocks": {"target_sparsity": 0.25, "block_size": 2},
    "n of m": {"n_m_ratio": (1, 4)},
}
_NEW_IN_IOS18 = {
    *(("granularity", one) for one in ("per_block", "per_grouped_channel")),
    *(("dtype", one) for one in ("int4", "uint4")),
    ("nbits", 3),
    ("enable_per_channel_scale", True),
}


def compressed(
    model: torch.nn.Module,
    inputs: Tensors,
    precision: str,
    deployment: str,
    compressions: list[Compression],
) -> Compiled:
    program, _, _ = capture(model, inputs, "export", False)
    stage("convert")
    package = ct.convert(
        program,
        compute_precision=ct.precision(precision),
        minimum_deployment_target=ct.target[deployment],
        skip_model_load=True,
    )
    stage("compress")
    for earlier, (function, kind, settings) in enumerate(compressions):
        config = cto.OptimizationConfig(getattr(cto, kind)(weight_threshold=0, **settings))
        package = getattr(cto, function)(package, config, joint_compression=bool(earlier))
    stage("reload")
    spec = package.get_spec()
    main = load(spec, spec.specificationVersion, package.weights_dir).functions["main"]
    return functools.partial(evaluate, main)


class CoreMLCompress(CoreML):
    traits = replace(
        CoreML.traits,
        options={
            "method": ("quantize", "palettize", "prune"),
            "then": ("nothing", "quantize", "palettize", "prune"),
            "precision": ("float32", "float16"),
            "deployment": ("iOS18", "iOS16"),
            "grouping": ("usual", "tensor", "blocks"),
            "group_size": (4, 1, 2, 3, 8),
            "dtype": ("int8", "uint8", "int4", "uint4"),
            "symmetric": (True, False),
            "palette": ("uniform", "kmeans", "unique"),
            "nbits": (8, 6, 4, 3, 2),
            "per_channel_scale": (False, True),
            "pruning": ("threshold", *_PRUNINGS),
            "dim": (0, 1),
        },
        option_share={"method": 0.7, "then": 0.12, "precision": 0.3, "deployment": 0.3}
        | {"grouping": 0.6, "group_size": 0.7, "pruning": 0.7},
        pack=1,
        candidates=1,
        scouts=0.0,
        weights=FEW_LAYERS
        | {"weighted layer": 1200.0, "=usual_ops": 2.0, "=max_ops": 6.0, "=max_rank": 5.0},
        features=(),
        feature_options={},
        instrument=("coremltools.optimize",),
        controls=(RIGHT_BEFORE,),
    )

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return compressed

    def preamble(self, case: Graph) -> list[str]:
        return [*super().preamble(case), "import coremltools.optimize.coreml as cto"]

    def option(self, case: Graph, name: str) -> Any:
        if name == "compressions":
            return [] if UNOPTIMIZED in case.options else self._compressions(case)
        fixed = {"frontend": "export", "core_aten": False}
        if name == "deployment" and self._needs_ios18(case):
            return "iOS18"
        return fixed[name] if name in fixed else super().option(case, name)

    def _compressions(self, case: Graph) -> list[Compression]:
        methods = dict.fromkeys(self.option(case, name) for name in ("method", "then"))
        ways = {"quantize": self._quantize, "palettize": self._palettize, "prune": self._prune}
        return [ways[one](case) for one in methods if one in ways]

    def _needs_ios18(self, case: Graph) -> bool:
        (_, _, settings), *further = self._compressions(case)
        return bool(further or _NEW_IN_IOS18.intersection(settings.items()))

    def _quantize(self, case: Graph) -> Compression:
        option = functools.partial(self.option, case)
        mode = "linear_symmetric" if option("symmetric") else "linear"
        settings = {"mode": mode, "dtype": option("dtype")}
        if option("grouping") == "tensor" or option("method") == "palettize":  # a table has no axes
            settings["granularity"] = "per_tensor"
        elif option("grouping") == "blocks":
            settings |= {"granularity": "per_block", "block_size": option("group_size")}
        return "linear_quantize_weights", "OpLinearQuantizerConfig", settings

    def _palettize(self, case: Graph) -> Compression:
        option = functools.partial(self.option, case)
        settings = {"mode": option("palette")}
        if option("palette") != "unique":
            settings["nbits"] = option("nbits")
        if option("grouping") == "blocks":
            settings |= {"granularity": "per_grouped_channel", "group_size": option("group_size")}
        if option("per_channel_scale"):
            settings["enable_per_channel_scale"] = True
        return "palettize_weights", "OpPalettizerConfig", settings

    def _prune(self, case: Graph) -> Compression:
        if (pruning := self.option(case, "pruning")) == "threshold":
            return "prune_weights", "OpThresholdPrunerConfig", {"minimum_sparsity_percentile": 0.0}
        axis = {"dim": self.option(case, "dim")} if pruning != "magnitude" else {}
        return "prune_weights", "OpMagnitudePrunerConfig", _PRUNINGS[pruning] | axis

    def run(self, case: Graph) -> Observation:
        """Each failure is run again as a control, which tests no tool and may take shortcuts."""
        return self.run_quickly(case) if UNOPTIMIZED in case.options else self._observe(case)

    def run_quickly(self, graph: Graph) -> Observation:
        return self.quickly(lambda: self._observe(graph))

    def _observe(self, case: Graph) -> Observation:
        self.screen(case)
        with self.telling_refusals(case):
            compiled: Any = self._compiled(case, to_module(case), aten.input_tensors(case), None)
            rounds, (main,) = observe_rounds(case, compiled), compiled.args
        if not any(op.startswith("constexpr_") for op in op_types(main)):
            return tuple(replace(one, is_unchanged=True) for one in rounds)
        with reading_the_file():
            contents = mil_program.contents(main)
            if all(map(_is_lossless, self._compressions(case))):
                contents = _without_steps(contents)
            inputs = (aten.input_tensors(case, index) for index in case.rounds)
            return tuple(
                replace(one, contents=contents, inside=mil_program.inside(main, *given))
                for one, given in zip(rounds, inputs, strict=True)
            )

    def run_packed(self, cases: Sequence[Graph]) -> list[ObservedOrRefused]:
        """One by one, since each needs a file of its own."""
        return [self.run_quickly(case) for case in cases]

    def compile_module(
        self, case: Graph, model: Any, inputs: Tensors, dynamic_shapes: Any = None
    ) -> Compiled:
        raise UnavailableError(LOSSY_CHECK)

    def optimizers(self) -> list[Optimizer]:
        passes = "prune_weights", "palettize_weights", "linear_quantize_weights"
        return [Optimizer("coremltools", passes, _watching)]


def _is_lossless(compression: Compression) -> bool:
    """A table of all the values that a weight has, with no scale, or the pruning of its zeros."""
    _, kind, settings = compression
    is_whole_table = settings.get("mode") == "unique" and "enable_per_channel_scale" not in settings
    return is_whole_table or kind == "OpThresholdPrunerConfig"


@contextlib.contextmanager
def _watching(off: Collection[str]) -> Iterator[None]:
    apply = AbstractCompressionPass.apply

    def watched(compression: Any, program: Any) -> None:
        if (name := type(compression).__name__) not in off:
            before = list(program.functions["main"].operations)
            apply(compression, program)
            if list(program.functions["main"].operations) != before:
                fired(name)

    with mock.patch.object(AbstractCompressionPass, "apply", watched):
        yield


def _without_steps(contents: Contents) -> Contents:
    weights = (replace(one, held=Held(one.held.values)) for one in contents.weights)
    return replace(contents, weights=tuple(weights))
