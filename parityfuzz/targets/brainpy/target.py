"""Runs a case's script on BrainPy, and watches the caller's arguments."""

import contextlib
import importlib
import warnings
from typing import Any

import jax
import numpy as np

from parityfuzz.cases.runner import DELETED, DEVICES, Map, RunnerCase, RunnerObservation
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.quoting import quoted
from parityfuzz.targets.base import Target, UnavailableError, UnsupportedError, stage
from parityfuzz.targets.brainpy import script, tasks
from parityfuzz.targets.catalog import installed_version

_DEVICE_FLAG = (
    f'import os\n\nos.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count={DEVICES}"\n'
)
# Importing BrainPy computes with JAX, and a fork after that hangs. So each worker imports it, and
# only the slow imports beneath it are shared. Its units package imports the last two if it can.
_BENEATH = ("matplotlib.pyplot", "scipy.stats", "scipy.signal", "optax", "torch", "dask.array")


class BrainPy(Target[RunnerCase]):
    traits = Traits(stretch=24)

    def __init__(self) -> None:
        exec(_DEVICE_FLAG, {})
        for module in _BENEATH:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)

    def run(self, case: RunnerCase) -> RunnerObservation:
        call = case.call
        names: dict[str, Any] = {"__name__": "case"}
        if isinstance(call, Map):
            if call.function.startswith("cpu_") and not installed_version("pathos"):
                raise UnsupportedError("the cpu_* maps need pathos", [call.function])
            names["task"] = getattr(tasks, call.result)
        try:
            exec(script.IMPORTS, names)
        except ImportError as failure:
            raise UnavailableError(f"BrainPy does not import: {failure}") from failure
        stage("set up")
        exec(_script(case), names)
        before = _snapshot(names["given"])
        result, error = None, ""
        try:
            with warnings.catch_warnings(action="ignore"):
                stage(step := "construct")
                built = names["build"]()
                stage(step := "run")
                result = names["run"](built)
        except Exception as raised:
            error = f"{type(raised).__name__}: {raised}"[:1500]
        after = _snapshot(names["given"])
        if isinstance(call, Map) and call.clear_buffer:
            # That deleted BrainPy's own random key too, which the next case may need.
            names["bm"].random.seed(0)
        return RunnerObservation(before, after, result, step if error else "", error)

    def repro(self, case: RunnerCase) -> str:
        call = case.call
        if not isinstance(call, Map):
            return f"{script.IMPORTS}\n{_script(case)}"
        devices = _DEVICE_FLAG if call.function == "jax_parallelize_map" else ""
        task = quoted(getattr(tasks, call.result), "task")
        return f"{devices}{script.IMPORTS}\n\n{task}\n\n{_script(case).lstrip()}"


def _script(case: RunnerCase) -> str:
    call = case.call
    return script.map_script(call) if isinstance(call, Map) else script.simulation_script(call)


def _snapshot(given: dict[str, Any]) -> dict[str, str]:
    return {name: repr(_as_builtins(value)) for name, value in given.items()}


def _as_builtins(value: Any) -> Any:
    import brainpy.math as bm

    if isinstance(value, dict):
        return {key: _as_builtins(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_as_builtins, value))
    if isinstance(value, bm.Variable):  # the model's state, which a run is meant to change
        return "<a variable>"
    if isinstance(value, bm.Array | jax.Array | np.ndarray):
        array = value.value if isinstance(value, bm.Array) else value
        deleted = isinstance(array, jax.Array) and array.is_deleted()
        return DELETED if deleted else np.asarray(array).tolist()
    return value if isinstance(value, int | float | str) else f"<{type(value).__name__}>"
