"""A storage case as Python source. The target and repro.py run the same text."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parityfuzz.cases.storage import (
    SAFETENSORS_DTYPES,
    WIDEST_ITEM,
    Block,
    StorageCase,
    Weight,
)


def imports(case: StorageCase) -> list[str]:
    loader = ["from safetensors.torch import load_file"] * _has_file(case)
    return ["import mmap", "from pathlib import Path", "import torch", *loader]


def build_module(case: StorageCase, folder: Path) -> tuple[Any, list[Any]]:
    """The case's `torch.nn.Module`, and the paths and memory maps that its weights came from."""
    scope: dict[str, Any] = {}
    # Safe to execute: a family validates dtypes and roles, and all else goes through repr.
    exec("\n".join([*imports(case), *build_lines(case)]), scope)
    built: tuple[Any, list[Any]] = scope["build"](folder)
    return built


def build_lines(case: StorageCase) -> Iterator[str]:
    """The source of `build(folder)`."""
    yield "def build(folder):"
    yield "    module, sources = torch.nn.Module(), []"
    body = [*_submodules(case), *(_file(case) if _has_file(case) else ())]
    for index, block in enumerate(case.blocks):
        body += _storage(block, index)
        for weight in block.weights:
            body += _weight(weight)
    yield from (f"    {line}" for line in body)
    yield "    return module, sources"


def _has_file(case: StorageCase) -> bool:
    return any(block.in_file for block in case.blocks)


def _submodules(case: StorageCase) -> Iterator[str]:
    names = [name.split(".") for weight in case.weights for name in weight.names]
    paths = [".".join(parts[:end]) for parts in names for end in range(1, len(parts))]
    for path in dict.fromkeys(paths):
        owner, name = _owner(path)
        yield f"{owner}.add_module({name!r}, torch.nn.Module())"


def _owner(path: str) -> tuple[str, str]:
    parent, _, name = path.rpartition(".")
    return f"module.get_submodule({parent!r})" if parent else "module", name


def _file(case: StorageCase) -> Iterator[str]:
    entries: dict[str, Any] = {}
    data = b""
    for index, block in enumerate(case.blocks):
        if block.in_file:
            first = block.weights[0]
            entries[f"t{index}"] = {
                "dtype": SAFETENSORS_DTYPES[first.dtype],
                "shape": [block.size // first.item_size],
                "data_offsets": [len(data), len(data) + block.size],
            }
            data += bytes.fromhex(block.data).ljust(block.size, b"\0")

    def header(note: str) -> bytes:
        fields = {"__metadata__": {"note": note}, **entries}
        return json.dumps(fields, separators=(",", ":")).encode()

    filler = (case.header_remainder - 8 - len(header(""))) % WIDEST_ITEM
    yield f"header = {header('x' * filler)!r}"
    yield 'sources.append(path := Path(folder, "model.safetensors"))'
    yield f'path.write_bytes(len(header).to_bytes(8, "little") + header + {_bytes(data.hex())})'
    yield "loaded = load_file(path)"


def _storage(block: Block, index: int) -> Iterator[str]:
    if block.in_file:
        yield f"storage = loaded['t{index}'].untyped_storage()"
    elif not block.size:
        yield "storage = torch.UntypedStorage(0)"
    else:
        yield f"sources.append(memory := mmap.mmap(-1, {block.shift} + {block.size}))"
        if block.data:
            yield f"memory.write(bytes({block.shift}) + {_bytes(block.data)})"
        buffer = f"torch.frombuffer(memory, dtype=torch.uint8, offset={block.shift})"
        yield f"storage = {buffer}.untyped_storage()"


def _bytes(data: str) -> str:
    return f"bytes.fromhex({data!r})"


def _weight(weight: Weight) -> Iterator[str]:
    layout = weight.layout
    storage = "storage" if weight.slice_from is None else f"storage[{weight.slice_from}:]"
    place = f"{storage}, {layout.storage_offset}, {layout.shape}, {layout.strides}"
    yield f"tensor = torch.empty(0, dtype=torch.{weight.dtype}).set_({place})"
    if weight.role == "parameter":
        yield f"tensor = torch.nn.Parameter(tensor, requires_grad={weight.requires_grad})"
    elif weight.requires_grad:
        yield "tensor.requires_grad_()"
    for owner, name in map(_owner, weight.names):
        if weight.role == "parameter":
            yield f"{owner}.register_parameter({name!r}, tensor)"
        else:
            yield f"{owner}.register_buffer({name!r}, tensor, persistent={weight.role == 'buffer'})"
