"""What the check of a GGUF file asks of llama.cpp, in the process of the target `llama-cpp`."""

import os
import re
from pathlib import Path
from typing import Any

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import Errand
from parityfuzz.cases.gguf_header import Header
from parityfuzz.targets.llama_cpp import steps
from parityfuzz.targets.llama_cpp.header import read_header


class GgufErrand(Errand, frozen=True, kw_only=True):
    """An error that llama.cpp reports comes back as a refusal."""

    path: str

    def run(self, target: Any) -> Any:
        with target.listening():
            return self.result()

    def result(self) -> Any:
        raise NotImplementedError


class TensorTypes(GgufErrand, frozen=True, kw_only=True):
    """By name, through all the parts of a split file."""

    def result(self) -> dict[str, str]:
        path = Path(self.path)
        parts = [path]
        if split := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", path.name):
            numbers = range(1, int(split[2]) + 1)
            parts = [path.with_name(f"{split[1]}-{n:05}-of-{split[2]}.gguf") for n in numbers]
        return {name: x.type for part in parts for name, x in read_header(part).tensors.items()}


class Quantize(GgufErrand, frozen=True, kw_only=True):
    to: str
    type: str
    threads: int = 1

    def result(self) -> Header:
        steps.quantize(Path(self.path), Path(self.to), self.type, self.threads)
        return read_header(Path(self.to))


class Convert(GgufErrand, frozen=True, kw_only=True):
    """`path` is the model's folder."""

    to: str
    has_tokenizer: bool
    mtp: bool = False

    def result(self) -> Header:
        steps.convert(Path(self.path), Path(self.to), "f32", self.has_tokenizer, self.mtp)
        return read_header(Path(self.to))


class Decode(GgufErrand, frozen=True, kw_only=True):
    calls: list[list[int]]
    kept: list[int]
    threads: int

    def result(self) -> Array:
        how: dict[str, Any] = {**self.options, "kept": set(self.kept), "threads": self.threads}
        return Array.of(steps.llama_logits(Path(self.path), self.calls, **how))


class Tokenize(GgufErrand, frozen=True, kw_only=True):
    """As llama.cpp's programs do: with the special tokens that the file asks for."""

    texts: list[str]

    def result(self) -> list[list[int]]:
        import llama_cpp

        asked = llama_cpp.llama_model_default_params()
        asked.vocab_only = True
        if not (model := llama_cpp.llama_model_load_from_file(os.fsencode(self.path), asked)):
            raise RuntimeError("llama.cpp does not load the file's vocabulary")
        vocabulary, results = llama_cpp.llama_model_get_vocab(model), []
        for data in map(str.encode, self.texts):
            room = 4 * len(data) + 8
            ids = (llama_cpp.llama_token * room)()
            count = llama_cpp.llama_tokenize(vocabulary, data, len(data), ids, room, True, True)
            results.append(ids[:count])
        llama_cpp.llama_model_free(model)
        return results
