"""The one rule for "the same bug": the same place, and the same cure or the same manner.

When in doubt it says no. Reports group entries by place, so a duplicate costs a reader one line,
while a wrong join hides a bug.
"""

from parityfuzz.cases.base import OP_FACT
from parityfuzz.cases.verdict import REORDERED, laws
from parityfuzz.store.entry import Entry
from parityfuzz.store.witness import Witness
from parityfuzz.targets.conditions import conditions_in

# Taking these away changes a case so much that it mends unrelated bugs alike.
_CURES_OF_MANY = {"graph: several ops", "dtype: floating", "operands: at least 2"}
_ORDERED = ("sub.", "div.", "pow.", "matmul.", "mm.", "bmm.")


def has_cause_of(found: Entry, stored: Entry) -> bool:
    if stored.state == "fixed":
        return False
    if found.state == stored.state == "flaky":  # the ops that each needs stand for a trigger
        if not found.failure.is_like(stored.failure):
            return False
        if found.reduced or stored.reduced:
            return set(stored.ops) <= set(found.ops)
        return not set(stored.ops).isdisjoint(found.ops)  # both are too rare to reduce
    if found.witness.undone and stored.witness.undone:
        return same_cause(found.witness, stored.witness)
    # Without experiments, a likeness proves nothing.
    if not (found.studied and stored.reduced and (stored.studied or stored.state == "open")):
        return found.stored_case == stored.stored_case and found.failure.is_like(stored.failure)
    return any(same_cause(found.witness, other) for other in stored.all_witnesses)


def same_cause(one: Witness, other: Witness) -> bool:
    if one.undone and other.undone:  # regressions, whose cure is known
        return set(one.undone) == set(other.undone)
    return _is_instance_of(one, other) or _is_instance_of(other, one)


def adds_nothing_to(known: Witness, new: Witness) -> bool:
    """Whether `known` recognises every failure that `new` would."""
    ours, theirs = ((one.trigger, one.manners, one.functions[:1]) for one in (known, new))
    return ours == theirs and known.failure.is_like(new.failure)


def _is_instance_of(one: Witness, known: Witness) -> bool:
    if _are_told_apart(one, known):
        return False
    is_beside = _same_place(one, known) or _share_a_helper(one, known)
    shared_ops = _ops(one.trigger) & _ops(known.trigger)
    if not one.failure.is_like(known.failure):  # one bug may show in several ways
        is_mutual = _has_cure_of(known, one) or bool(laws(one.manners) & laws(known.manners))
        return is_beside and bool(shared_ops) and _has_cure_of(one, known) and is_mutual
    is_native = not one.functions and not known.functions
    # What one op leaves wrong raises the same error in whichever op reads it.
    if is_native and known.failure.has_words and any(x.startswith("from ") for x in shared_ops):
        return True
    if _may_lie_further_on(one, known):
        return True
    if _has_cure_of(one, known) or _has_manner_of(one, known):
        return is_beside or _is_among_ops_of(one, known)
    # An op's function is a narrow place. There, some cures of a witness are the luck of its values.
    if is_beside and shared_ops and not is_native and _cures(one) & _cures(known):
        return True
    # With nothing else to go by, it must meet all the conditions of the known one.
    conditions = set(known.trigger) - _ops(known.trigger)
    is_there = _is_among_ops_of(one, known) or (_same_place(one, known) and one.ops == known.ops)
    return is_there and _lasting(one) == _lasting(known) and conditions <= set(one.facts)


def _are_told_apart(one: Witness, other: Witness) -> bool:
    """By another pass, pattern or law, or by something that only one needs, such as a feature."""
    if conditions_in(one.trigger) != conditions_in(other.trigger):
        return True
    if len({each.blame.guilty_pass.partition(", ")[0] for each in (one, other)} - {""}) > 1:
        return True
    is_worded = one.failure.has_words and one.failure.is_like(other.failure)
    if (one.is_long or other.is_long) and not (is_worded or (one.functions and other.functions)):
        return _pattern(one) != _pattern(other) or laws(one.manners) != laws(other.manners)
    if one.failure.kind != "mismatch" or not one.failure.is_like(other.failure):
        return False
    needed = {*one.cures} - {*other.facts} | {*other.cures} - {*one.facts}
    if any(fact.startswith("feature: ") for fact in needed):
        return True
    if laws(_lasting(one) | _lasting(other)):
        return laws(one.manners).isdisjoint(other.manners)
    return _ops(one.facts) == _ops(other.facts) and any(x.endswith(": given") for x in needed)


def _same_place(one: Witness, known: Witness) -> bool:
    """The same function. In native code, the ops stand for it: ours, or the target's own."""
    if one.functions and known.functions:
        return one.functions[0] == known.functions[0]
    is_lowered_alike = bool(one.lowered_to) and one.lowered_to == known.lowered_to
    return is_lowered_alike or _ops(one.trigger) == _ops(known.trigger) != set()


def _is_among_ops_of(one: Witness, known: Witness) -> bool:
    """Where other ops fail too, the function of a witness's own op need not be the guilty one."""
    are_apart = one.functions and known.functions and _ops(one.facts) == _ops(known.facts)
    needed = {*_ops(known.trigger), *known.cures}
    return bool(known.trigger) and needed <= {*one.facts} and not are_apart


def _may_lie_further_on(one: Witness, known: Witness) -> bool:
    """Two ops that fail alike, and become the same op, may have a bug past their own functions."""
    ours, theirs = set(one.lowered_to), set(known.lowered_to)
    if not ours or not theirs or not (ours <= theirs or theirs <= ours):
        return False
    if known.failure.has_words and one.functions and known.functions:
        return _cures(known) <= set(one.facts)
    return _has_cure_of(one, known) and (theirs <= ours or _has_cure_of(known, one))


def _share_a_helper(one: Witness, known: Witness) -> bool:
    """An op may have a function for each of its overloads, which all call one beside them."""
    shared = set(one.functions).intersection(known.functions)
    is_beside = (one.functions[0].file == each.file == known.functions[0].file for each in shared)
    return one.ops == known.ops and any(is_beside)


def _has_cure_of(one: Witness, known: Witness) -> bool:
    """Whether all that mends `known` is true of `one`, and was seen to matter there."""
    cures = _cures(known)
    topics = {fact.partition(": ")[0] for fact in one.cures}
    return bool(cures) and all(c in one.facts and c.partition(": ")[0] in topics for c in cures)


def _has_manner_of(one: Witness, known: Witness) -> bool:
    """Of two like failures. The words of an error are its manner."""
    if known.failure.has_words:
        return True
    shared = set(one.manners).intersection(known.manners)
    return bool(laws(shared) or (shared and _same_place(one, known)))  # many kernels are inexact


def _pattern(witness: Witness) -> set[object]:
    """Its ops, and which of them feeds which operand where their order matters."""
    nodes = witness.stored_case.get("nodes", ())
    makers = {result: node["op"] for node in nodes for result in node["results"]}
    return {*witness.ops} | {
        (node["op"], name, makers.get(operand["id"]))
        for node in nodes
        for name, operand in node["args"].items()
        if node["op"].startswith(_ORDERED) and isinstance(operand, dict) and "id" in operand
    }


def _cures(witness: Witness) -> set[str]:
    return set(witness.cures) - _CURES_OF_MANY


def _lasting(witness: Witness) -> set[str]:
    """Its manners, less the one that a later op hides by dropping some values."""
    return set(witness.manners) - {REORDERED}


def _ops(facts: tuple[str, ...]) -> set[str]:
    """Those that name a node's op, or that of a producer."""
    return {fact for fact in facts if fact.replace("from ", "").startswith(OP_FACT)}
