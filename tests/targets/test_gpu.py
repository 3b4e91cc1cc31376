from parityfuzz.sandbox.session import Session
from parityfuzz.targets.catalog import all_targets, find_target

TELLS_ITS_DEVICES = """
import os
from toy import Echo

class Tells(Echo):
    def environment(self):
        return {name: os.getenv(name) for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS")}
"""


def test_only_our_own_targets_are_kept_from_the_gpu(project, monkeypatch):
    (project.root / "site/tells.py").write_text(TELLS_ITS_DEVICES)
    for name in "PYTHONPATH", "TOY_BUGS":
        monkeypatch.setenv(name, project.environment[name])
    monkeypatch.syspath_prepend(project.root / "site")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)

    def seen_with(info):
        stand_in = type(info)("tells", "toy:FAMILY", "tells:Tells", environment=info.environment)
        with Session(stand_in) as session:
            return [session.ready.environment[n] for n in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS")]

    assert seen_with(find_target("xnnpack")) == ["", "cpu"]
    for theirs in "echo", "torch:a.py:f", "jax:a.py:f":
        assert seen_with(find_target(theirs)) == ["3", None]
    ours = [info for info in all_targets() if info.factory.startswith("parityfuzz.")]
    assert {info.environment["CUDA_VISIBLE_DEVICES"] for info in ours} == {""}
