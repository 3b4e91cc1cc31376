import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.commands import run_command

INFOS = """
from parityfuzz.targets import TargetInfo
ECHO = TargetInfo("echo", "toy:FAMILY", "toy:Echo", packages=("toy",))
PACKED = TargetInfo("packed", "toy:FAMILY", "toy:Packed")
LAYERED = TargetInfo("layered", "toy:FAMILY", "toy:Echo", shares_causes_of="echo")
ABSENT = TargetInfo("absent", "toy:FAMILY", "toy:Echo", packages=("no-such-package",))
"""
ENTRY_POINTS = """[parityfuzz.targets]
echo = toy_targets:ECHO
packed = toy_targets:PACKED
layered = toy_targets:LAYERED
absent = toy_targets:ABSENT
"""

# Under nohup, or in a shell's background, a child would inherit an ignored signal, but no handler.
for _number in signal.SIGHUP, signal.SIGINT:
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


class Project:
    """A user's folder, with the toy targets installed as a plug-in."""

    def __init__(self, root):
        self.root, self.corpus, self.scratch = root, root / "corpus", root / "scratch"
        site = root / "site"
        (site / "toy-1.0.dist-info").mkdir(parents=True)
        (site / "toy-1.0.dist-info/METADATA").write_text("Name: toy\nVersion: 1.0\n")
        (site / "toy-1.0.dist-info/entry_points.txt").write_text(ENTRY_POINTS)
        (site / "toy_targets.py").write_text(INFOS)
        shutil.copy(Path(__file__).with_name("toy.py"), site)
        self.scratch.mkdir()
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(site), str(Path(__file__).parents[1])]),
            "TOY_BUGS": str(root / "bugs"),
            "TMPDIR": str(self.scratch),
            "XDG_CACHE_HOME": str(root / "cache"),
            "PARITYFUZZ_DEBUG": "1",
        }
        self.plant({})

    def plant(self, bugs):
        (self.root / "bugs").write_text(json.dumps(bugs))

    def start(self, *arguments, module="parityfuzz", cwd=None, **keywords):
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=cwd or self.root,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **keywords,
        )

    def cli(self, *arguments, cwd=None, **keywords):
        if keywords:
            process = self.start(*arguments, cwd=cwd, **keywords)
            self.output, status = process.communicate(timeout=300)[0], process.returncode
        else:
            words = list(map(str, arguments))
            status, self.output = run_command(words, cwd or self.root, self.environment, 300)
        assert "Traceback" not in self.output
        return status

    def run(self, *arguments, cases=100, target="echo"):
        return self.cli("run", target, "--cases", cases, "--seed", 1, "--json", "out", *arguments)

    @property
    def summary(self):
        return json.loads((self.root / "out").read_text())

    @property
    def findings(self):
        return sorted((f["status"], f["kind"], *sorted(f["ops"])) for f in self.summary["findings"])

    @property
    def entries(self):
        return sorted(path.parent for path in self.corpus.glob("[!.]*/*/entry.json"))

    def move_to_another_cpu(self, entry):
        data = json.loads((entry / "entry.json").read_text())
        assert data["environment"]["simd"]
        data["environment"]["simd"] = "altivec"
        (entry / "entry.json").write_text(json.dumps(data))

    def snapshot(self):
        return {path: path.is_file() and path.read_bytes() for path in self.corpus.rglob("*")}

    def processes(self):
        """Those that this project's commands started, and that are still alive."""
        marker = self.environment["TOY_BUGS"]
        found = psutil.process_iter(["environ"])
        return [p for p in found if (p.info["environ"] or {}).get("TOY_BUGS") == marker]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
