"""The worker's entry into this folder."""

from typing import Any

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.shipped import ArtifactRun, ModuleRun, OpaqueRun, Shipped
from parityfuzz.targets.base import Target


def run_shipped(target: Target[Graph], case: Shipped) -> Any:
    # Imported late, since most targets never get such a case, and some have no torch.
    from parityfuzz.targets.shipped import artifact_run, module_run

    if isinstance(case, ModuleRun):
        return module_run.run_module(target, case)
    if isinstance(case, OpaqueRun):
        return module_run.run_opaque(target, case)
    assert isinstance(case, ArtifactRun)
    return artifact_run.run_artifact(target, case)
