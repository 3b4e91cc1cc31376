"""Fuzz the parsers that we wrote, with atheris. Each may raise BadInputError, and nothing else.

python -m benchmarks.parsers entry|config|safetensors [libFuzzer flags, such as -max_total_time=60]
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np
import safetensors.numpy

with atheris.instrument_imports(include=["parityfuzz"]):
    from parityfuzz import pyproject
    from parityfuzz.cases.base import BadInputError
    from parityfuzz.checks.safetensors_header import parse_header
    from parityfuzz.store import entry

ROOT = Path(__file__).parent.parent


def entry_seeds():
    files = (ROOT / "corpus").glob("*/*/entry.json")
    return [file.read_bytes() for file in files if file.stat().st_size < 8000]


def config_seeds():
    return [b'[tool.parityfuzz]\ntargets = ["ggml"]\ntime = "1h30m"\njobs = 2\ncorpus = "bugs"\n']


def safetensors_seeds():
    tensors = {"a": np.ones(3, np.uint8), "b": np.ones((2, 0)), "c": np.ones((1, 2), np.float32)}
    return [safetensors.numpy.save(tensors, {"format": "pt"})]


PARSERS = {
    "entry": (lambda data: entry.from_json(data, "input").case, entry_seeds),
    "config": (lambda data: pyproject.parse_pyproject(data, "input"), config_seeds),
    "safetensors": (lambda data: parse_header(data, len(data)), safetensors_seeds),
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
