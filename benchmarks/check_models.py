"""`parityfuzz check` on real models: clean targets pass, and planted faults are named.

python -m benchmarks.check_models [WORD...]    (only the rows whose name has a WORD)
"""

import contextlib
import functools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

MODELS = Path(__file__).parent / "models"
FAULTS = f"torch:{MODELS / 'faults.py'}"
MAX_NODES, MAX_CPU_SECONDS, MAX_GIB, MAX_TIMES_BY_HAND = 3, 120, 4, 3


class Run(NamedTuple):
    status: int
    seconds: float
    gib: float
    output: str
    findings: list

    def __str__(self):
        notes = "".join(f"\n    {', '.join(f['ops'])}: {f['note']}" for f in self.findings)
        return f"exit {self.status}, {self.seconds:.0f} CPU s, {self.gib:.1f} GiB{notes}"


def watch(process):
    """The CPU seconds and the peak GiB of a process with its workers, sampled until it ends."""
    seconds, peak = {}, 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            memories = [member.memory_full_info() for member in family]
            peak = max(peak, sum(getattr(memory, "pss", memory.rss) for memory in memories))
        time.sleep(0.25)
    return sum(seconds.values()), peak / 2**30


def measure(command, folder):
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    with (folder / "log").open("w+") as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        seconds, gib = watch(process)
    findings = json.loads(report.read_text())["findings"] if report.exists() else []
    return Run(process.returncode, seconds, gib, (folder / "log").read_text(), findings)


def check(model, folder, *flags):
    command = [Path(sys.executable).with_name("parityfuzz"), "check", MODELS / f"{model}.py"]
    command += [*flags, "--corpus", folder / "corpus", "--json", folder / "report.json"]
    return measure(command, folder)


def by_hand(model, folder):
    run = measure([sys.executable, MODELS / "by_hand.py", MODELS / f"{model}.py", folder], folder)
    if run.status:
        sys.exit(run.output)
    print(f"{model} by hand: {run}")
    return run


def passes(model, target, folder):
    run = check(model, folder, "--target", target)
    return run, run.status == 0


def passes_quickly(model, folder):
    limit = MAX_TIMES_BY_HAND * by_hand(model, folder).seconds
    run = check(model, folder, "--target", "onnxruntime")
    return run, run.status == 0 and run.seconds <= limit and run.gib < MAX_GIB


def names(model, fault, op, folder):
    run = check(model, folder, "--target", f"{FAULTS}:{fault}")
    named = [op in f["note"] and len(f["ops"]) <= MAX_NODES for f in run.findings]
    return run, run.status == 1 and (not op or named == [True]) and run.seconds < MAX_CPU_SECONDS


def names_the_swapped_node(model, folder):
    by_hand(model, folder)
    intact = check(model, folder, "--artifact", folder / "model.onnx")
    print(f"{model} as an intact file: {intact}")
    run = check(model, folder, "--artifact", folder / "relu.onnx")
    is_named = f"first wrong node: {(folder / 'relu.txt').read_text()};" in run.output
    return run, (intact.status, run.status, is_named) == (0, 1, True)


def row(function, *arguments):
    return functools.partial(function, *arguments)


ROWS = {
    "minilm on onnxruntime": row(passes, "minilm", "onnxruntime"),
    "minilm on ggml": row(passes, "minilm", "ggml"),
    "resnet50 on onnxruntime": row(passes, "resnet50", "onnxruntime"),
    "resnet50 on ggml": row(passes, "resnet50", "ggml"),
    "distilgpt2 on onnxruntime": row(passes_quickly, "distilgpt2"),
    "whisper_encoder on onnxruntime": row(passes_quickly, "whisper_encoder"),
    "minilm as a file with a ReLU for a GELU": row(names_the_swapped_node, "minilm"),
    "minilm with tanh for exact GELU": row(names, "minilm", "tanh_for_exact_gelu", "gelu"),
    "resnet50 with a dropped ReLU": row(names, "resnet50", "fusion_drops_relu", "relu"),
    "distilgpt2 with rolled logits": row(names, "distilgpt2", "rolls_logits", "linear"),
    "distilgpt2 with every first output rolled": row(names, "distilgpt2", "rolls_first_output", ""),
}


def main(words):
    results = []
    for name in (name for name in ROWS if not words or any(word in name for word in words)):
        with tempfile.TemporaryDirectory() as folder:
            run, is_right = ROWS[name](Path(folder))
        print(
            f"{name}: {run}" + ("" if is_right else f"\nNOT AS EXPECTED\n{run.output}"), flush=True
        )
        results.append(is_right)
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
