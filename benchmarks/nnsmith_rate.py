"""NNSmith 0.1.0 on ten-op graphs: prints its graphs per CPU second, start-up left out.

python -m benchmarks.nnsmith_rate generate|torchjit|onnxruntime SECONDS [FOLDER_FOR_REPORTS [SEED]]
"""

import functools
import logging
import os
import random
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

OPS = 10
MEMORY = 8 << 30  # some of its cases would take the whole machine's


def generator():
    from nnsmith.graph_gen import model_gen
    from nnsmith.materialize import Model
    from nnsmith.narrow_spec import auto_opset

    opset = auto_opset(Model.init("torch", backend_target="cpu"), vulops=False)
    seeds = random.Random(1)

    def step():
        try:
            graph = model_gen(opset, max_nodes=OPS, seed=seeds.getrandbits(32)).make_concrete()
        except Exception:  # its own loop skips these too
            return 0
        return graph.n_compute_inst() >= OPS

    return step


def loop(backend, reports, seed):
    import nnsmith
    import onnx
    import torch
    from nnsmith.cli.fuzz import FuzzingLoop
    from omegaconf import OmegaConf

    # Its ONNX path relies on two behaviours of 2023.
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    onnx._serialize = lambda proto: proto.SerializeToString()
    config = OmegaConf.load(Path(nnsmith.__file__).parent / "config" / "main.yaml")
    config.model.type = "onnx" if backend == "onnxruntime" else "torch"
    config.backend.type = backend
    config.mgen.update(max_nodes=OPS)
    config.fuzz.update(time=1, seed=seed, root=reports)
    fuzzing = FuzzingLoop(config)

    def step():
        before = fuzzing.status.n_testcases
        fuzzing.run()
        return fuzzing.status.n_testcases - before

    step()  # the first gradient search imports for seconds
    return step


def main(stage, seconds, reports=None, seed=1):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch:
        reports = reports or f"{scratch}/reports"
        step = generator() if stage == "generate" else loop(stage, reports, int(seed))
        graphs, start = 0, time.process_time()
        while time.process_time() - start < float(seconds):
            graphs += step()
        print(graphs / (time.process_time() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
