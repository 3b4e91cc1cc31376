"""What the targets that compile a `torch.nn.Module` share."""

import contextlib
import inspect
import re
import traceback
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import Option
from parityfuzz.cases.graph import Graph, Leaf, Node, Ref, all_nodes
from parityfuzz.emit.quoting import quoted
from parityfuzz.emit.torch_module import forward_lines, to_module
from parityfuzz.ops import aten
from parityfuzz.targets.base import UnavailableError, UnsupportedError
from parityfuzz.targets.compiling.export_shortcuts import quick_decompositions
from parityfuzz.targets.compiling.packing import Observation, PackingTarget
from parityfuzz.targets.compiling.quick_trace import TooHardError, quick_tracing
from parityfuzz.targets.graph_runs import observe_rounds

Tensors = tuple[torch.Tensor, ...]
Compiled = Callable[..., Sequence[Any]]

_ONES = Array.of(torch.ones(2, 2))
_WARM_UP = Graph(
    (Leaf("x0", _ONES), Leaf("w0", _ONES, "parameter")),
    (
        Node("linear.default", {"input": Ref("x0"), "weight": Ref("w0")}, ("v0",)),
        Node("add.Tensor", {"self": Ref("v0"), "other": Ref("x0")}, ("v1",)),
        Node("softmax.int", {"self": Ref("v1"), "dim": 0}, ("v2",)),
    ),
    ("v2",),
)


class Compiler(PackingTarget):
    """`run` calls the recipe, and repro.py quotes it, so the two cannot drift.

    A recipe is `function(model, inputs, ...)`, which returns a callable on input tensors. Its
    further parameters are options. It uses nothing but its preamble, and `stage`.
    """

    shows_inputs = False

    def __init__(self) -> None:
        super().__init__()
        torch.set_num_threads(1)  # a process that has used two threads cannot fork
        warnings.simplefilter("ignore")
        try:
            with self.shortcuts():
                self.run(_WARM_UP)  # seconds of lazy imports, which no fork then repeats
        except UnavailableError:
            raise
        except Exception as error:
            raise UnavailableError(
                f"it cannot compile even a linear layer ({type(error).__name__}: {error}): "
                "reinstall its packages at the versions that parityfuzz pins"
            ) from error
        self._traces_quickly = True
        try:
            self.run_quickly(_WARM_UP)
        except Exception:  # another release may ask more of an exported program
            self._traces_quickly = False

    @abstractmethod
    def recipe(self, case: Graph) -> Callable[..., Compiled]: ...

    @abstractmethod
    def preamble(self, case: Graph) -> list[str]:
        """The lines before the recipe in repro.py."""

    def refusal(self, error: BaseException) -> str:
        """The reason, where `error` is the target's way to say "not supported"."""
        return ""

    def shortcuts(self) -> contextlib.AbstractContextManager[object]:
        return quick_decompositions()

    def run(self, case: Graph) -> Observation:
        model, inputs = to_module(case), aten.input_tensors(case)
        # torch.export keeps no line numbers for a nameless source, and refusals cite them.
        forward = type(model).forward
        forward.__code__ = forward.__code__.replace(co_filename="drawn.py")
        with self.telling_refusals(case):
            compiled = self.recipe(case)(model, inputs, **self.arguments(case))
            return observe_rounds(case, compiled, shows_inputs=self.shows_inputs)

    def run_quickly(self, graph: Graph) -> Observation:
        with self.shortcuts():
            if self._traces_quickly:
                with contextlib.suppress(TooHardError), quick_tracing():
                    return self.run(graph)
            return self.run(graph)

    def environment(self) -> dict[str, str]:
        return {} if self._traces_quickly else {"quick tracing": "off"}

    def repro(self, case: Graph) -> str:
        source = quoted(self.recipe(case), "compile_model", list(self.arguments(case).values()))
        return "\n".join([*self.preamble(case), "", "", source])

    @contextlib.contextmanager
    def telling_refusals(self, graph: Graph) -> Iterator[None]:
        try:
            yield
        except (UnsupportedError, UnavailableError):
            raise
        except Exception as error:
            for cause in causes(error):
                if reason := self.refusal(cause) or _rejected_by_torch(cause):
                    text = "\n".join(map(str, causes(error)))
                    raise UnsupportedError(reason, named_ops(graph, text)) from error
            raise

    def arguments(self, case: Graph) -> dict[str, Option]:
        names = list(inspect.signature(self.recipe(case)).parameters)[2:]
        return {name: self.option(case, name) for name in names}


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]


def named_ops(graph: Graph, message: str) -> list[str]:
    """The ops of `graph` that `message` points at, by their line in `forward` or their name."""
    lines = dict(enumerate(forward_lines(graph), 1))
    cited = [lines.get(int(n), "") for n in re.findall(r'\bdrawn\.py(?::|", line )(\d+)', message)]
    text = "\n".join(cited) or message
    # An FX node is named after its op, and an ONNX node after its FX node.
    names = set(re.findall(r"(?:\baten(?:\.|::)|%(?=\w+ :)|'node_)(\w+?)(?:_\d+)*\b", text))
    names |= {name.removesuffix("_copy") for name in names} | {f"{name}_" for name in names}
    return sorted(names & {node.name for node in all_nodes(graph.nodes)})


def _rejected_by_torch(error: BaseException) -> str:
    """What torch cannot export or decompose never reaches the target."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        place = frame.f_globals.get("__name__"), frame.f_code.co_name
        if place in (
            ("torch.export", "export"),
            ("torch.export.exported_program", "run_decompositions"),
        ):
            return f"torch.export rejects the graph: {first_line(error)}"
    return ""
