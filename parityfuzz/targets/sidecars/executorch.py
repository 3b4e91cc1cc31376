"""A .pte program and its .ptd file, on the portable kernels and under XNNPACK."""

import contextlib
from pathlib import Path
from typing import Any

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.passes.external_constants_pass import delegate_external_constants_pass_unlifted
from executorch.extension.pybindings import portable_lib
from torch import nn

from parityfuzz.targets.compiling.export_shortcuts import ONE_SCAN
from parityfuzz.targets.compiling.shortcuts import Shortcuts, taking
from parityfuzz.targets.sidecars.base import Run, SidecarTarget


def _export_portable(model: nn.Module, x: torch.Tensor, folder: Path) -> None:
    edge = exir.to_edge(torch.export.export(model, (x,)))
    program = edge.to_executorch(exir.ExecutorchBackendConfig(external_constants=lambda _: "model"))
    program.save(str(folder / "model.pte"))
    program.write_tensor_data_to_file(str(folder))


def _export_delegated(model: nn.Module, x: torch.Tensor, folder: Path) -> None:
    module = torch.export.export(model, (x,)).module()
    delegate_external_constants_pass_unlifted(module, lambda _: "model")
    exported = torch.export.export(module, (x,), strict=True)  # non-strict loses the tags
    edge = exir.to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    program = edge.to_executorch(exir.ExecutorchBackendConfig(external_constants=lambda _: "model"))
    program.save(str(folder / "model.pte"))
    program.write_tensor_data_to_file(str(folder))


def _load(model: nn.Module, folder: Path, passed: bool) -> Run:
    weights = str(folder / "model.ptd") if passed else None
    module = portable_lib._load_for_executorch(str(folder / "model.pte"), weights)
    try:
        module.plan_execute("forward")  # loading is lazy: this loads, then stops for lack of inputs
    except RuntimeError as error:
        if "'load'" in str(error):
            raise
    return lambda x: module.forward([x])[0]


class Portable(SidecarTarget):
    export, load = staticmethod(_export_portable), staticmethod(_load)
    weights_files = "*.ptd"
    preamble = (
        "from executorch import exir\nfrom executorch.extension.pybindings import portable_lib"
    )

    def __init__(self) -> None:
        portable_lib._unsafe_reset_threadpool(1)  # a pool of threads would not survive the fork
        super().__init__()

    def exporting(self) -> contextlib.AbstractContextManager[Any]:
        return taking(Shortcuts([ONE_SCAN]).usable)


class Xnnpack(Portable):
    export = staticmethod(_export_delegated)
    key_pattern = rf"[0-9a-f]{{64}}|{Portable.key_pattern}"  # it names a weight by its hash
    preamble = f"""{Portable.preamble}
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.passes.external_constants_pass import delegate_external_constants_pass_unlifted
"""
