"""ExecuTorch: its portable kernels, and its XNNPACK delegate."""

import contextlib
import gc
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.config import ALL_PARTITIONER_CONFIGS
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.extension.pybindings import portable_lib
from executorch.kernels import quantized  # noqa: F401  (registers the kernels of PT2E)
from executorch.runtime import Runtime

from parityfuzz.cases.base import Option
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC, DYNAMIC_QUANTIZED, DYNAMIC_STATE, QUANTIZED, STATE
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.ops import grids
from parityfuzz.targets.base import UnsupportedError, stage
from parityfuzz.targets.compiling.compiler import Compiled, Compiler, Tensors, without_plumbing
from parityfuzz.targets.compiling.export_shortcuts import EXPORT
from parityfuzz.targets.compiling.packing import Observation
from parityfuzz.targets.compiling.refusals import NOT_SUPPORTED, Refusal, first_line
from parityfuzz.targets.conditions import LOADING, THREADS, new_path, threads_of, with_conditions
from parityfuzz.targets.executorch.shortcuts import LAZY_SOURCE
from parityfuzz.targets.graph_runs import EVERY_DTYPE, SLOW_COMPILER, export_of, observe_rounds
from parityfuzz.targets.layouts import layout_at
from parityfuzz.targets.passes import Optimizer


def lowered(
    model: torch.nn.Module,
    inputs: Tensors,
    xnnpack: bool,
    per_op: bool,
    state: bool,
    threads: int,
    loading: str,
    dynamic_shapes: Any = None,
) -> Compiled:
    """The bindings take an input that is contiguous or channels-last, and no other."""

    def accepted(x: torch.Tensor) -> torch.Tensor:
        last = x.is_contiguous(memory_format=torch.channels_last)
        last = last and (not x.is_contiguous() or x.dim_order() == (0, 2, 3, 1))
        return x.clone(memory_format=torch.channels_last if last else torch.contiguous_format)

    stage("export")
    exported = torch.export.export(
        model, tuple(map(accepted, inputs)), dynamic_shapes=dynamic_shapes
    )
    stage("convert")
    partitioners = [XnnpackPartitioner(per_op_mode=per_op)] if xnnpack else []
    edge = exir.to_edge_transform_and_lower(exported, partitioner=partitioners)
    if state:  # or a buffer that is written starts with any values, as documented
        keep = InitializedMutableBufferPass(list(exported.graph_signature.inputs_to_buffers))
        program = edge.to_executorch(exir.ExecutorchBackendConfig(passes=[keep]))
    else:
        program = edge.to_executorch()
    stage("load")
    count = len(exported.graph_signature.user_outputs)
    if threads > 1:
        portable_lib._unsafe_reset_threadpool(threads)
    if loading == "file":
        program.save(path := new_path("model.pte"))
        del exported, edge, program
        gc.collect()
        loaded = Runtime.get().load_program(path)
    else:
        loaded = Runtime.get().load_program(program.buffer)  # its methods dangle once it is freed
    loaded.load_method("forward")
    stage("run")
    return lambda *xs: loaded.load_method("forward").execute([accepted(x) for x in xs])[-count:]


_COMPLAINT = re.compile(
    r"fail|error|missing|unhandled|invalid|attempted|expected|not ", re.IGNORECASE
)
_QUANTIZED_KERNELS = (
    "from executorch.extension.pybindings import portable_lib  # which the next one needs",
    "from executorch.kernels import quantized  # registers its kernels",
)
_INERT = ("getitem", "alias_copy", "detach_copy", "lift_fresh_copy", "_assert_tensor_metadata")
_GLUE = (
    *("_to_copy", "_to_dim_order_copy", "clone", "_clone_dim_order", "view_copy", "expand_copy"),
    *("squeeze_copy", "unsqueeze_copy", "full", "full_like", "scalar_tensor"),
)


def _with_conditions(traits: Traits) -> Traits:
    """Nearly all users load a file. Channels-last is the only other layout that it takes."""
    return with_conditions(traits, threads=0.2, loading=0.8, layout=0.05, layouts=("permuted",))


class Portable(Compiler):
    traits = Traits(
        Precision(error_of_one=()),
        weights=SLOW_COMPILER | EVERY_DTYPE,
        stretch=16,
        candidates=16,
        features=(DYNAMIC, STATE, QUANTIZED, DYNAMIC_STATE, DYNAMIC_QUANTIZED),
        instrument=("executorch.exir",),
    )
    traits = _with_conditions(traits)
    refusals = (
        NOT_SUPPORTED,
        Refusal("(?i)is not in Core ATen opset|Missing (operator|out variants)|Unhandled dtype"),
        Refusal("to be 3-D or 4-D"),
        # On purpose: pytorch/executorch pull request 18018.
        Refusal("Padding values must be non-negative"),
    )
    offered_shortcuts = (*EXPORT, LAZY_SOURCE)
    projects = ("executorch (to_edge)", "executorch (portable kernels)")

    def __init__(self) -> None:
        portable_lib._unsafe_reset_threadpool(1)  # idle threads spin, and do not survive a fork
        self._has_threads = False
        super().__init__()

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return lowered

    def arguments(self, case: Graph) -> dict[str, Option]:
        conditions = {name: self.option(case, name) for name in (THREADS, LOADING)}
        return {"xnnpack": False, "per_op": False, "state": STATE in case.features} | conditions

    def _compiled(self, case: Graph, model: Any, inputs: Tensors, shapes: Any) -> Compiled:
        if self._has_threads:  # the process has one pool
            portable_lib._unsafe_reset_threadpool(1)
        self._has_threads = threads_of(case) > 1
        return super()._compiled(case, model, inputs, shapes)

    def preamble(self, case: Graph) -> list[str]:
        return [*_QUANTIZED_KERNELS * grids.is_quantized(case), *super().preamble(case)]

    def run_as_exported(self, case: Graph) -> Observation:
        with self.telling_refusals(case):
            return observe_rounds(case, self._edge_program(case).module())

    def _edge_program(self, case: Graph) -> Any:
        def to_edge() -> exir.EdgeProgramManager:
            stage("convert")
            return exir.to_edge(export_of(case))

        return self.quickly(to_edge).exported_program()

    def lowered_ops(self, case: Graph) -> list[str]:
        """Edge ops before any partitioning, so that both targets name a kernel alike."""
        root = self._edge_program(case).graph_module
        graphs = [m.graph for m in root.modules() if isinstance(m, torch.fx.GraphModule)]
        calls = (n.target for graph in graphs for n in graph.nodes if n.op == "call_function")
        names = (call.__name__.split(".")[-2:][0] for call in calls)  # of "aten.add.Tensor"
        return without_plumbing(names, inert=_INERT, glue=_GLUE)

    @contextlib.contextmanager
    def telling_refusals(self, graph: Graph) -> Iterator[None]:
        try:
            with super().telling_refusals(graph), _log_in_errors():
                yield
        except RuntimeError as error:
            # Kernels state the layouts that they take. To fail on one of its own making is a bug.
            laid_out = layout_at(graph, 1) or any(leaf.layout.order for leaf in graph.leaves)
            if laid_out and re.search("dim[ _]order", str(error)):
                raise UnsupportedError(first_line(error)) from error
            raise


# Any other op runs as on `executorch`. The delegate treats images in a way of their own.
_DELEGATED = {"+images": 0.5} | {
    config.target_name.partition(".")[0].strip("_").removesuffix("_copy"): 8.0
    for config in ALL_PARTITIONER_CONFIGS
}


class Xnnpack(Portable):
    traits = Traits(
        Portable.traits.precision,
        options={"per_op": (False, True), "delegate": (True, False)},
        option_share={"delegate": 0.0},  # only to tell XNNPACK's bugs from the other kernels'
        weights=SLOW_COMPILER | EVERY_DTYPE | _DELEGATED,
        stretch=16,
        candidates=16,
        features=(DYNAMIC, STATE, QUANTIZED, DYNAMIC_STATE, DYNAMIC_QUANTIZED),
        instrument=("executorch.backends.xnnpack",),
    )
    traits = _with_conditions(traits)

    def arguments(self, case: Graph) -> dict[str, Option]:
        own = {"xnnpack": self.option(case, "delegate"), "per_op": self.option(case, "per_op")}
        return super().arguments(case) | own

    def optimizers(self) -> list[Optimizer]:
        from parityfuzz.targets.executorch.passes import delegate_passes, partitions

        return [partitions(), delegate_passes()]


@contextlib.contextmanager
def _log_in_errors() -> Iterator[None]:
    """The runtime raises a bare code, and writes the reason to descriptor 2: a worker's log."""
    start = os.fstat(2).st_size
    try:
        yield
    except RuntimeError as error:
        lines = []
        with contextlib.suppress(OSError):
            log = os.pread(2, 1 << 16, start).decode(errors="replace")
            lines = re.findall(r"(?m)^\[\w+\.(?:cpp|h):\d+\] .*", log)
        if not (lines := list(filter(_COMPLAINT.search, lines))):
            raise
        raise RuntimeError("\n".join([*lines, str(error)])) from None
