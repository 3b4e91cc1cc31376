"""What a target's own code did with one case. `worker/tracer.py` records it."""

from parityfuzz.cases.base import Record


class Place(Record, frozen=True):
    """A function of a target. In native code it is what can be seen of one: an op or a pass."""

    package: str
    file: str  # from the folder that Python imports it from; empty where there is no source
    function: str  # with its class; an inner function counts as the one around it
    line: int = 0


class Visit(Record, frozen=True):
    """How a function was first called, and all of its lines that ran."""

    caller: Place | None  # the nearest function up the stack that was traced too
    stage: str
    lines: dict[int, int]  # each with its rank among all lines of the trace, by when it first ran


Trace = dict[Place, Visit]  # in the order of their first calls; `Place.line` is 0
# By file, named as in a `Place`. A file with no lines has run too, but was not watched.
Lines = dict[str, frozenset[int]]
Line = tuple[str, int]


class Loading(Record, frozen=True):
    """What a target does with the watched files before its first case."""

    ran: Lines = {}
    read: Lines = {}  # the first lines of the functions whose source it reads, as a compiler does


class Function(Record, frozen=True):
    """A function of a target whose lines a run counts. `worker/functions.py` reads it."""

    file: str
    name: str  # with its class
    lines: tuple[int, ...]  # those that can run, but for those that only raise
    ops: tuple[str, ...] = ()  # the names of those that it translates, or helps to
