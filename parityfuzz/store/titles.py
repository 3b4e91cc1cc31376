"""An entry's title, from its evidence: the op, the condition, the error, the pass."""

import cmath
import re
import textwrap
from collections.abc import Iterator

from parityfuzz.cases.architecture import NOT_MODEL_FACT
from parityfuzz.cases.base import OP_FACT, OPTION_FACT
from parityfuzz.cases.verdict import AS_IF, REFUSED, REORDERED, SLIGHT, Failure
from parityfuzz.store.witness import Witness

LONGEST = 100
_OPS_NAMED, _CONDITIONS_NAMED = 3, 2
_SHORTEST_QUOTE = 20
_LAST_DIGITS = 0.01
_WORDS = {
    "values: NaN": "NaN",
    "values: infinity": "infinity",
    "values: not finite": "NaN or infinity",
    "values: negative": "negative values",
    "values: zero": "zeros",
    "values: ties": "ties",
    "values: close together": "values close together",
    "values: past 16": "large values",
    "values: past 2^24": "values past 2^24",
    "size: empty": "an empty tensor",
    "rank: a scalar operand": "a 0-D tensor",
    "shape: operands differ": "operands of unequal shapes",
    "shape: ranks differ": "operands of unequal ranks",
    "shape: no batch axis": "no batch axis",
    "layout: not contiguous": "a non-contiguous tensor",
    "layout: offset": "a storage offset",
    "role: const": "a constant operand",
    "role: parameter": "a parameter",
    "role: buffer": "a buffer",
    "role: only consts": "only constants",
    "name: drawn": "an unusual weight name",
    "op writes: in place": "a write in place",
    "operands: one value twice": "one operand twice",
    "outputs: several": "several outputs",
    "outputs: an input": "an input as output",
    "outputs: a const": "a constant as output",
    "outputs: one value twice": "one output twice",
    "leaves: unused": "an unused input",
    "leaves: no input": "no input",
    "leaves: two overlap": "overlapping inputs",
    "leaves: a Python number": "a Python number as input",
    "feature: dynamic": "dynamic shapes",
    "feature: state": "state",
    "feature: gradients": "gradients",
    "feature: quantized": "",  # the ops say it
    "feature: aliasing": "",  # the overlap or the error says it
    "rounds: several": "a second call",
    "dtype: mixed": "mixed dtypes",
    "calls: with the cache": "the cache",
    "size: wide": "heads of 32",
    "size: narrow": "heads of 16",
}
# These are true of most graphs, or the ops in the title already say them.
_UNREMARKABLE = re.compile(
    r"(op|ops|graph|edge|spelling|name): |dtype: (floating|float32)$|role: input$"
    r"|operands: at least 2$|op writes: a new value$|rank: at most [4-6]$|rank: at least [12]$"
)
_QUANTIZING = re.compile(r"(de)?quantize_")
_DTYPE = re.compile(r"dtype: (bool|u?int\d+|b?float(?!32)\d+|complex\d+)")
_BEFORE_THE_NAME = ("negative", "default", "tiny", "int", "float", "tensor", "scalar", "unequal")
_LOG_FIELDS = re.compile(
    r"\[?\S+\.(?:cpp|cc|c|h|py):\d+\]?:?|\[ONNXRuntimeError\] : \d+ : \w+ :|\b[A-Z] [\d:.]{8,}"
)


def graph_title(witness: Witness) -> str:
    """Such as "sub ignores alpha", or "t then sum raises KeyError (pass reduce_transposes)"."""
    error = _error(witness)
    said = (words for words in conditions(witness) if words not in error.split())
    named = " and ".join(list(said)[:_CONDITIONS_NAMED])
    blamed = witness.blame.guilty_pass.partition(", ")[0].rpartition("::")[2]
    ending = f" (pass {blamed})" * bool(blamed)
    subject = _subject(witness.ops)
    # Where it is too long, the error is the last thing to go.
    subjects = [f"{subject} with {named}"] * bool(named) + [subject]
    subjects += [f"a chain of {len(witness.ops)} ops"] * (len(witness.ops) > 1)
    fitting = (one for one in subjects if len(f"{one} {error}{ending}") <= LONGEST)
    sentence = f"{next(fitting, subject)} {error}"
    room = LONGEST - len(f"{sentence}: {ending}")
    if room >= _SHORTEST_QUOTE and (quote := _clipped(_own_words(witness.failure), room)):
        sentence += f": {quote}"
    return _clipped(sentence, max(LONGEST - len(ending), LONGEST // 2)) + ending[: LONGEST // 2]


def architecture_title(witness: Witness) -> str:
    """Such as "Mistral ignores sliding_window"."""
    failure, subject = witness.failure, witness.ops[0]
    error = failure.symptom if failure.kind == "mismatch" else _error(witness)
    needed = (x for x in witness.trigger if not x.startswith((OP_FACT, NOT_MODEL_FACT)))
    said = (_condition(fact, witness) for fact in needed)
    named = " and ".join(words for words in said if words not in error.split())
    sentence = f"{subject} {error}" + f" with {named}" * bool(named)
    ending = ", as do most models" * bool(
        witness.trigger and OP_FACT + subject not in witness.trigger
    )
    told = ": ".join(filter(None, [sentence, _own_words(failure)]))
    return _clipped(told, LONGEST - len(ending)) + ending


def generic_title(witness: Witness) -> str:
    """For a family whose symptoms are sentences already."""
    ops = ", ".join(list(dict.fromkeys(witness.ops))[:_OPS_NAMED])
    needs = ", ".join(fact for fact in witness.trigger if fact.rpartition(" ")[2] not in ops)
    titles = (f"{witness.failure.symptom} ({note})" for note in (f"{ops}; {needs}", ops))
    fitting = (title for title in titles if len(title) <= LONGEST and not title.endswith("; )"))
    return next(fitting, _clipped(witness.failure.symptom, LONGEST)).removesuffix(" ()")


def conditions(witness: Witness) -> list[str]:
    """What the bug needs beside its ops, in words. Attributes and options come first."""
    bare = {re.sub(r"^(from )+", "", fact) for fact in witness.trigger}
    ordered = sorted(bare, key=lambda fact: (not fact.startswith((".", OPTION_FACT)), fact))
    words = (_condition(fact, witness) for fact in ordered if not _UNREMARKABLE.match(fact))
    return list(dict.fromkeys(filter(None, words)))


def _condition(fact: str, witness: Witness) -> str:
    topic, _, kind = fact.partition(": ")
    if fact in _WORDS or not kind:
        return _WORDS.get(fact, fact.removeprefix(OPTION_FACT))
    if topic == "dtype":
        dtypes = (_DTYPE.search(one) for one in (fact, *witness.facts))
        return next((match[1] for match in dtypes if match), "")
    if not topic.startswith("."):
        return f"{topic} {kind}"
    name = topic[1:]
    if kind == "given" or topic == ".dtype":
        return name
    if kind in _BEFORE_THE_NAME:
        return f"{kind} {name}"
    value = kind.removeprefix("mode ")
    return f"{name} {value}" if " " in value else f"{name}={value}"


def _subject(ops: tuple[str, ...]) -> str:
    computing = tuple(op for op in ops if not _QUANTIZING.match(op))
    if 0 < len(computing) < len(ops) and len(computing) <= _OPS_NAMED:
        return f"quantized {_subject(computing)}"
    if len(ops) > _OPS_NAMED:
        return f"a chain of {len(ops)} ops from {ops[0]} to {ops[-1]}"
    return " then ".join(ops) or "any model"


def _error(witness: Witness) -> str:
    failure = witness.failure
    if failure.kind == "hang":
        return "hangs"
    if failure.symptom.startswith(f"{REFUSED}: "):
        return "is now refused"
    if failure.kind != "mismatch":
        name = re.split(r": | in ", failure.symptom)[0]
        return f"dies with {name}" if failure.kind == "crash" else f"raises {name}"
    return next(_ways_of_being_wrong(witness), f"gives {failure.symptom}")


def _ways_of_being_wrong(witness: Witness) -> Iterator[str]:
    """The most telling first."""
    failure, manners = witness.failure, witness.manners
    if "shared_input" in failure.detail:
        is_copy = "input" in failure.expected
        yield "gives a copy for a view" if is_copy else "gives a view of an input for a copy"
    for manner in manners:
        if mistake := re.fullmatch(rf"{AS_IF}\.(\w+) were (.*)", manner):
            name, value = mistake.groups()
            yield f"ignores {name}" if value == "left out" else f"acts as if {name} were {value}"
        elif manner.startswith(AS_IF):
            yield "swaps its operands"
    if failure.symptom in ("wrong shape", "wrong dtype"):
        sides = (failure.seen, failure.expected)
        is_shape = failure.symptom == "wrong shape"
        seen, right = (re.sub(r"^\w+" if is_shape else r"\[.*", "", side) for side in sides)
        yield f"gives {'shape ' * is_shape}{seen}, not {right}"
    if "input" in failure.detail:
        yield "leaves an input wrong"
    if "buffer" in failure.detail:
        yield "leaves a buffer wrong"
    if "times -1" in manners:
        yield "gives the wrong sign"
    if REORDERED in manners:
        yield "gives its values in the wrong order"
    worst = [(one["seen"], one["expected"]) for one in failure.detail.get("elements", ())[:1]]
    # An error that is slight beside 1 may be all of a tiny result.
    is_near = all(cmath.isclose(*map(complex, pair), rel_tol=_LAST_DIGITS) for pair in worst)
    if SLIGHT in manners and is_near:
        yield "is wrong in the last digits"
    for seen, right in (map(_number, pair) for pair in worst):
        if seen != right:
            yield f"gives {seen} for {right}"


def _number(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _own_words(failure: Failure) -> str:
    """What an error says, less its name and its place in the source."""
    if failure.kind not in ("error", "crash"):
        return ""
    # Wrappers may come first. The symptom is of the line that the target takes for the cause.
    words = set(failure.symptom.partition(": ")[2].split())
    lines = failure.message.split("\n")
    lines[0] = lines[0].partition(": ")[2]
    line = max(lines, key=lambda line: len(words.intersection(line.split())))
    return _LOG_FIELDS.sub("", re.sub(r"^\s*\d+: ", "", line))


def _clipped(text: str, width: int) -> str:
    return textwrap.shorten(text, width, placeholder="…").removeprefix("…").rstrip(".")
