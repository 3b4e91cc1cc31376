"""A corpus entry: one cause, and what it takes to see it again. See docs/corpus.md."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from parityfuzz.cases.base import BadInputError, Record
from parityfuzz.cases.verdict import Failure
from parityfuzz.store import codec, titles
from parityfuzz.store.damage import check_checkout, damaged
from parityfuzz.store.witness import Witness
from parityfuzz.targets.catalog import all_targets

FORMAT = 3
ENTRY_FILE = "entry.json"
MAX_JSON_BYTES = 16 << 20
MAX_FOLDER_BYTES = 2 << 30
MAX_NESTING = 64
NOTES = ("title", "link", "muted", "missing_feature")  # the fields that people write
_WIDTH = 100

State = Literal["open", "flaky", "fixed"]
Reach = Literal["ordinary", "exotic"]


class Origin(Record, frozen=True):
    date: str = ""  # ISO 8601, UTC
    seed: int | None = None
    index: int | None = None
    directory: str = ""  # that an adapter's path is relative to: see store/adapters.py


class PassGraphs(Record, frozen=True):
    """The target's own graph around the guilty pass, in lines."""

    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # empty where the pass leaves no graph, but an error


class Entry(Record, frozen=True, kw_only=True):
    format: int
    id: str
    target: str
    family: str
    state: State
    unreported: Literal["", "new", "regressed"] = ""  # until a summary has shown it
    not_run: str = ""  # why its case could no longer be compared, when it was last replayed
    title: str = ""
    link: str = ""
    muted: str = ""  # the reason
    missing_feature: bool = False  # a person's judgement: the target never claimed to do this
    reduced: bool
    studied: bool = False  # the experiments on its witness were finished
    grown: bool = False  # see triage/growing.py
    reach: Reach = "exotic"  # until its case is seen to be ordinary
    oddities: tuple[str, ...] = ()  # what its case has that a real model seldom does
    models: tuple[str, ...] | None = None  # the architectures that meet it; None until examined
    witness: Witness  # in the file, its fields stand among these
    cured_by: tuple[str, ...] = ()  # "option=value", as are the next two
    fails_with: tuple[str, ...] = ()  # the case's own values too
    refused_with: tuple[str, ...] = ()
    second_opinion: str = ""
    pass_graphs: PassGraphs | None = None  # None until they are looked for
    program: tuple[str, ...]  # lines
    diagram: tuple[tuple[str, tuple[int, ...]], ...] = ()
    versions: dict[str, str] = {}
    environment: dict[str, str] = {}
    origin: Origin = Origin()
    script_digest: str = ""  # of repro.py as we wrote it
    witnesses: tuple[Witness, ...] = ()  # further ones, with triggers of their own
    files: dict[str, bytes] = {}  # those beside entry.json, and no part of it

    @property
    def failure(self) -> Failure:
        return self.witness.failure

    @property
    def ops(self) -> tuple[str, ...]:
        return self.witness.ops

    @property
    def stored_case(self) -> dict[str, Any]:
        return self.witness.stored_case

    @property
    def all_witnesses(self) -> tuple[Witness, ...]:
        """Until it is studied, a case is evidence of no more than its own facts."""
        own = self.witness if self.studied else replace(self.witness, trigger=self.witness.facts)
        return own, *self.witnesses

    @property
    def lacks_pass_graphs(self) -> bool:
        return self.pass_graphs is None and bool(self.witness.blame.guilty_pass)

    @property
    def lacks_models(self) -> bool:
        has_a_trigger = self.studied or self.state == "fixed"  # a fixed bug needs none to meet none
        return self.models is None and self.family == "graph" and has_a_trigger

    @property
    def headline(self) -> str:
        """The title that a person gave it, or else one from its evidence."""
        witness = self.witness if self.studied else replace(self.witness, trigger=())
        writers = {"graph": titles.graph_title, "architecture": titles.architecture_title}
        return self.title or writers.get(self.family, titles.generic_title)(witness)

    @property
    def case(self) -> Any:
        return self.case_of(self.witness)

    def case_of(self, witness: Witness) -> Any:
        """The decoded case. This imports its family, and so perhaps a framework."""
        from parityfuzz.families import load_family

        try:
            if not self.family.isidentifier() and self.family not in {
                t.family for t in all_targets()
            }:
                raise BadInputError(f"no installed target has its family {self.family!r}")
            family = load_family(self.family)
            case = codec.decode_case(family.case_type, witness.stored_case, self.files)
            family.validate(case)
        except BadInputError as error:
            file = "" if codec.TENSOR_FILE in str(error) else f" (in {ENTRY_FILE})"
            raise damaged(self.id, f"{error}{file}") from error
        return case


def reach_of(oddities: Collection[str], models: Collection[str] | None = None) -> Reach:
    """A model that meets a bug outweighs what is odd about its case."""
    return "exotic" if oddities and not models else "ordinary"


def slug(text: str) -> str:
    """`text` as part of a file name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:60]


def make_id(ops: Iterable[str], *identity: Any) -> str:
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]
    return "-".join(filter(None, [slug("-".join(list(dict.fromkeys(ops))[:3])), digest]))


def to_json(entry: Entry) -> bytes:
    data: dict[str, Any] = {}
    for name, value in codec.spell_floats(msgspec.to_builtins(replace(entry, files={}))).items():
        data.update(value if name == "witness" else {name: value})
    data.pop("files", None)
    return (_compact(data, "") + "\n").encode(errors="backslashreplace")


def _compact(data: Any, indent: str) -> str:
    """JSON with whatever fits, and every list of numbers, on one line."""
    line = json.dumps(data, ensure_ascii=False, allow_nan=False)
    if len(indent) + len(line) <= _WIDTH or not isinstance(data, (dict, list)):
        return line
    inner = indent + "  "
    if isinstance(data, dict):
        items = [f"{_compact(key, '')}: {_compact(value, inner)}" for key, value in data.items()]
    elif any(isinstance(item, (int, float)) for item in data):
        return line
    else:
        items = [_compact(item, inner) for item in data]
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{line[-1]}"


def from_json(content: bytes, name: str) -> Entry:
    """Raises BadInputError, and nothing else, whatever `content` is."""
    try:
        data = json.loads(content)
        _check_nesting(data)
        version = data.get("format") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise BadInputError(
                f"the entry {name} has format {version}, and this parityfuzz reads formats up to "
                f"{FORMAT}: upgrade parityfuzz"
            )
        fields = _migrated(msgspec.convert(data, dict[str, Any]))
        own = {name: fields.pop(name) for name in Witness.__struct_encode_fields__ & fields.keys()}
        entry = msgspec.convert(fields | {"witness": msgspec.convert(own, Witness)}, Entry)
    except RecursionError:
        raise damaged(name, f"{ENTRY_FILE} nests deeper than {MAX_NESTING} levels") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise damaged(name, f"{error} (in {ENTRY_FILE})") from error
    if entry.format < 1 or not re.fullmatch(r"[\w-]+", entry.id, re.ASCII):
        raise damaged(name, f"the format or the id in {ENTRY_FILE} is not valid")
    witnesses = tuple(map(_with_floats, entry.witnesses))
    return replace(entry, format=FORMAT, witness=_with_floats(entry.witness), witnesses=witnesses)


def _migrated(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 2 repeated some of a trigger in `sets_apart`, and only its own case had a `blame`.

    A graph had one `feature`.
    """
    if fields.get("format") == 2:
        further = msgspec.convert(fields.get("witnesses", []), list[dict[str, Any]])
        for witness in (fields, *further):
            witness.pop("sets_apart", None)
            if "guilty_pass" in witness:
                witness["blame"] = {"guilty_pass": witness.pop("guilty_pass")}
            if fields.get("family") == "graph":
                case = witness["case"] = msgspec.convert(witness.get("case"), dict[str, Any])
                if feature := case.pop("feature", ""):
                    case["features"] = [feature]
        fields["witnesses"] = further
    return fields


def _with_floats(witness: Witness) -> Witness:
    detail = codec.read_floats(witness.failure.detail)
    return replace(witness, failure=replace(witness.failure, detail=detail))


def _check_nesting(data: Any) -> None:
    level = [data]
    for _ in range(MAX_NESTING):
        nested = [item for item in level if isinstance(item, (dict, list))]
        level = [i for item in nested for i in (item.values() if isinstance(item, dict) else item)]
        if not level:
            return
    raise RecursionError


def read_entry(folder: Path) -> Entry:
    try:
        sizes = {path.name: path.stat().st_size for path in folder.iterdir() if path.is_file()}
        if ENTRY_FILE not in sizes:
            raise damaged(folder, f"it has no {ENTRY_FILE}")
        if sizes.pop(ENTRY_FILE) > MAX_JSON_BYTES:
            raise damaged(folder, f"{ENTRY_FILE} is past the limit of {MAX_JSON_BYTES >> 20} MiB")
        if sum(sizes.values()) > MAX_FOLDER_BYTES:
            raise damaged(folder, f"its files are past the limit of {MAX_FOLDER_BYTES >> 30} GiB")
        names = [ENTRY_FILE, *(name for name in sizes if not name.startswith("."))]
        files = {name: (folder / name).read_bytes() for name in names}
    except OSError as error:
        raise BadInputError(f"cannot read {error.filename or folder}: {error.strerror}") from error
    check_checkout(folder, files)
    entry = from_json(files.pop(ENTRY_FILE), str(folder))
    return replace(entry, files=files)
