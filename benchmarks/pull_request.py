"""A copy of coremltools with four planted bugs, held against the installed one.

    python benchmarks/pull_request.py [--unpatched] [FLAGS OF RUN]

It fails unless the run reports each planted bug and nothing else. coremltools 9.0 has bugs of
its own in two of the four ops, and in many others.
"""

import importlib.util
import shutil
import sys
import tempfile
import time
from pathlib import Path

from measuring import start_run, summary_of, tree_cpu_seconds

CONVERTERS = "converters/mil/frontend/torch/ops.py"
BUGS = {  # by op: a line of its converter, and what the change makes of it
    "flip": ("axes=inputs[1], name=node.name)", "axes=inputs[1].val[:1], name=node.name)"),
    "leaky_relu": ("mb.leaky_relu(x=x, alpha=negative_slope,", "mb.leaky_relu(x=x, alpha=0.01,"),
    "softplus": ("if x.rank == 4:", "if x.rank in (2, 4):"),  # an error, at rank 2 and with a beta
    "tril": ("lower=-diagonal - 1, upper=-1)", "lower=-diagonal, upper=-1)"),
}


def copy_coremltools(folder: Path, bugs: dict[str, tuple[str, str]]) -> None:
    installed = Path(importlib.util.find_spec("coremltools").origin).parent
    copy = shutil.copytree(installed, folder / "coremltools", ignore=shutil.ignore_patterns("test"))
    source = (copy / CONVERTERS).read_text()
    for op, (right, wrong) in bugs.items():
        start = source.index(right, source.index(f"\ndef {op}("))
        source = source[:start] + wrong + source[start + len(right) :]
    (copy / CONVERTERS).write_text(source)


def main(arguments: list[str]) -> bool:
    bugs = {} if "--unpatched" in arguments else BUGS
    flags = ["--op", ",".join(BUGS), "--time", "4m", *(a for a in arguments if a != "--unpatched")]
    with tempfile.TemporaryDirectory() as name:
        folder, began, cpu = Path(name), time.monotonic(), 0.0
        copy_coremltools(folder, bugs)
        run = start_run(folder, "coreml", "--path", folder, "--baseline", "installed", *flags)
        seen = {}
        while run.poll() is None:
            cpu = max(cpu, tree_cpu_seconds())
            for entry in folder.glob("corpus/coreml/*"):
                seen.setdefault(entry.name, (time.monotonic() - began, cpu))
            time.sleep(1)
        summary = summary_of(folder)
    for finding in summary["findings"]:
        wall, spent = seen.get(finding["id"], (summary["seconds"], cpu))
        print(f"{wall:4.0f} s, {spent:4.0f} CPU s: {finding['status']} {finding['title']}")
    counts = summary["targets"]["coreml"]
    print({key: value for key, value in counts.items() if not key.startswith("ops_")})
    print(f"exit status {run.returncode}, {summary['seconds']:.0f} s, {cpu:.0f} CPU s")
    blamed = [set(finding["ops"]) & bugs.keys() for finding in summary["findings"]]
    one_each = sorted(map(sorted, blamed)) == [[op] for op in sorted(bugs)]
    return one_each and run.returncode == bool(bugs)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
