"""What the targets that compile a `torch.nn.Module` share."""

import contextlib
import inspect
import warnings
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from parityfuzz.cases.array import Array, dtype_name
from parityfuzz.cases.base import Option
from parityfuzz.cases.graph import Graph, Leaf, Node, Ref
from parityfuzz.cases.plan import DYNAMIC
from parityfuzz.emit.quoting import quoted
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten, sizes
from parityfuzz.targets.base import UnavailableError, UnsupportedError
from parityfuzz.targets.compiling.export_shortcuts import EXPORT
from parityfuzz.targets.compiling.function_source import needs_of
from parityfuzz.targets.compiling.packing import Observation, PackingTarget
from parityfuzz.targets.compiling.refusals import Refusal, refusals_told
from parityfuzz.targets.compiling.shortcuts import (
    Shortcut,
    Shortcuts,
    TooHardError,
    noting_gists,
    taking,
)
from parityfuzz.targets.graph_runs import observe_decomposed, observe_rounds

T = TypeVar("T")
Tensors = tuple[torch.Tensor, ...]
Compiled = Callable[..., Sequence[Any]]

ONLY_FIXED_SHAPES = (
    "the model file defines dynamic_shapes(), and the target takes only fixed shapes here: "
    "remove the function, and each shape is compiled by itself"
)
_SHAPES = "dynamic_shapes"
_MATRIX = Array.of(torch.tensor([[0.1, 0.4], [0.9, 0.2]]))
_WARM_UP = Graph(
    (Leaf("x0", _MATRIX), Leaf("w0", _MATRIX, "parameter")),
    (
        Node("linear.default", {"input": Ref("x0"), "weight": Ref("w0")}, ("v0",)),
        Node("add.Tensor", {"self": Ref("v0"), "other": Ref("x0")}, ("v1",)),
        Node("softmax.int", {"self": Ref("v1"), "dim": 0}, ("v2",)),
    ),
    ("v2",),
)


class Compiler(PackingTarget):
    """`run` calls the compile function, and repro.py quotes it, so the two cannot drift.

    It is `function(model, inputs, ...)`, which returns a callable on input tensors. Its
    further parameters are options. It may use the imports, constants and top-level functions of
    its module, and `stage`. For the feature "dynamic", its last parameter is `dynamic_shapes=None`.
    """

    refusals: tuple[Refusal, ...] = ()
    refusal_words = ""  # short for one more: Refusal(words)
    refused_dtypes: tuple[str, ...] = ()  # those that cannot pass through its Python API
    shows_inputs = False  # it works on the caller's own inputs and module, as torch does
    shows_buffers = False  # it keeps its state in the module's buffers, whatever it does to inputs
    offered_shortcuts: tuple[Shortcut, ...] = EXPORT

    def __init__(self) -> None:
        super().__init__()
        torch.set_num_threads(1)  # a process that has used two threads cannot fork
        warnings.simplefilter("ignore")
        self._shortcuts = Shortcuts(self.offered_shortcuts)
        self._warm_up()

    def _warm_up(self) -> None:
        """Seconds of lazy imports, which no fork then repeats, and a trial of the shortcuts."""
        originals = [one for one in self._shortcuts.direct if not one.gist]
        try:
            with taking(originals), noting_gists(self._shortcuts.usable) as real:
                expected = self.run_warm_up()
        except Exception:
            expected, real = self._warm_up_without_shortcuts(), []

        def works(shortcuts: list[Shortcut]) -> bool:
            with contextlib.suppress(Exception, TooHardError), taking(shortcuts):
                with noting_gists(shortcuts) as gists:
                    seen = self.run_warm_up()[0].outputs[0].torch()
                # The first run has more: a package makes some programs of its own only once.
                is_alike = all(gist in real for gist in gists)
                return is_alike and torch.allclose(seen, expected[0].outputs[0].torch(), rtol=1e-3)
            return False

        self._shortcuts.keep_those_that_work(works)

    def run_warm_up(self) -> Observation:
        return self.run(_WARM_UP)

    def _warm_up_without_shortcuts(self) -> Observation:
        try:
            return self.run_warm_up()
        except UnavailableError:
            raise
        except Exception as error:
            raise UnavailableError(
                f"it cannot compile even a linear layer ({type(error).__name__}: {error}): "
                "check that its packages are made for one another"
            ) from error

    @abstractmethod
    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        """The compile function for this case."""

    def preamble(self, case: Graph) -> list[str]:
        """The lines before the compile function in repro.py."""
        return needs_of(self.recipe(case))

    def shortcuts(self) -> contextlib.AbstractContextManager[object]:
        """Those that leave the real torch.export in place."""
        return taking(self._shortcuts.direct)

    def _refuse_dtypes(self, graph: Graph) -> None:
        if self.refused_dtypes:
            tensors = aten.run_eagerly(graph)
            for name in (*(leaf.id for leaf in graph.inputs), *graph.outputs):
                if (dtype := dtype_name(tensors[name].dtype)) in self.refused_dtypes:
                    raise UnsupportedError(f"its Python API passes no {dtype} tensors")

    def run(self, case: Graph) -> Observation:
        self._refuse_dtypes(case)
        model, inputs = to_module(case), aten.input_tensors(case)
        # torch.export keeps no line numbers for a nameless source, and refusals cite them.
        forward = type(model).forward
        forward.__code__ = forward.__code__.replace(co_filename="drawn.py")
        with self.telling_refusals(case), taking(self._shortcuts.caches):
            compiled = self._compiled(case, model, inputs, sizes.dynamic_shapes(case))
            own = model if self.shows_inputs or self.shows_buffers else None
            return observe_rounds(case, compiled, shows_inputs=self.shows_inputs, model=own)

    def run_decomposed(self, case: Graph) -> Observation:
        return observe_decomposed(case)

    def compile_module(
        self, case: Graph, model: Any, inputs: Tensors, dynamic_shapes: Any = None
    ) -> Compiled:
        self.screen(case)
        if dynamic_shapes and DYNAMIC not in self.traits.features:
            raise UnavailableError(ONLY_FIXED_SHAPES)
        return self._compiled(case, model, inputs, dynamic_shapes)

    def _compiled(self, case: Graph, model: Any, inputs: Tensors, shapes: Any) -> Compiled:
        keywords = {_SHAPES: shapes} if shapes else {}
        return self.recipe(case)(model, inputs, **self.arguments(case), **keywords)

    def run_quickly(self, graph: Graph) -> Observation:
        return self.quickly(lambda: self.run(graph))

    def quickly(self, work: Callable[[], T]) -> T:
        """`work()` under the shortcuts. It is called again where the tracer gives up."""
        with contextlib.suppress(TooHardError), taking(self._shortcuts.usable):
            return work()
        with self.shortcuts():
            return work()

    def environment(self) -> dict[str, str]:
        return self._shortcuts.environment()

    def repro(self, case: Graph) -> str:
        function = self.recipe(case)
        no_shapes = [None] * (_SHAPES in inspect.signature(function).parameters)
        source = quoted(function, "compile_model", [*self.arguments(case).values(), *no_shapes])
        return "\n".join([*self.preamble(case), "", "", source])

    @contextlib.contextmanager
    def telling_refusals(self, graph: Graph) -> Iterator[None]:
        worded = [Refusal(self.refusal_words)] if self.refusal_words else []
        with refusals_told(graph, [*self.refusals, *worded]):
            yield

    def arguments(self, case: Graph) -> dict[str, Option]:
        names = list(inspect.signature(self.recipe(case)).parameters)[2:]
        return {name: self.option(case, name) for name in names if name != _SHAPES}


def without_plumbing(
    ops: Iterable[str], *, inert: Collection[str], glue: Collection[str]
) -> list[str]:
    """For `lowered_ops`. Glue, such as a cast or a reshape, counts where there is nothing else."""
    active = set(ops).difference(inert)
    return sorted(active.difference(glue) or active)
