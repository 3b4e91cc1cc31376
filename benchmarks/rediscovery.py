"""How soon a run finds bugs again that were taken out of its corpus. For `benchmarks.speed`."""

import compileall
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from benchmarks.measuring import CpuMeter
from parityfuzz.cases.base import BadInputError
from parityfuzz.store.entry import read_entry

BUGS = 20
# Two rare bugs are sought beside those that are drawn: a wrong result at a site with these facts.
RARE = {
    "xnnpack": {"op: softmax", "from op: convolution"},
    "inductor": {"op: addmm", ".beta: 0"},
}


class Rediscovery(NamedTuple):
    found: dict[str, float]  # the CPU seconds after which each drawn bug had a reduced entry
    rare: float | None  # likewise
    others: int  # further new entries
    seconds: float
    mebibytes: float

    def seconds_for(self, count):
        times = sorted(self.found.values())
        return times[count - 1] if count <= len(times) else None

    def told(self, count):
        seconds = self.seconds_for(count)
        return f"{seconds:.0f}" if seconds else f"only {len(self.found)} in {self.seconds:.0f}"


def checked_out(repository, commit, folder):
    """With its byte code, as an installed copy has it."""
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=repository)
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    for package in "parityfuzz", "strategies", "oracles":
        compileall.compile_dir(folder / package, quiet=2)
    return folder


def drawn_bugs(target, seed, *checkouts):
    """Of the open bugs that a run found unaided, and that every checkout's corpus has."""

    def candidates(checkout):
        entries = map(read_entry, sorted((checkout / "corpus" / target).iterdir()))
        return {e.id for e in entries if e.state == "open" and e.origin.seed is not None}

    shared = sorted(set.intersection(*map(candidates, checkouts)))
    return random.Random(f"{seed}:{target}").sample(shared, BUGS)


def rediscover(target, bugs, seed, seconds, checkout, folder):
    """One job on the checkout's corpus less `bugs`, for `seconds` of CPU."""
    corpus = folder / "corpus"
    shutil.copytree(checkout / "corpus", corpus, ignore=shutil.ignore_patterns(".state"))
    sought = [read_entry(corpus / target / bug) for bug in bugs]
    for bug in bugs:
        shutil.rmtree(corpus / target / bug)
    command = [sys.executable, "-m", "parityfuzz", "run", target, "--jobs", "1", "--time", "2h"]
    command += ["--seed", str(seed), "--corpus", str(corpus), "--json", f"{folder}/summary.json"]
    seen, found, rare, others = set((corpus / target).iterdir()), {}, None, 0
    with (folder / "output.txt").open("w") as output:
        run = subprocess.Popen(
            command,
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            stdout=output,
            stderr=output,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    meter = CpuMeter(run.pid)
    while run.poll() is None and meter.read() < seconds:
        for entry in _newly_reduced(corpus / target, seen):
            situations = [frozenset(entry.witness.facts)]
            if bug := _bug_of(entry, situations, [e for e in sought if e.id not in found]):
                found[bug] = round(meter.seconds)
            others += not bug
            is_rare = target in RARE and any(facts >= RARE[target] for facts in situations)
            if is_rare and entry.failure.kind == "mismatch":
                rare = rare or round(meter.seconds)
        time.sleep(1)
    run.send_signal(signal.SIGINT)
    run.wait()
    return Rediscovery(found, rare, others, meter.seconds, meter.mebibytes)


def _newly_reduced(folder, seen):
    for path in sorted(set(folder.iterdir()) - seen):
        with suppress(OSError, BadInputError):  # the run is replacing it
            if (entry := read_entry(path)).reduced and entry.studied:
                seen.add(path)
                yield entry


def _bug_of(entry, situations, sought):
    """The bug with the narrowest trigger that holds, among those that fail in the same way."""
    alike = [
        (len(witness.trigger), bug.id)
        for bug in sought
        for witness in bug.all_witnesses
        if witness.failure.is_like(entry.failure)
        and (witness.holds_in(situations) or _has_same_words(witness, entry))
    ]
    return max(alike, default=(0, None))[1]


def _has_same_words(witness, entry):
    return witness.failure.has_words and not set(witness.ops).isdisjoint(entry.ops)
