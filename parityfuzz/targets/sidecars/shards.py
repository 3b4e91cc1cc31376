"""A sharded safetensors checkpoint, through transformers."""

import copy
import os
from pathlib import Path
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"  # a folder that lacks a file must not become a download

import torch
import transformers
from torch import nn

from parityfuzz.cases.sidecar import SidecarCase, SidecarObservation
from parityfuzz.emit.quoting import quoted
from parityfuzz.targets.base import UnsupportedError
from parityfuzz.targets.sidecars.base import Run, SidecarTarget


class Checkpoint(transformers.PreTrainedModel):  # type: ignore[misc]
    config_class = transformers.PretrainedConfig

    def __init__(self, config: Any, layers: nn.Module) -> None:
        super().__init__(config)
        self.layers = layers
        if next(layers.parameters()).is_meta:  # it would overwrite real weights
            self.post_init()


def _export(model: nn.Module, x: torch.Tensor, folder: Path) -> None:
    checkpoint = Checkpoint(transformers.PretrainedConfig(), model)
    checkpoint.save_pretrained(folder, max_shard_size=1)  # a shard for each weight


def _load(model: nn.Module, folder: Path, passed: bool) -> Run:
    loaded = Checkpoint.from_pretrained(folder, copy.deepcopy(model).to("meta"))
    return lambda x: loaded.layers(x).detach()


class Shards(SidecarTarget):
    export, load = staticmethod(_export), staticmethod(_load)
    weights_files = "*.safetensors"
    takes_weights_path = False
    preamble = f"import copy\nimport transformers\n\n{quoted(Checkpoint)}"

    def __init__(self) -> None:
        transformers.logging.disable_progress_bar()
        super().__init__()

    def run(self, case: SidecarCase) -> SidecarObservation:
        if not case.model.layers:
            raise UnsupportedError("a checkpoint is its weights, so it cannot have none")
        return super().run(case)
