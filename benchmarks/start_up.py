"""Seconds on one core to a target's first judged case, with the whole corpus, and by hand.

python -m benchmarks.start_up [TARGET...]

Each side has run once before, so that the files of its packages and Inductor's header are warm.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGETS = ("coreml", "onnxruntime", "xnnpack", "inductor")
ROOT = Path(__file__).parent.parent
_UNTIL_JUDGED = """
import sys, threading
from pathlib import Path
from parityfuzz.campaign.run import Settings, run_campaign

def listen(event):
    if getattr(event, "summary", None) and event.summary.first_judged and not stop.is_set():
        print("judged", flush=True)
        stop.set()

stop = threading.Event()
settings = Settings(targets=(sys.argv[1],), time=600, seed=1, corpus=Path(sys.argv[2]))
run_campaign(settings, listen, stop)
"""


def to_first_verdict(target):
    with tempfile.TemporaryDirectory() as corpus:
        shutil.copytree(ROOT / "corpus" / target, Path(corpus, target))
        began, command = time.monotonic(), [sys.executable, "-c", _UNTIL_JUDGED, target, corpus]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
            if run.stdout.readline() != "judged\n":
                raise SystemExit(f"{target} judged no case")
            return time.monotonic() - began


def by_hand(target):
    began = time.monotonic()
    command = [sys.executable, ROOT / "benchmarks/compile_once.py", target]
    # Or Inductor would only read back the graph that it compiled before.
    uncached = os.environ | {"TORCHINDUCTOR_FX_GRAPH_CACHE": "0"}
    subprocess.run(command, check=True, capture_output=True, env=uncached)
    return time.monotonic() - began


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for target in sys.argv[1:] or TARGETS:
        ours, theirs = ([side(target) for _ in range(2)][1] for side in (to_first_verdict, by_hand))
        print(f"| {target} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}x |", flush=True)
