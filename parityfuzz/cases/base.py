"""What the cases of every family share."""

from typing import TYPE_CHECKING, Any

# Code that runs in a target's process takes these names from here: its Python may lack msgspec.
try:
    from msgspec import Struct
    from msgspec.structs import asdict as asdict
    from msgspec.structs import replace as replace
except ImportError:
    if not TYPE_CHECKING:
        from parityfuzz.cases.stand_in_struct import Struct
        from parityfuzz.cases.stand_in_struct import asdict as asdict
        from parityfuzz.cases.stand_in_struct import replace as replace

Option = bool | int | str
Features = tuple[str, ...]  # a set of `plan.FEATURES`, in their order
OP_FACT = "op: "  # begins a fact that names a computation, however its op is spelled
OPTION_FACT = "option "  # begins a fact that gives one of the target's options its value


class BadInputError(Exception):
    """The user's input cannot be used. The message names the cause and the remedy."""


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Stored data. Defaults are left out of the JSON, so a released default never changes."""


class Case(Record, frozen=True, kw_only=True):
    """One test. `options` holds those of the target's options that are not at their default."""

    options: dict[str, Option] = {}
    features: Features = ()  # those that change how the case is called, such as "dynamic"


class Errand(Case, frozen=True, kw_only=True):
    """Work of a command's own for a target's process. It is never judged as a case, or stored."""

    def run(self, target: Any) -> Any:
        raise NotImplementedError
