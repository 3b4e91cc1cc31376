"""Saves a model, converts it with convert_hf_to_gguf.py, and decodes with libllama."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from parityfuzz.cases.architecture import ArchitectureCase, Decoded, StoredTensor
from parityfuzz.cases.array import Array
from parityfuzz.cases.base import replace
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.architecture_model import arguments_of, config_of, weight_sum
from parityfuzz.emit.quoting import quoted_with_callees
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError
from parityfuzz.targets.llama_cpp import converter, steps
from parityfuzz.targets.llama_cpp.arithmetic import arithmetic_of
from parityfuzz.targets.llama_cpp.header import read_header
from parityfuzz.targets.llama_cpp.published import published_keys

# The first of each rounds least, so that it shows the smallest fault.
_OPTIONS: dict[str, tuple[Any, ...]] = {
    "weights": ("f32", "f16", "bf16", "q8_0", "q4_0", "q4_k_m"),
    "cache": ("f32", "f16", "bf16", "q8_0"),
    "flash_attention": (False, True),
    "ubatch": (512, 1, 3),
}
_BY_THE_CONVERTER = ("f32", "f16", "bf16", "q8_0")
_SHARED_STRUCTS = ("llama_model_params", "llama_context_params", "llama_model_quantize_params")
_WARNING, _ERROR = 3, 4  # of ggml_log_level
_SCRIPT = """
def run(model, calls):
    assert find_llama_cpp(), "put a checkout of llama.cpp on PYTHONPATH"
    with tempfile.TemporaryDirectory() as name:
        folder, file = Path(name), Path(name, "model.gguf")
        save(model, folder, published={})
        {}
        return torch.from_numpy(llama_logits(file, calls{}))
"""


class LlamaCpp(Target[ArchitectureCase]):
    projects = ("llama.cpp", "llama.cpp")
    traits = Traits(
        options=_OPTIONS,
        option_share=dict.fromkeys(_OPTIONS, 0.12),
        option_precision={
            f"{name}={value}": Precision()
            for name in ("weights", "cache", "flash_attention")
            for value in _OPTIONS[name][1:]
        },
        option_weights={"cache=q8_0": {"+wide": 1.0}},  # a head must fill a block
        stretch=16,
        refusing_aborts=r"GGML_ASSERT\(|fatal error",
    )

    def __init__(self) -> None:
        if not (folder := steps.find_llama_cpp()):
            raise UnavailableError(
                "it needs llama.cpp's converter, which no wheel holds: "
                "run `parityfuzz install llama-cpp`, or name a checkout with --path"
            )
        import llama_cpp
        import transformers.models.llama.modeling_llama  # noqa: F401  (most of any model's imports)

        self._folder, self._library = folder, Path(llama_cpp.llama_cpp._lib._name)
        if self._library.is_relative_to(folder):
            _require_same_structs(folder / "include" / "llama.h", llama_cpp)
        self._architectures = converter.architectures_by_type()
        weights = dict.fromkeys([*self._architectures, "=closed"], 1.0)
        self.traits = replace(self.traits, weights=weights)
        self._said: list[str] = []
        self._listener = llama_cpp.llama_log_callback(self._hear)
        llama_cpp.llama_log_set(self._listener, None)
        llama_cpp.llama_backend_init()

    def _hear(self, level: int, text: bytes, data: Any) -> None:
        if level in (_WARNING, _ERROR):
            self._said.append(text.decode(errors="replace"))

    @contextlib.contextmanager
    def listening(self) -> Iterator[list[str]]:
        """The warnings of the converter and of the runtime. An error of either is a refusal."""
        with (
            converter.warnings_of(converter.LOGGER) as self._said,
            converter.errors_as_refusals("llama.cpp", self._said),
        ):
            yield self._said

    def run(self, case: ArchitectureCase) -> Decoded:
        if case.model_type not in self._architectures:
            raise UnsupportedError("llama.cpp's converter does not have this architecture")
        model, options = converter.built(case), {x: self.option(case, x) for x in _OPTIONS}
        _refuse_what_differs_by_design(model.config, case)
        weights: Any = options.pop("weights")
        with tempfile.TemporaryDirectory() as name, self.listening() as said:
            folder, file, tensors = Path(name), Path(name, "f32.gguf"), {}
            steps.save(model, folder, published_keys(model.config))
            steps.convert(folder, file)
            if weights != "f32":
                exact, file = file, folder / "lossy.gguf"
                if weights in _BY_THE_CONVERTER:
                    steps.convert(folder, file, weights)
                else:
                    steps.quantize(exact, file, weights)
                tensors = _rounded_tensors(exact, file)
            logits = steps.llama_logits(file, case.calls(), **options)  # type: ignore[arg-type]
        types = (one.type for one in tensors.values())
        arithmetic = arithmetic_of(types, options["cache"], options["flash_attention"])
        return Decoded(Array.of(logits), weight_sum(model), arithmetic, tensors, tuple(said))

    def lowered_ops(self, case: ArchitectureCase) -> Sequence[str]:
        return [self._architectures[case.model_type]]

    def environment(self) -> dict[str, str]:
        is_release = self._folder.is_relative_to(sys.prefix)
        if is_release or not self._library.is_relative_to(sys.prefix):
            return {}
        return {"runtime": "the release's, since the checkout has no build/bin/libllama"}

    def repro(self, case: ArchitectureCase) -> str:
        weights = self.option(case, "weights")
        making = f"convert(folder, file, {weights!r})"
        if weights not in _BY_THE_CONVERTER:
            making = (
                'convert(folder, folder / "f32.gguf")\n        '
                f'quantize(folder / "f32.gguf", file, {weights!r})'
            )
        given = (name for name in _OPTIONS if name in case.options and name != "weights")
        published = published_keys(config_of(case.model_type, arguments_of(case)))
        run = _SCRIPT.format(
            published, making, "".join(f", {x}={case.options[x]!r}" for x in given)
        )
        called = quoted_with_callees(re.findall(r"(\w+)\(", run), (steps,))
        return "\n\n\n".join([*called, run.lstrip()])


def _rounded_tensors(exact_file: Path, lossy_file: Path) -> dict[str, StoredTensor]:
    exact, lossy = read_header(exact_file), read_header(lossy_file)
    return {
        name: StoredTensor(place.type, Array.of(exact.values(name)), Array.of(lossy.values(name)))
        for name, place in lossy.tensors.items()
        if place.type != exact.tensors[name].type
    }


def _refuse_what_differs_by_design(config: Any, case: ArchitectureCase) -> None:
    if case.model_type == "bitnet":
        raise UnsupportedError("llama.cpp rounds BitNet's weights to three values, as in training")
    rope = getattr(config, "rope_parameters", None) or {}
    for one in (rope, *(inner for inner in rope.values() if isinstance(inner, dict))):
        is_longrope = one.get("rope_type") == "longrope"
        if is_longrope and case.prompt <= one["original_max_position_embeddings"]:
            raise UnsupportedError(
                "llama.cpp takes longrope's factors by its context, not the text"
            )


def _require_same_structs(header: Path, binding: Any) -> None:
    """The binding passes these by value, so another layout would be read as nonsense."""
    source = re.sub(r"//.*|/\*(?s:.*?)\*/", "", header.read_text("utf-8"))
    for name in _SHARED_STRUCTS:
        body = re.search(rf"struct {name} \{{(.*?)\}}", source, re.DOTALL)
        theirs = re.findall(r"(\w+);", body[1] if body else "")
        if theirs != [field for field, _ in getattr(binding, name)._fields_]:
            raise UnavailableError(
                f"the checkout's {name} is not that of llama-cpp-python {binding.__version__}: "
                "add --release with a version that fits it"
            )
