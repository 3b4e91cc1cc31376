"""From a saved model to llama.cpp's logits. repro.py quotes these, so each has its own imports."""

from pathlib import Path
from typing import Any

from parityfuzz.targets.base import stage


def find_llama_cpp() -> Path | None:
    """The first checkout on the import path, of llama.cpp or of llama-cpp-python.

    `parityfuzz install` leaves the release's sources there.
    """
    import os
    import sys

    folders = (Path(entry, inner) for entry in sys.path for inner in ("", "vendor/llama.cpp"))
    folder = next((x for x in folders if (x / "convert_hf_to_gguf.py").is_file()), None)
    if folder:
        sys.path += [str(folder)]
        sys.path.insert(0, str(folder / "gguf-py"))  # PyPI's gguf lags behind the converter
        if any(folder.glob("build/bin/libllama.*")):
            os.environ.setdefault("LLAMA_CPP_LIB_PATH", str(folder / "build/bin"))
    return folder


def convert(
    folder: Path, file: Path, outtype: str = "f32", has_tokenizer: bool = False, mtp: bool = False
) -> None:
    """Runs convert_hf_to_gguf.py. With no tokenizer, the file's tokens are their numbers.

    `mtp` keeps the layers that predict further tokens, which transformers does not have.
    """
    import copy
    import json
    from unittest import mock

    import conversion
    import convert_hf_to_gguf
    import gguf

    stage("convert")
    prepare = conversion.ModelBase.prepare_metadata

    def prepare_without_tokenizer(self: Any, vocab_only: bool) -> None:
        prepare(self, vocab_only)
        self.set_vocab = lambda: None
        self.gguf_writer.add_tokenizer_model("none")
        self.gguf_writer.add_token_list(list(map(str, range(self.hparams["vocab_size"]))))
        self.gguf_writer.add_vocab_size(self.hparams["vocab_size"])

    command = ["convert_hf_to_gguf.py", str(folder), "--outfile", str(file), "--outtype", outtype]
    used = prepare if has_tokenizer else prepare_without_tokenizer
    # The converter asks for transformers 4, which hands it every key of the file. 5 drops some.
    keys = json.loads((folder / "config.json").read_bytes())
    keys |= conversion.ModelBase.load_hparams(folder, False)
    name = conversion.get_model_architecture(keys, conversion.ModelType.TEXT)
    if not mtp and conversion.get_model_class(name).supports_mtp_export:
        command.append("--no-mtp")

    def read_keys(*arguments: Any, **options: Any) -> Any:
        return copy.deepcopy(keys)

    untrusted = RuntimeError("the model's own code is not run")  # some converters would trust it
    with (
        mock.patch("sys.argv", command),
        mock.patch.object(conversion.ModelBase, "prepare_metadata", used),
        mock.patch.object(conversion.ModelBase, "load_hparams", side_effect=read_keys),
        mock.patch.dict(gguf.TensorNameMap.block_mappings_cfg),  # one model changes it for the next
        mock.patch("transformers.dynamic_module_utils.get_class_in_module", side_effect=untrusted),
    ):
        convert_hf_to_gguf.main()


def save(model: Any, folder: Path, published: dict[str, Any]) -> None:
    """With further keys in config.json. Some converters count the tokens in tokenizer.json."""
    import json

    stage("save")
    model.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | published))
    tokens = {str(number): number for number in range(model.config.vocab_size)}
    content = {"model": {"vocab": tokens}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(content))


def quantize(source: Path, file: Path, type_name: str, threads: int = 1) -> None:
    """As llama-quantize does. To "f32" it gives a file's values with none of its rounding ahead."""
    import os

    import llama_cpp

    stage("quantize")
    asked = llama_cpp.llama_model_quantize_default_params()
    name = "ALL_F32" if type_name == "f32" else f"MOSTLY_{type_name.upper()}"
    asked.ftype, asked.nthread = getattr(llama_cpp, f"LLAMA_FTYPE_{name}"), threads
    asked.allow_requantize = True
    if llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(file), asked):
        raise RuntimeError("llama.cpp does not quantize the file")


def llama_logits(
    file: Path,
    calls: list[list[int]],
    cache: str = "f32",
    flash_attention: bool = False,
    ubatch: int = 512,
    kept: Any = None,
    threads: int = 1,
) -> Any:
    """A row for each token, or for those whose positions are `kept`."""
    import contextlib
    import os

    import gguf
    import llama_cpp
    import numpy as np

    with contextlib.ExitStack() as undo:
        stage("load")
        on_cpu = llama_cpp.llama_model_default_params()
        on_cpu.n_gpu_layers = 0
        model = llama_cpp.llama_model_load_from_file(os.fsencode(file), on_cpu)
        if not model:
            raise RuntimeError("llama.cpp does not load the file")
        undo.callback(llama_cpp.llama_model_free, model)
        asked = llama_cpp.llama_context_default_params()
        asked.n_ctx = asked.n_batch = max(sum(map(len, calls)), 32)
        asked.n_ubatch, asked.n_threads, asked.n_threads_batch = ubatch, threads, threads
        asked.type_k = asked.type_v = gguf.GGMLQuantizationType[cache.upper()]
        if cache.startswith("q") and not flash_attention:  # only that reads quantized values
            asked.type_v = gguf.GGMLQuantizationType.F16
        asked.flash_attn_type, asked.op_offload = int(flash_attention), False
        context = llama_cpp.llama_init_from_model(model, asked)
        if not context:
            raise RuntimeError("llama.cpp makes no context")
        undo.callback(llama_cpp.llama_free, context)
        stage("run")
        width = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        batch = llama_cpp.llama_batch_init(asked.n_batch, 0, 1)
        undo.callback(llama_cpp.llama_batch_free, batch)
        rows, done = [], 0
        for tokens in calls:
            batch.n_tokens = len(tokens)
            for i, token in enumerate(tokens):
                batch.token[i], batch.pos[i] = token, done + i
                batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
                batch.logits[i] = kept is None or done + i in kept
            if llama_cpp.llama_decode(context, batch):
                raise RuntimeError("llama.cpp does not decode the tokens")
            for i in filter(batch.logits.__getitem__, range(len(tokens))):
                row = llama_cpp.llama_get_logits_ith(context, i)
                rows.append(np.ctypeslib.as_array(row, (width,)).copy())
            done += len(tokens)
        return np.stack(rows)
