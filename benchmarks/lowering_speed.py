"""The time of real models on ggml beside eager torch, on one thread, and where it goes.

    python -m benchmarks.lowering_speed [MODEL...]

All sides take turns in one process, and the figures are medians of CPU time, so that other work on
the machine touches them alike. The models are downloaded.
"""

import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ggml
import numpy as np
import torch

from benchmarks.lowering_models import MODELS
from parityfuzz import lowering
from parityfuzz.lowering.program import INPUT, TABLE, WEIGHT

ROUNDS = 11


def cpu_seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def profile(program: lowering.Program, model: Any) -> Counter[str]:
    """Seconds in each ggml function. Runs the interpreter's graph one node at a time."""
    context = ggml.ggml_init(ggml.ggml_init_params(2**20, None, True))
    single = ggml.ggml_new_graph_custom(context, 1, False)
    seconds: Counter[str] = Counter()
    calls = [call for call in program.calls if call.function not in (INPUT, TABLE, WEIGHT)]
    for index, call in enumerate(calls):
        ggml.ggml_graph_clear(single)
        ggml.ggml_graph_add_node(single, ggml.ggml_graph_node(model._graph, index))
        seconds[call.function] += cpu_seconds(
            ggml.ggml_backend_graph_compute, model._backend, single
        )
    ggml.ggml_free(context)
    return seconds


def measure(name: str) -> None:
    module, inputs, _ = MODELS[name]()
    exported = torch.export.export(module, inputs)
    sides, programs, megabytes = {"torch": module}, {}, {}
    for dtype in ("float32", "float16"):
        programs[dtype] = lowering.lower(exported, weights_dtype=dtype)
        with tempfile.TemporaryDirectory() as folder:
            lowering.save(programs[dtype], Path(folder, "model.json"))
            sides[dtype] = lowering.load(Path(folder, "model.json"))
            megabytes[dtype] = Path(folder, "model.gguf").stat().st_size / 1e6
    with torch.inference_mode():
        expected = module(*inputs).numpy()
        errors = {dtype: np.abs(sides[dtype](*inputs)[0] - expected).max() for dtype in programs}
        rounds = [{k: cpu_seconds(run, *inputs) for k, run in sides.items()} for _ in range(ROUNDS)]
    medians = {side: statistics.median(times[side] for times in rounds) for side in sides}
    print(f"{name}, inputs of {list(inputs[0].shape)}: torch {medians['torch'] * 1e3:.0f} ms")
    for dtype, program in programs.items():
        seconds = profile(program, sides[dtype])
        shares = (f"{f} {spent / seconds.total():.0%}" for f, spent in seconds.most_common(4))
        print(
            f"  {dtype} weights, {megabytes[dtype]:.0f} MB: {medians[dtype] * 1e3:.0f} ms, "
            f"{medians[dtype] / medians['torch']:.2f} times torch, error {errors[dtype]:.2g}\n"
            f"    {', '.join(shares)}"
        )


def main() -> None:
    torch.set_num_threads(1)
    print(f"ggml {ggml.ggml_version().decode()}, GGML_LLAMAFILE={ggml.ggml_cpu_has_llamafile()}")
    for name in sys.argv[1:] or ["minilm", "resnet-50"]:
        measure(name)


if __name__ == "__main__":
    main()
