"""Our lowered program and its GGUF file."""

from pathlib import Path

import torch
from torch import nn

from parityfuzz import lowering
from parityfuzz.targets.sidecars.base import Run, SidecarTarget


def _export(model: nn.Module, x: torch.Tensor, folder: Path) -> None:
    lowering.save(lowering.lower(model, (x,)), folder / "model.json")


def _load(model: nn.Module, folder: Path, passed: bool) -> Run:
    loaded = lowering.load(folder / "model.json")
    return lambda x: loaded(x)[0]


class Ggml(SidecarTarget):
    export, load = staticmethod(_export), staticmethod(_load)
    weights_files = "*.gguf"
    takes_weights_path = False
    preamble = "from parityfuzz import lowering"
