"""Faults in the GGUF files of real models, and right files, through `check`.

python -m benchmarks.gguf_faults FOLDER tuning|held-out [WORD...]    (rows that have each WORD)

FOLDER keeps the models. Each fault must get exit status 1 and be named, and each right file 0. The
rows were written before the check first ran. Do not tune it on those that are held out.
"""

import json
import shutil
import struct
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import transformers

from benchmarks.measuring import tree_cpu_seconds
from parityfuzz.campaign.events import ignore
from parityfuzz.cases.tiny_models import seeded_model, tiny_config
from parityfuzz.checks.gguf_model.check import GgufCheck
from parityfuzz.checks.gguf_model.original import read_original
from parityfuzz.checks.model.request import Request
from parityfuzz.checks.shipped.gguf_errands import Convert, Quantize
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings

SMOL, GPT = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "attention_factor": 1.5}
# With seeded weights and no tokenizer. They are wide enough for K-quants.
SEEDED = {
    "qwen2": {},
    "gemma2": {"sliding_window": 64},
    "qwen3_moe": {"norm_topk_prob": True},  # as published: llama.cpp gets the default wrong
    "phi3": {},
    "mistral": {"sliding_window": 200},
    "qwen3": {"rope_parameters": YARN, "max_position_embeddings": 256},
}


def model_folder(name, root):
    if name == "gpt2":
        patterns = ["*.json", "*.txt", "model.safetensors"]
        return Path(huggingface_hub.snapshot_download(GPT, allow_patterns=patterns))
    if not (folder := root / name).exists():
        if name in SEEDED:
            sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 512}
            config = tiny_config(name, **sizes | SEEDED[name])
            seeded_model(config).save_pretrained(folder)
        else:  # "smol-4" has the first four layers
            layers = int(name.partition("-")[2] or 30)
            model = transformers.AutoModelForCausalLM.from_pretrained(
                SMOL, num_hidden_layers=layers
            )
            model.save_pretrained(folder)
            for file in ("tokenizer.json", "tokenizer_config.json"):
                shutil.copy(huggingface_hub.hf_hub_download(SMOL, file), folder)
    return folder


def replaced(old, new):
    """Bytes of the header, by as many others."""

    def change(header):
        data = np.memmap(header.path, mode="r+")
        at = data[: 8 << 20].tobytes().index(old)
        data[at : at + len(old)] = list(new)

    return change


def value(key, form, new):
    def change(header):
        old = header.metadata[key]
        start = key.encode() + struct.pack("<I", {"I": 4, "f": 6, "?": 7}[form])
        replaced(*(start + struct.pack(f"<{form}", x) for x in (old, new)))(header)

    return change


def text(word):
    return struct.pack("<Q", len(word.encode())) + word.encode()


def tensors(*names, to):
    """`to` gets their values, and gives the new ones."""

    def change(header):
        results = to(*(header.values(name).copy() for name in names))
        for name, result in zip(names, results if names[1:] else [results], strict=True):
            place = header.tensors[name]
            np.memmap(header.path, np.float32, "r+", place.offset, place.shape)[:] = result

    return change


def swapped(*names):
    return tensors(*names, to=lambda one, other: (other, one))


def unpermuted(weight):
    return weight.reshape(-1, 32, 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def last_rows_zero(weight):
    weight[-100:] = 0
    return weight


def retrained(weight):
    return weight + 0.05 * weight.std() * np.random.default_rng(0).standard_normal(weight.shape)


def tokens_swapped(header):
    for old, new in (("Ġapple", "Ġ?????"), ("Ġlemon", "Ġapple"), ("Ġ?????", "Ġlemon")):
        replaced(text(old), text(new))(header)


EPS, LN_EPS = "llama.attention.layer_norm_rms_epsilon", "gpt2.attention.layer_norm_epsilon"
TOKENS = "tokenizer.ggml."
# A row: the model, the type, what is wrong, the change, and words that the report must have.
# fmt: off
TUNING = [
    ("smol-4", "f16", "nothing", None, ""),
    ("gpt2", "q8_0", "nothing", None, ""),
    ("qwen2", "q4_k_m", "nothing", None, ""),
    ("gemma2", "q4_0", "nothing", None, ""),
    ("smol-4", "q8_0", "rope base", value("llama.rope.freq_base", "f", 1e4), "freq_base"),
    ("gpt2", "f16", "epsilon", value(LN_EPS, "f", 1e-6), "epsilon"),
    ("smol-4", "f16", "pre-tokenizer", replaced(text("smollm"), text("llama3")), "ggml.pre"),
    ("smol-4", "f16", "end token", value(f"{TOKENS}eos_token_id", "I", 5), "eos_token_id"),
    ("qwen2", "q4_k_m", "gate and up swapped",
     swapped("blk.1.ffn_gate.weight", "blk.1.ffn_up.weight"), "blk.1.ffn_gate"),
    ("qwen2", "q4_k_m", "a tensor times 1.05",
     tensors("blk.0.attn_v.weight", to=lambda x: 1.05 * x), "blk.0.attn_v"),
    ("qwen2", "q8_0", "a bias of zeros",
     tensors("blk.0.attn_k.bias", to=np.zeros_like), "attn_k.bias"),
    ("gemma2", "q8_0", "a norm less one",
     tensors("blk.1.ffn_norm.weight", to=lambda x: x - 1), "blk.1.ffn_norm"),
    ("gemma2", "q4_0", "no window",
     replaced(text("gemma2.attention.sliding_window"), text("gemma2.attention.sliding_wi_dow")),
     "sliding_window"),
    ("mistral", "q8_0", "the converter drops the window", lambda header: None, "sliding_window"),
]
HELD_OUT = [
    ("smol", "f16", "nothing", None, ""),
    ("smol", "q8_0", "nothing", None, ""),
    ("gpt2", "f16", "nothing", None, ""),
    ("gpt2", "q4_k_m", "nothing", None, ""),
    ("smol-4", "q4_k_m", "nothing", None, ""),
    ("qwen3_moe", "q5_k_m", "nothing", None, ""),
    ("phi3", "q3_k_m", "nothing", None, ""),
    ("phi3", "bf16", "nothing", None, ""),
    ("smol-4", "q4_k_m", "epsilon", value(EPS, "f", 1e-6), "epsilon"),
    ("smol-4", "q8_0", "no rope base",
     replaced(text("llama.rope.freq_base"), text("llama.rope.freq_ba_e")), "freq_base"),
    ("gpt2", "q8_0", "pre-tokenizer", replaced(text("gpt-2"), text("qwen2")), "ggml.pre"),
    ("smol-4", "f16", "a first token is added",
     value(f"{TOKENS}add_bos_token", "?", True), "add_bos"),
    ("smol-4", "f16", "two tokens swapped", tokens_swapped, "ggml.tokens"),
    ("smol-4", "q4_k_m", "queries not permuted",
     tensors("blk.2.attn_q.weight", to=unpermuted), "blk.2.attn_q"),
    ("phi3", "q4_k_m", "two layers swapped",
     swapped("blk.0.ffn_down.weight", "blk.1.ffn_down.weight"), "blk.0.ffn_down"),
    ("phi3", "q8_0", "transposed",
     tensors("blk.1.attn_output.weight", to=np.transpose), "attn_output"),
    ("phi3", "q4_k_m", "the last rows are zeros",
     tensors("token_embd.weight", to=last_rows_zero), "token_embd"),
    ("phi3", "f16", "half the head rotates",
     value("phi3.rope.dimension_count", "I", 32), "dimension_count"),
    ("qwen3_moe", "q8_0", "one expert too few",
     value("qwen3moe.expert_used_count", "I", 1), "expert_used_count"),
    ("qwen3_moe", "q8_0", "another fine-tune",
     tensors("blk.0.attn_q.weight", to=retrained), "attn_q"),
    ("qwen3", "q4_k_m", "the runtime ignores attention_factor", lambda header: None, "logits"),
]
# fmt: on


def made(session, errand):
    seen = session.observe(errand, fresh=True)
    assert hasattr(seen, "observation"), seen
    return seen.observation


def checked(session, root, model, kind, change):
    """The fault goes into the file in float32, which is then quantized."""
    folder, exact = model_folder(model, root), root / f"{model}.gguf"
    original = read_original(folder)
    if not exact.exists():
        has_tokenizer = bool(original.tokenizer)
        original.save_again(saved := root / f"{model} saved")
        made(session, Convert(path=str(saved), to=str(exact), has_tokenizer=has_tokenizer))
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.gguf")
        if change:
            change(made(session, Quantize(path=str(exact), to=f"{file}.f32", type="f32")))
        made(
            session, Quantize(path=f"{file}.f32" if change else str(exact), to=str(file), type=kind)
        )
        started = tree_cpu_seconds()
        check = GgufCheck(Request(folder, artifact=file), original, session, Path(scratch), ignore)
        return check.summary(), tree_cpu_seconds() - started


def main(root, half, *words):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    Path(root).mkdir(exist_ok=True)
    misses = 0
    with Session("llama-cpp", Settings(timeout=600)) as session:
        for model, kind, fault, change, named in {"tuning": TUNING, "held-out": HELD_OUT}[half]:
            row = f"{model} {kind}: {fault}"
            if all(word in row for word in words):
                summary, seconds = checked(session, Path(root), model, kind, change)
                report = json.dumps(
                    [summary.verdict, summary.unexplained and summary.unexplained.note]
                )
                is_met = summary.exit_status == bool(change) and named in report
                misses += not is_met
                print(f"{'ok' if is_met else 'MISS'} {row}: exit {summary.exit_status}, "
                      f"KL {summary.kl_divergence}, {seconds:.0f} CPU s\n    {report[:400]}",
                      *summary.notices, flush=True)  # fmt: skip
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
