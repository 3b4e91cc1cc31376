"""Run a target with 17 planted bugs at once, and count entries for each cause.

    python -m benchmarks.causes --time 180 --seed 1

Exits 1 unless 16 causes are found, in at most 1.5 entries each, with a median entry of at most
2 ops and 32 elements.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from parityfuzz.campaign.run import Settings, run_campaign
from parityfuzz.cases.graph import Graph
from parityfuzz.emit.torch_module import to_module
from parityfuzz.ops import aten
from parityfuzz.targets.user_code import load_module

FAULTS = str(Path(__file__).with_name("faults") / "lowering.py")
TARGET = f"torch:{FAULTS}:everything"
LEAST_CAUSES, MOST_ENTRIES_PER_CAUSE, MOST_OPS, MOST_ELEMENTS = 16, 1.5, 2, 32

lowering = load_module(FAULTS)


def cause_of(graph: Graph, log: Path) -> str:
    """The first planted fault that changes a value of the graph."""
    log.write_text("")
    os.environ["FAULT_LOG"] = str(log)
    for index in graph.rounds:
        with contextlib.suppress(lowering.PlantedError):
            lowering.everything(to_module(graph), aten.input_tensors(graph, index))
    return next(iter(log.read_text().split()), "FALSE ALARM")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=float, default=180, help="in seconds")
    parser.add_argument("--cases", type=int, help="stop earlier, after this many")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        summary = run_campaign(Settings(targets=(TARGET,), corpus=Path(folder), **vars(options)))
        entries = [finding.entry for finding in summary.findings]
        causes = [cause_of(entry.case, Path(folder, "faults.log")) for entry in entries]
        ops = [len(entry.ops) for entry in entries]
        elements = [sum(leaf.value.size for leaf in entry.case.leaves) for entry in entries]
    for cause, entry in sorted(zip(causes, entries, strict=True), key=lambda pair: pair[0]):
        print(f"{cause:34} {'; '.join(entry.trigger) if entry.reduced else 'not reduced'}")
    planted = set(lowering.catalog.faults)
    found = Counter(cause for cause in causes if cause in planted)
    if not found:
        print("no cause was found", *summary.errors, sep="\n")
        return 1
    ratio = len(entries) / len(found)
    print(
        f"{len(found)} of {len(planted)} causes in {len(entries)} entries ({ratio:.2f} each), "
        f"from {summary.targets[TARGET].cases:,} cases in {summary.seconds:.0f} s\n"
        f"median entry: {statistics.median(ops):g} ops, {statistics.median(elements):g} elements; "
        f"largest: {max(ops)} ops, {max(elements)} elements\n"
        f"missed: {', '.join(sorted(planted - set(found))) or 'none'}"
    )
    return int(
        len(found) < LEAST_CAUSES
        or found.total() < len(entries)
        or ratio > MOST_ENTRIES_PER_CAUSE
        or statistics.median(ops) > MOST_OPS
        or statistics.median(elements) > MOST_ELEMENTS
    )


if __name__ == "__main__":
    sys.exit(main())
