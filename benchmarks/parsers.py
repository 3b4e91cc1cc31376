"""Fuzz the parsers that we wrote, with atheris. Each may refuse its input, and nothing else.

python -m benchmarks.parsers NAME [libFuzzer flags, such as -max_total_time=60]

NAME is a key of PARSERS. `gguf` is the lowering's loader: the interpreter gets every input, and
`gguf-cpp` gives each to the C++ runner too, which must agree.
"""

import contextlib
import functools
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np
import safetensors.numpy

with atheris.instrument_imports(include=["parityfuzz"]):
    from parityfuzz import pyproject
    from parityfuzz.cases.base import BadInputError
    from parityfuzz.checks.pte_file import parse_program, parse_weights
    from parityfuzz.checks.safetensors_header import parse_header
    from parityfuzz.lowering import CorruptWeightsError
    from parityfuzz.lowering.files import read_program
    from parityfuzz.lowering.runners import native
    from parityfuzz.lowering.runners.interpreter import Interpreter
    from parityfuzz.store import entry

ROOT = Path(__file__).parent.parent
SAVED = ROOT / "tests/lowering/saved/2"
PROGRAM = read_program(SAVED / "model.json")
SCRATCH = tempfile.TemporaryDirectory()


def entry_seeds():
    files = (ROOT / "corpus").glob("*/*/entry.json")
    return [file.read_bytes() for file in files if file.stat().st_size < 8000]


def config_seeds():
    return [b'[tool.parityfuzz]\ntargets = ["ggml"]\ntime = "1h30m"\njobs = 2\ncorpus = "bugs"\n']


def safetensors_seeds():
    tensors = {"a": np.ones(3, np.uint8), "b": np.ones((2, 0)), "c": np.ones((1, 2), np.float32)}
    return [safetensors.numpy.save(tensors, {"format": "pt"})]


def executorch_seeds(suffix):
    return lambda: [file.read_bytes() for file in (ROOT / "tests/checks/pte").rglob(f"*{suffix}")]


def gguf_seeds():
    return [(SAVED / "model.gguf").read_bytes()]


@functools.cache
def cpp_runner():
    return native.build([PROGRAM], Path(SCRATCH.name))


def gguf_loads(data, load=lambda path: Interpreter(PROGRAM, path)):
    (path := Path(SCRATCH.name, "model.gguf")).write_bytes(data)
    try:
        load(path).close()
    except CorruptWeightsError:
        return False
    return True


def gguf_in_both_runners(data):
    in_cpp = gguf_loads(data, lambda path: native.Native(PROGRAM, cpp_runner(), 0, path))
    assert in_cpp == gguf_loads(data)


PARSERS = {
    "entry": (lambda data: entry.from_json(data, "input").case, entry_seeds),
    "config": (lambda data: pyproject.parse_pyproject(data, "input"), config_seeds),
    "safetensors": (lambda data: parse_header(data, len(data)), safetensors_seeds),
    "pte": (parse_program, executorch_seeds(".pte")),
    "ptd": (parse_weights, executorch_seeds(".ptd")),
    "gguf": (gguf_loads, gguf_seeds),
    "gguf-cpp": (gguf_in_both_runners, gguf_seeds),
}


def main(name, *flags):
    parse, seeds = PARSERS[name]

    def one_input(data):
        with contextlib.suppress(BadInputError):
            parse(data)

    inputs = Path(tempfile.gettempdir(), f"parityfuzz-parser-{name}")
    inputs.mkdir(exist_ok=True)
    for index, seed in enumerate(seeds()):
        (inputs / f"seed-{index}").write_bytes(seed)
    atheris.Setup([name, f"-artifact_prefix={inputs}/", *flags, str(inputs)], one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
