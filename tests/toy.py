"""A family and a target with no framework, so that the engine's tests start in a blink.

A case is a list of words. The target misbehaves on a word as the file $TOY_BUGS says.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError, Case
from parityfuzz.cases.verdict import Failure, Severity, Verdict
from parityfuzz.families.base import Family
from parityfuzz.targets import Target, Traits, UnavailableError, UnsupportedError, stage

WORDS = ("ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen")


class Words(Case, frozen=True):
    words: tuple[str, ...]
    payload: Array | None = None


class Toy(Family):
    case_type = Words
    all_ops = (*WORDS, "yak")

    def draw(self, draw, plan, steered):
        return Words(tuple(draw.choice(WORDS) for _ in range(plan.size or draw.integer(1, 5))))

    def judge(self, case, observation, traits):
        if observation == case.words:
            return Verdict()
        seen = " ".join(observation)
        return Verdict((Failure("mismatch", "run", "wrong", Severity.WRONG_RESULT, seen=seen),))

    def shrinks(self, case):
        for i in range(len(case.words) * (len(case.words) > 1)):
            yield Words(case.words[:i] + case.words[i + 1 :], options=case.options)

    def facts(self, case):
        return frozenset(case.words)

    def ops(self, case):
        return case.words

    def describe(self, case):
        return " ".join(case.words)

    def validate(self, case):
        if not case.words:
            raise BadInputError("it has no words")


FAMILY = Toy()


def bugs():
    return json.loads(Path(os.environ["TOY_BUGS"]).read_text())


class Echo(Target):
    traits = Traits(options={"level": (0, 1)}, stretch=16, instrument=(__name__,))

    def __init__(self):
        if bugs().get("start") == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        if bugs().get("start") == "unavailable":
            raise UnavailableError("it has no compiler")

    def run(self, case):
        stage("echo")
        for words, bug in bugs().items():
            if set(words.split()) <= set(case.words) and self.misbehave(bug, case):
                return (*case.words, bug)
        return case.words

    def misbehave(self, bug, case):
        match bug:
            case "segfault":
                os.kill(os.getpid(), signal.SIGSEGV)
            case "abort":
                print(f"/src/lib/ops.c:{len(case.words)}: ASSERT(n < 4) failed", flush=True)
                os.abort()
            case "exit":
                os._exit(0)
            case "raise":
                raise KeyError(f"no weight '{case.words[0]}' among {len(case.words)}")
            case "babble":
                raise RuntimeError(f"job {''.join(random.choices('abcdefgh', k=12))} failed")
            case "wrong in company":
                return len(case.words) > 1
            case "refuse":
                raise UnsupportedError("not this")
            case "hang":
                subprocess.run([sys.executable, "-c", "import time; time.sleep(600)"])
            case "slow":
                time.sleep(0.2)
                return True
            case "pause":
                time.sleep(3)
            case "eat":
                hoard = []
                while len(hoard) < 200:
                    hoard.append(b"x" * (10 << 20))
                    time.sleep(0.005)
            case "flood":
                for _ in range(50):
                    os.write(1, b"\xff\x1b[2J" * 20_000)
            case "litter":
                tempfile.mkstemp()
            case "random":
                return random.random() < 0.3
            case "every third":  # as good as random, but the same in every run of a test
                with Path(os.environ["TOY_BUGS"] + ".calls").open("ab") as calls:
                    return calls.write(b".") and calls.tell() % 3 == 0
            case "wrong at level 1":
                return self.option(case, "level") == 1
        return bug == "wrong"

    def repro(self, case):
        return f"raise SystemExit({case.words!r})\n"


class Packed(Echo):
    traits = Traits(pack=8, stretch=16)
    is_spoilt = False

    def run_packed(self, cases):
        has_spoilt = Path(os.environ["TOY_BUGS"] + ".spoilt")
        if bugs().get("first worker") == "spoilt" and not has_spoilt.exists():
            has_spoilt.touch()
            self.is_spoilt = True
        if self.is_spoilt:
            return [("?",) for _ in cases]
        if bugs().get("shortcut") == "hides every bug":
            return [case.words for case in cases]
        shortcut_is_wrong = bugs().get("shortcut")
        return [("?",) if shortcut_is_wrong in case.words else self.run(case) for case in cases]
