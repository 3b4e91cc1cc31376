"""A safetensors writer and loader, each against an independent reading of the file's bytes."""

import json
import math
from collections.abc import Iterator

from parityfuzz.cases.array import Array
from parityfuzz.cases.tensorfile import (
    DTYPES,
    RESERVED_NAME,
    TensorFileCase,
    TensorFileObservation,
)
from parityfuzz.cases.verdict import Failure, Kind, Severity, Verdict

REFUSES = "the writer refuses plain tensors"
MUTATED = "the writer mutates the caller's argument"
MALFORMED = "the written file is malformed"
WRITES_WRONG = "the file holds other tensors than were saved"
WRITES_WRONG_METADATA = "the file holds other metadata than was saved"
CANNOT_LOAD = "a valid file does not load"
LOADS_WRONG = "the loaded tensors differ from the file's"
LOADS_WRONG_METADATA = "the loaded metadata differs from the file's"
FILE_CHANGED = "writing to a loaded tensor changes the file"

_CLAUSES: dict[str, tuple[Kind, str, Severity]] = {
    REFUSES: ("error", "write", Severity.ERROR),
    MUTATED: ("contract", "write", Severity.CONTRACT),
    MALFORMED: ("mismatch", "write", Severity.WRONG_RESULT),
    WRITES_WRONG: ("mismatch", "write", Severity.WRONG_RESULT),
    WRITES_WRONG_METADATA: ("mismatch", "write", Severity.WRONG_RESULT),
    CANNOT_LOAD: ("error", "load", Severity.ERROR),
    LOADS_WRONG: ("mismatch", "load", Severity.WRONG_RESULT),
    LOADS_WRONG_METADATA: ("mismatch", "load", Severity.WRONG_RESULT),
    FILE_CHANGED: ("contract", "load", Severity.CONTRACT),
}
_BY_CODE = {code: (dtype, size) for dtype, (code, size) in DTYPES.items()}


def read(file: bytes) -> tuple[dict[str, Array], dict[str, str]]:
    """The tensors and the metadata, by the format's description. ValueError if it is malformed."""
    start = 8 + int.from_bytes(file[:8], "little")
    try:
        fields = json.loads(file[8:start], object_pairs_hook=_without_repeats)
        metadata = fields.pop(RESERVED_NAME, None) or {}
        if not all(isinstance(value, str) for value in metadata.values()):
            raise ValueError("its metadata is not text")
        tensors, end = {}, 0
        for name, field in sorted(fields.items(), key=lambda item: item[1]["data_offsets"]):
            dtype, itemsize = _BY_CODE[field["dtype"]]
            begin, end = end, end + math.prod(field["shape"]) * itemsize
            if field["data_offsets"] != [begin, end]:
                raise ValueError(f"the offsets of {name!r} leave a hole or an overlap")
            tensors[name] = Array(dtype, tuple(field["shape"]), file[start + begin : start + end])
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"its header is not a table of tensors ({error!r})") from error
    if start + end != len(file):
        raise ValueError("its length is not the one that its header declares")
    return tensors, metadata


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(dict(pairs)) != len(pairs):
        raise ValueError("its header repeats a key")
    return dict(pairs)


def judge(case: TensorFileCase, seen: TensorFileObservation) -> Verdict:
    failures = [_failure(MUTATED, f"`{name}` changed", argument=name) for name in seen.mutated[:1]]
    if seen.write_error:
        if not _may_refuse(case):
            failures.append(_failure(REFUSES, seen.write_error))
        refusal = "the writer refuses tied tensors, views or a reserved name"
        return Verdict(tuple(failures), unsupported="" if failures else refusal)
    try:
        stored, metadata = read(seen.file)
    except ValueError as error:
        return Verdict((*failures, _failure(MALFORMED, str(error))))
    failures += [*_judge_writer(case, stored, metadata), *_judge_loader(seen, stored, metadata)]
    return Verdict(tuple(failures), counts={"tensors": len(stored)})


def _may_refuse(case: TensorFileCase) -> bool:
    return any(t.tied or t.layout != "row-major" or t.name == RESERVED_NAME for t in case.tensors)


def _judge_writer(
    case: TensorFileCase, stored: dict[str, Array], metadata: dict[str, str]
) -> Iterator[Failure]:
    saved, notes = {tensor.name: tensor.values for tensor in case.tensors}, dict(metadata)
    if case.writer == "torch.save_model":  # it keeps one of tied tensors, and notes which
        for dropped in saved.keys() - stored.keys():
            if stored.get(metadata.get(dropped, "")) == saved[dropped]:
                del saved[dropped], notes[dropped]
    if failure := _difference(WRITES_WRONG, saved, stored):
        yield failure
    elif notes != (case.metadata or {}):
        yield _failure(WRITES_WRONG_METADATA, "", repr(case.metadata), repr(metadata))


def _judge_loader(
    seen: TensorFileObservation, stored: dict[str, Array], metadata: dict[str, str]
) -> Iterator[Failure]:
    if seen.load_error:
        yield _failure(CANNOT_LOAD, seen.load_error)
        return
    if failure := _difference(LOADS_WRONG, stored, seen.loaded):
        yield failure
    if (seen.metadata or {}) != metadata:
        yield _failure(LOADS_WRONG_METADATA, "", repr(metadata), repr(seen.metadata))
    if seen.file_changed:
        yield _failure(FILE_CHANGED, "the file's bytes differ after the tensors were zeroed")


def _difference(symptom: str, expected: dict[str, Array], got: dict[str, Array]) -> Failure | None:
    def text(values: Array | None) -> str:
        return "nothing" if values is None else f"{values} {values.numpy().ravel()[:8].tolist()}"

    for name in sorted(expected.keys() | got.keys()):
        if expected.get(name) != got.get(name):
            texts = text(expected.get(name)), text(got.get(name))
            return _failure(symptom, f"the tensor {name!r} differs", *texts, name=name)
    return None


def _failure(
    symptom: str, message: str, expected: str = "", seen: str = "", **detail: str
) -> Failure:
    kind, stage, severity = _CLAUSES[symptom]
    return Failure(kind, stage, symptom, severity, message[:1500], expected, seen, detail)
