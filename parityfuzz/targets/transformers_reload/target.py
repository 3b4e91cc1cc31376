"""`save_pretrained` and then `from_pretrained`, from safetensors or through GGUF."""

import re
import sys
import tempfile
import zlib
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
import transformers
import transformers.models.llama.modeling_llama  # most of any model's imports

from parityfuzz.cases.architecture import ArchitectureCase, Decoded
from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.architecture_model import arguments_of, config_of, decode, weight_sum
from parityfuzz.emit.quoting import quoted_with_callees
from parityfuzz.targets.base import Target, UnsupportedError, stage
from parityfuzz.targets.llama_cpp import converter, steps
from parityfuzz.targets.llama_cpp.published import published_keys
from parityfuzz.targets.llama_cpp.steps import convert, save

_SCRIPT = """
def reloaded(model):{}
    with tempfile.TemporaryDirectory() as folder:
        return through_{}(model, Path(folder){})


def run(model, calls):
    return decode(reloaded(model), calls)
"""
_FINDING = '\n    assert find_llama_cpp(), "put a checkout of llama.cpp on PYTHONPATH"'


def load(folder: Path, **options: Any) -> Any:
    stage("load")
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", **options
    )


def through_safetensors(model: Any, folder: Path) -> Any:
    stage("save")
    model.save_pretrained(folder)
    return load(folder)


def through_shards(model: Any, folder: Path) -> Any:
    stage("save")
    model.save_pretrained(folder, max_shard_size="40KB")
    return load(folder)


def through_gguf(model: Any, folder: Path, published: dict[str, Any]) -> Any:
    save(model, folder / "saved", published)
    convert(folder / "saved", folder / "model.gguf")
    return load(folder, gguf_file="model.gguf", dtype=torch.float32)


def state_of(model: Any) -> dict[str, tuple[str, str]]:
    """Each weight and buffer's digest, and the first name that shares its values."""
    weights = model.named_parameters(remove_duplicate=False)
    state = {}
    first: dict[int, str] = {}
    for name, tensor in [*weights, *model.named_buffers(remove_duplicate=False)]:
        data = tensor.detach().contiguous().view(-1).view(torch.uint8).numpy()
        digest = f"{tensor.dtype}{list(tensor.shape)} with checksum {zlib.crc32(data):08x}"
        state[name] = digest, first.setdefault(id(tensor), name)
    return state


class TransformersReload(Target[ArchitectureCase]):
    projects = ("", "transformers")
    traits = Traits(options={"through": ("safetensors", "shards", "gguf")}, stretch=16)

    def __init__(self) -> None:
        transformers.logging.disable_progress_bar()
        self._folder = steps.find_llama_cpp()
        self._architectures = converter.architectures_by_type() if self._folder else {}
        self._readable = [x for x, name in self._architectures.items() if _reads(x, name)]
        weights = dict.fromkeys([*self._readable, "=closed"], 1.0) if self._readable else {}
        self.traits = replace(self.traits, option_weights={"through=gguf": weights})

    def run(self, case: ArchitectureCase) -> Decoded:
        if (way := self.option(case, "through")) == "gguf" and not self._folder:
            raise UnsupportedError(
                "GGUF needs a converter: `parityfuzz install transformers-reload`"
            )
        if way == "gguf" and case.model_type not in self._readable:
            raise UnsupportedError("this architecture does not come back from GGUF")
        model = converter.built(case)
        before, total = state_of(model), weight_sum(model)
        transformers.logging.warning_once.cache_clear()
        with (
            tempfile.TemporaryDirectory() as folder,
            converter.warnings_of("transformers", converter.LOGGER) as said,
        ):
            if way == "gguf":  # its loader may lay the same model out in another way
                logits = self._through_gguf(model, Path(folder), case, said)
                return Decoded(Array.of(logits), total, warnings=tuple(said))
            through = through_shards if way == "shards" else through_safetensors
            loaded = through(model, Path(folder))
            states = before, state_of(loaded)
            stage("run")
            try:
                logits = decode(loaded, case.calls())
            except Exception:
                with converter.errors_as_refusals("the model in memory", said):
                    decode(model, case.calls())
                raise
        return Decoded(Array.of(logits), total, warnings=tuple(said), states=states)

    def _through_gguf(
        self, model: Any, folder: Path, case: ArchitectureCase, said: list[str]
    ) -> torch.Tensor:
        with converter.errors_as_refusals("the way through GGUF", said):
            logits = decode(through_gguf(model, folder, published_keys(model.config)), case.calls())
        if any("MISSING" in warning for warning in said):
            raise UnsupportedError("transformers reports that weights are missing")
        return logits

    def lowered_ops(self, case: ArchitectureCase) -> Sequence[str]:
        is_gguf = self.option(case, "through") == "gguf"
        return [f"GGUF {self._architectures[case.model_type]}" if is_gguf else case.model_type]

    def environment(self) -> dict[str, str]:
        if not self._folder:
            return {}
        found = self._folder.parent / "PKG-INFO"
        release = metadata.Distribution.at(self._folder.parent).version if found.exists() else ""
        return {"converter": f"of llama-cpp-python {release}" if release else "of the checkout"}

    def repro(self, case: ArchitectureCase) -> str:
        way = self.option(case, "through")
        run = _SCRIPT.format("", way, "")
        if way == "gguf":
            published = published_keys(config_of(case.model_type, arguments_of(case)))
            run = _SCRIPT.format(_FINDING, way, f", published={published}")
        names = [*re.findall(r"(\w+)\(", run), "state_of"]
        called = quoted_with_callees(names, (steps, sys.modules[__name__]))
        return "\n\n\n".join([*called, run.lstrip()])


def _reads(model_type: str, architecture: str) -> bool:
    """Whether transformers has a loader for such a GGUF file."""
    from transformers.integrations.gguf import GGUF_CONFIG_ARCHS
    from transformers.modeling_gguf_pytorch_utils import GGUF_SUPPORTED_ARCHITECTURES

    return not {model_type, architecture}.isdisjoint(
        [*GGUF_SUPPORTED_ARCHITECTURES, *GGUF_CONFIG_ARCHS]
    )
