"""Coverage guidance. libFuzzer runs inside a worker, and only proposes bytes.

The job turns them into a case and sends that back, to be run while libFuzzer watches. So
judging, reduction and crash handling are those of any other run.
"""

import contextlib
import gc
import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import FunctionType, ModuleType

from parityfuzz.targets.base import UnavailableError
from parityfuzz.worker.loop import Worker
from parityfuzz.worker.wire import Channel

# Crashes, hangs and memory are the engine's to judge. atheris takes a timeout of 0 literally.
_FLAGS = [
    *(f"-handle_{name}=0" for name in ("segv", "bus", "abrt", "ill", "fpe")),
    *("-timeout=10000000", "-rss_limit_mb=0", "-report_slow_units=1000000"),
    *("-len_control=0", "-max_len=2048", "-verbosity=0"),
]
# An input is the generator's choices, and then this mark and a random number for each mutation.
_MARK = b"\xffmut\xff"
_MUTATION_SHARE, _MOST_MUTATIONS = 0.5, 3


def split_input(data: bytes) -> tuple[bytes, list[bytes]]:
    choices, *mutations = data.split(_MARK)
    return choices, mutations


def next_input(data: bytes, max_size: int, seed: int) -> bytes:
    """Another byte gives a graph that differs from there on. A mutation changes one detail."""
    import atheris

    (choices, mutations), chance = split_input(data), random.Random(seed)
    longer = _MARK.join([choices, *mutations[: _MOST_MUTATIONS - 1], chance.randbytes(4)])
    if chance.random() < _MUTATION_SHARE and len(longer) <= max_size:
        return longer
    return bytes(atheris.Mutate(choices, max_size))


def instrument(prefixes: Sequence[str], adapters: Sequence[str]) -> None:
    """Count branches in the loaded modules under `prefixes`, and in a user's adapter."""
    try:
        import atheris
    except ImportError as error:
        raise UnavailableError(
            "--guided needs atheris in the target's Python, and that runs on Linux x86-64"
        ) from error
    namespaces = {id(vars(module)) for module in _modules(prefixes, adapters)}
    gc.unfreeze()  # the collector also knows the functions that only a registry holds
    functions = [
        f for f in gc.get_objects() if type(f) is FunctionType and id(f.__globals__) in namespaces
    ]
    gc.freeze()
    if not functions:
        raise UnavailableError("it has no Python code for --guided to follow: leave the flag out")
    for function in functions:
        with contextlib.suppress(Exception):  # atheris rejects a few rare forms of bytecode
            atheris.instrument_func(function)


def _modules(prefixes: Sequence[str], adapters: Sequence[str]) -> Iterator[ModuleType]:
    files = {str(Path(location).resolve()) for location in adapters}
    for name, module in list(sys.modules.items()):
        if (
            name.startswith((*prefixes, *adapters))
            or getattr(module, "__dict__", {}).get("__file__") in files
        ):
            yield module


def serve(worker: Worker, connection: Channel, inputs: Path) -> None:
    """Offer an input, then run one case, for ever. Inputs that reach new code stay in `inputs`."""
    import atheris

    def one_input(data: bytes) -> None:
        connection.send(data)
        worker.serve_one()

    inputs.mkdir(parents=True, exist_ok=True)
    flags = ["parityfuzz", *_FLAGS, f"-artifact_prefix={inputs.parent}/", str(inputs)]
    atheris.Setup(flags, one_input, custom_mutator=next_input)
    atheris.Fuzz()
