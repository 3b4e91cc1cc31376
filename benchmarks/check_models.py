"""`parityfuzz check` on MiniLM and ResNet-50: clean targets pass, and planted faults are named.

python -m benchmarks.check_models [WORD...]    (only the rows whose model or target has a WORD)
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

MODELS = Path(__file__).parent / "models"
FAULTS = f"torch:{MODELS / 'faults.py'}"
MAX_NODES, MAX_CPU_SECONDS, MAX_GIB = 3, 120, 4

# The model, the target, and the op that must be named.
ROWS = [
    ("minilm", "onnxruntime", None),
    ("minilm", "ggml", None),
    ("resnet50", "onnxruntime", None),
    ("resnet50", "ggml", None),
    ("minilm", f"{FAULTS}:tanh_for_exact_gelu", "gelu"),
    ("resnet50", f"{FAULTS}:fusion_drops_relu", "relu"),
]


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


def measure(model, target, guilty_op):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [Path(sys.executable).with_name("parityfuzz"), "check", MODELS / f"{model}.py"]
        command += ["--target", target, "--corpus", folder, "--json", report]
        with Path(folder, "log").open("w+") as log:
            process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
            seconds, gib = watch(process)
        findings = json.loads(report.read_text())["findings"] if report.exists() else []
        output = Path(folder, "log").read_text()
    is_right = process.returncode == 0
    if guilty_op:
        named = [guilty_op in f["ops"] and len(f["ops"]) <= MAX_NODES for f in findings]
        is_right = named == [True] and seconds < MAX_CPU_SECONDS and gib < MAX_GIB
    name = target.rpartition(":")[2]
    print(f"{model} on {name}: exit {process.returncode}, {seconds:.0f} CPU s, {gib:.1f} GiB")
    for finding in findings:
        print(f"    {', '.join(finding['ops'])}: {finding['note']}")
    if not is_right:
        print(f"NOT AS EXPECTED\n{output}")
    return is_right


def main(words):
    rows = [row for row in ROWS if not words or any(w in f"{row[0]} {row[1]}" for w in words)]
    results = [measure(*row) for row in rows]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
