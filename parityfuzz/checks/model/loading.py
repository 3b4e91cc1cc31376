"""From a user's .py or .pt2 file to an exported program with its example inputs."""

import contextlib
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram

from parityfuzz.cases.base import BadInputError
from parityfuzz.targets.base import UnavailableError
from parityfuzz.targets.user_code import load_module


class LoadedModel(NamedTuple):
    program: ExportedProgram
    target: str | None = None  # the file's TARGET


def load_model(path: Path) -> LoadedModel:
    if not path.is_file():
        raise BadInputError(f"there is no file {path}: check the path")
    return _load_archive(path) if path.suffix.lower() == ".pt2" else _load_source(path)


def _load_archive(path: Path) -> LoadedModel:
    if not zipfile.is_zipfile(path):
        raise BadInputError(
            f"{path} is no .pt2 archive, or is cut short: write it with torch.export.save"
        )
    with _explained(f"{path} does not load", "write it with torch.export.save of this torch"):
        program = torch.export.load(path)
    if program.example_inputs is None:
        raise BadInputError(f"{path} holds no example inputs: save it with them")
    return LoadedModel(program)


def _load_source(path: Path) -> LoadedModel:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # the same random weights and inputs in every run
        try:
            file = load_module(str(path))
        except UnavailableError as error:
            raise BadInputError(str(error)) from error
        for name in ("Model", "inputs"):
            if not callable(getattr(file, name, None)):
                raise BadInputError(
                    f"{path} has no `{name}`: a model file defines a class `Model` and a "
                    "function `inputs()`"
                )
        with _explained(f"Model() of {path} fails", "it must need no arguments"):
            model = file.Model()
        with _explained(f"inputs() of {path} fails", "it must return the model's arguments"):
            args, kwargs = _arguments(file.inputs())
    if not isinstance(model, torch.nn.Module):
        raise BadInputError(f"Model of {path} must be a torch.nn.Module")
    target = getattr(file, "TARGET", None)
    if not isinstance(target, str | None):
        raise BadInputError(f"TARGET of {path} must be a target's name, not {target!r}")
    with _explained(f"{path} does not export", "mend it until torch.export.export takes it"):
        return LoadedModel(torch.export.export(model.eval(), args, kwargs), target)


def _arguments(given: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(given, Mapping):
        return (), dict(given)
    return ((given,) if isinstance(given, torch.Tensor) else tuple(given)), {}


@contextlib.contextmanager
def _explained(what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise BadInputError(f"{what} ({type(error).__name__}: {reason}): {remedy}") from error
