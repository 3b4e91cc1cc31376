"""The aligner's contract, one clause at a time.

It is structural, because on x86 a misaligned weight changes little but rounding.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from parityfuzz.cases.storage import Alignment, Block, StorageCase, TensorState, Weight
from parityfuzz.cases.verdict import Failure, Severity, Verdict


class Breach(NamedTuple):
    names: tuple[str, ...]
    expected: object
    seen: object


Check = Callable[[StorageCase, Alignment], Iterator[Breach]]


class Clause(NamedTuple):
    name: str  # stored in a failure's detail, and the key of its lines in repro.py
    symptom: str
    check: Check


def judge_alignment(case: StorageCase, seen: Alignment) -> Verdict:
    if arrived_aligned := [
        weight.names[0]
        for weight in case.misaligned()
        if not _is_misaligned(seen.before[weight.names[0]])
    ]:
        return Verdict(inconclusive=f"{arrived_aligned[0]!r} did not arrive misaligned")
    if not any(case.misaligned()):
        return Verdict(inconclusive="the case has no misaligned tensor")
    # The other clauses look tensors up by name.
    failures = _broken([_NAMES], case, seen) or _broken(_CLAUSES[seen.outcome], case, seen)
    return Verdict(failures, counts={f"aligner {seen.outcome}": 1})


def _broken(clauses: list[Clause], case: StorageCase, seen: Alignment) -> tuple[Failure, ...]:
    breaches = ((clause, next(clause.check(case, seen), None)) for clause in clauses)
    return tuple(_failure(clause, breach) for clause, breach in breaches if breach)


def _failure(clause: Clause, breach: Breach) -> Failure:
    wrong_values = clause.name == "bytes"
    subject = " and ".join(map(repr, breach.names))
    return Failure(
        "mismatch" if wrong_values else "contract",
        "align",
        clause.symptom,
        Severity.WRONG_RESULT if wrong_values else Severity.CONTRACT,
        f"{clause.symptom}: {subject}" if subject else clause.symptom,
        str(breach.expected),
        str(breach.seen),
        {"clause": clause.name, "names": list(breach.names)},
    )


def _is_misaligned(state: TensorState) -> bool:
    return not state.layout.is_empty and state.storage_address % state.item_size != 0


def _moved(seen: Alignment, weight: Weight) -> bool:
    name = weight.names[0]
    return seen.before[name].storage_address != seen.after[name].storage_address


def _keeps(read: Callable[[TensorState], Any]) -> Check:
    def check(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
        for name, before in seen.before.items():
            if read(before) != read(seen.after[name]):
                yield Breach((name,), read(before), read(seen.after[name]))

    return check


def _keeps_names(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    before, after = ({n: state.role for n, state in s.items()} for s in (seen.before, seen.after))
    if before != after:
        yield Breach((), before, after)


def _aligns(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    for name, state in seen.after.items():
        if _is_misaligned(state):
            remainder = state.storage_address % state.item_size
            yield Breach((name,), f"address % {state.item_size} == 0", f"it is {remainder}")


def _keeps_parameters(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    # A buffer may become a new object: no optimizer holds it.
    for name, before in seen.before.items():
        if before.role == "parameter" and before.identity != seen.after[name].identity:
            yield Breach((name,), "the same Parameter object", "another object")


def _keeps_ties(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    for weight in case.weights:
        for first, second in itertools.pairwise(weight.names):
            if seen.after[first].identity != seen.after[second].identity:
                yield Breach((first, second), "one object", "two objects")


def _keeps_aliases(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    """An aligner that does not refuse aliases must move them together."""
    for block in case.blocks:
        for first, second in itertools.combinations(block.weights, 2):
            a, b = first.names[0], second.names[0]
            before = seen.before[a].storage_address - seen.before[b].storage_address
            after = seen.after[a].storage_address - seen.after[b].storage_address
            one_storage = first.slice_from is None and second.slice_from is None
            overlap = _addresses(seen.before[a]) & _addresses(seen.before[b])
            if before != after and (one_storage or overlap):
                yield Breach((a, b), "a refusal, or memory that is still shared", "separate copies")


def _keeps_apart(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    owners: dict[int, tuple[int, str]] = {}
    for index, block in enumerate(case.blocks):
        for name in (weight.names[0] for weight in block.weights):
            for address in _addresses(seen.after[name]):
                owner, other = owners.setdefault(address, (index, name))
                if owner != index:
                    yield Breach((other, name), "separate memory", "shared memory")


def _addresses(state: TensorState) -> set[int]:
    starts = (state.storage_address + at * state.item_size for at in state.layout.positions())
    return {start + byte for start in starts for byte in range(state.item_size)}


def _leaves_aligned_storage(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    for block in case.blocks:
        if _is_aligned_throughout(block, seen):
            for weight in block.weights:
                if _moved(seen, weight) and not weight.layout.is_empty:
                    yield Breach(weight.names[:1], "the same address", "a copy")


def _is_aligned_throughout(block: Block, seen: Alignment) -> bool:
    # An empty tensor on a misaligned storage may be moved or left.
    states = (seen.before[weight.names[0]] for weight in block.weights)
    return all(state.storage_address % state.item_size == 0 for state in states)


def _copies_once(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    if any(_leaves_aligned_storage(case, seen)):
        return  # the same fault, already reported
    for name, state in seen.after.items():
        again = seen.after_second_call.get(name)
        if state.data and (again is None or again.storage_address != state.storage_address):
            yield Breach((name,), "the same address after a second call", "another copy")


def _leaves_sources(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    before, after = seen.sources
    for source, data in before.items():
        if after[source] != data:
            yield Breach((), f"{source}: {data.hex()}", after[source].hex())


def _releases_old_storage(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    for block in case.blocks:
        moved = all(
            seen.before[name].storage_address != seen.after[name].storage_address
            for weight in block.weights
            for name in weight.names
        )
        for name in (weight.names[0] for weight in block.weights):
            if moved and name in seen.old_storage_alive:
                yield Breach((name,), "its old storage is freed", "it is still alive")


def _releases_module(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    if seen.outlived_the_module:
        name = min(seen.outlived_the_module)
        yield Breach((name,) if name else (), "freed with the module", "still alive")


def _reports_truly(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    moved = [seen.before[w.names[0]].storage_bytes for w in case.weights if _moved(seen, w)]
    if seen.reported not in (None, (len(moved), sum(moved))):
        yield Breach((), (len(moved), sum(moved)), seen.reported)


def _refuses_only_aliases(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    if not case.has_aliases:
        yield Breach((), "aligned tensors", f"ValueError: {seen.message}")


def _changes_nothing(case: StorageCase, seen: Alignment) -> Iterator[Breach]:
    for name, before in seen.before.items():
        if seen.after[name] != before:
            yield Breach((name,), before, seen.after[name])


_NAMES = Clause("names", "the module's parameters or buffers changed", _keeps_names)
_ALWAYS = [
    Clause("sources", "the file or the original memory changed", _leaves_sources),
    Clause("module reference", "a reference outlives the module", _releases_module),
]
_CLAUSES = {
    "returned": [
        Clause("aligned", "a tensor is still misaligned", _aligns),
        Clause("bytes", "a tensor's bytes changed", _keeps(lambda t: t.data.hex())),
        Clause("dtype", "a dtype changed", _keeps(lambda t: t.dtype)),
        Clause("shape", "a shape changed", _keeps(lambda t: t.layout.shape)),
        Clause("strides", "strides changed", _keeps(lambda t: t.layout.strides)),
        Clause("offset", "a storage offset changed", _keeps(lambda t: t.layout.storage_offset)),
        Clause("grad", "grad flags changed", _keeps(lambda t: t.grad_flags)),
        Clause("identity", "a Parameter was replaced", _keeps_parameters),
        Clause("ties", "a tie was broken", _keeps_ties),
        Clause("aliases", "aliases were separated", _keeps_aliases),
        Clause("apart", "separate tensors now share memory", _keeps_apart),
        Clause("left alone", "aligned storage was copied", _leaves_aligned_storage),
        Clause("once", "a second call copies again", _copies_once),
        Clause("old reference", "the old storage is kept alive", _releases_old_storage),
        Clause("report", "the count of what moved is wrong", _reports_truly),
        *_ALWAYS,
    ],
    "refused": [
        Clause("refusal", "a module without aliases was refused", _refuses_only_aliases),
        Clause("clean refusal", "a refusal left changes behind", _changes_nothing),
        *_ALWAYS,
    ],
    "ran out of memory": [
        Clause("clean failure", "a failed allocation left changes behind", _changes_nothing),
        *_ALWAYS,
    ],
}
