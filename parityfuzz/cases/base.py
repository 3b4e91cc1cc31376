"""What the cases of every family share."""

import msgspec

Option = bool | int | str
OP_FACT = "op: "  # begins a fact that names a computation, however its op is spelled
EDGE_FACT = "edge: "  # begins a fact that says which op feeds which


class BadInputError(Exception):
    """The user's input cannot be used. The message names the cause and the remedy."""


class Record(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Stored data. Defaults are left out of the JSON, so a released default never changes."""


class Case(Record, frozen=True, kw_only=True):
    """One test. `options` holds those of the target's options that are not at their default."""

    options: dict[str, Option] = {}


class Plan(Record, frozen=True):
    """What steers one stretch of a run. With a seed and an index, it fixes a case."""

    size: int | None = None  # --ops
    weights: dict[str, float] = {}  # the family's own knobs; empty means its defaults
    avoid: tuple[tuple[str, ...], ...] = ()  # sets of facts known to fail or to be refused
