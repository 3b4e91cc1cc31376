"""The model of transformers that a GGUF file was made from, and the tokens that it is tried on."""

import inspect
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from parityfuzz.checks.model.loading import explained
from parityfuzz.targets.llama_cpp.published import published_keys

_LENGTH, _STEPS, _PAST_A_WINDOW = 96, 16, 32
_LONGEST_WINDOW = 4096  # a longer decode takes hours on a CPU
_WINDOWS = ("sliding_window", "attention_chunk_size")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt")
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
PLAIN_TEXTS = (
    "The lighthouse keeper climbed the stairs every evening, and wrote down what he had seen.",
    " On the third of March he counted 14 ships, although the fog had not lifted until noon.",
    " His daughter, who was good with numbers, said that it could not be right.",
    "\n\ndef count(ships):\n    return len([ship for ship in ships if ship.is_near])\n",
    "\nShe ran the program twice. The answer was the same, so they went back to bed.",
)


@dataclass
class Original:
    folder: Path
    model: Any
    tokenizer: Any  # None where the folder has none
    calls: list[list[int]]  # a prompt, and then single tokens
    kept: list[int]  # the positions whose logits are compared
    windows: dict[str, int]  # of its attention, by their fields

    @property
    def length(self) -> int:
        return sum(map(len, self.calls))

    def save_again(self, folder: Path) -> None:
        """As transformers holds it. The converter rejects the buffers of some old checkpoints."""
        self.model.save_pretrained(folder)
        for file in (x for pattern in _SMALL_FILES for x in self.folder.glob(pattern)):
            if not file.name.endswith(".index.json"):
                shutil.copyfile(file, folder / file.name)
        keys = json.loads((folder / "config.json").read_bytes())
        (folder / "config.json").write_text(json.dumps(published_keys(self.model.config) | keys))

    def published_ids(self, texts: Sequence[str]) -> dict[str, list[int]]:
        """By its tokenizer.json as it stands. Empty where it has none."""
        import tokenizers

        if not texts or not (path := self.folder / "tokenizer.json").exists():
            return {}
        published = tokenizers.Tokenizer.from_file(str(path))
        published.no_padding()
        published.no_truncation()
        return {text: published.encode(text).ids for text in texts}

    def logits(self) -> torch.Tensor:
        ids, kept = (
            torch.tensor([[x for call in self.calls for x in call]]),
            torch.tensor(self.kept),
        )
        with torch.no_grad():
            if "logits_to_keep" in inspect.signature(self.model.forward).parameters:
                logits: torch.Tensor = self.model(ids, use_cache=False, logits_to_keep=kept).logits
            else:
                logits = self.model(ids, use_cache=False).logits[:, kept]
        return logits[0]


def read_original(source: Path) -> Original:
    """Only an id goes to the network."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    with explained(f"{source} does not load as a causal language model", "check the id or folder"):
        import huggingface_hub
        import transformers

        transformers.logging.disable_progress_bar()
        model, told = transformers.AutoModelForCausalLM.from_pretrained(
            str(source),
            dtype=torch.float32,
            attn_implementation="eager",
            trust_remote_code=False,
            output_loading_info=True,
        )
        if told["missing_keys"]:
            raise ValueError(f"the checkpoint has no {min(told['missing_keys'])}")
        declared = getattr(transformers, (model.config.architectures or [""])[0], type(model))
        if not declared.can_generate():
            raise ValueError(f"it is a {declared.__name__}")
        folder = source
        if not source.is_dir():  # the converter reads files that transformers does not
            folder = Path(
                huggingface_hub.snapshot_download(str(source), allow_patterns=_SMALL_FILES)
            )
        tokenizer = None
        if any((folder / name).exists() for name in _TOKENIZER_FILES):
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    config = model.config.get_text_config()
    limit = getattr(config, "max_position_embeddings", None) or 2 * _LONGEST_WINDOW
    windows = {x: size for x in _WINDOWS if 0 < (size := vars(config).get(x) or 0) < limit}
    reached = [size + _PAST_A_WINDOW for size in windows.values() if size <= _LONGEST_WINDOW]
    length = min(max([_LENGTH, *reached]), limit)
    tokens, prompt = _tokens(tokenizer, config.vocab_size, length), max(length - _STEPS, 1)
    kept = [x for x in range(length) if x < _LENGTH // 2 or x >= length - _LENGTH // 2]
    calls = [tokens[:prompt], *([token] for token in tokens[prompt:])]
    return Original(folder.absolute(), model.eval(), tokenizer, calls, kept, windows)


def _tokens(tokenizer: Any, vocabulary: int, length: int) -> list[int]:
    """Of real text where there is a tokenizer, since what quantization costs depends on that."""
    text = "".join(PLAIN_TEXTS) * (length // 64 + 1)
    ids: list[int] = tokenizer(text, verbose=False)["input_ids"] if tokenizer else []
    if len(ids) < length or max(ids) >= vocabulary:
        generator = torch.Generator().manual_seed(0)
        return torch.randint(vocabulary, (length,), generator=generator).tolist()
    return ids[:length]
