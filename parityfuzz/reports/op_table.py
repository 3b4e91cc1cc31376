"""For each op, the targets that get it right, those that do not, and those that refuse it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from parityfuzz.campaign.history import Coverage
from parityfuzz.cases.base import OP_FACT
from parityfuzz.ops.groups import GROUPS
from parityfuzz.ops.table import KINDS, RECORDS, computation
from parityfuzz.store.corpus import Finding
from parityfuzz.store.entry import Entry
from parityfuzz.targets.catalog import all_targets


@dataclass
class OpRow:
    """Of all the spellings of one computation. Each count is by target."""

    spellings: set[str] = field(default_factory=set)
    bugs: Counter[str] = field(default_factory=Counter)  # live entries that need only this op
    in_doubt: Counter[str] = field(default_factory=Counter)  # other live entries that may hit it
    compared: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    models: set[str] = field(default_factory=set)  # the architectures that meet its `bugs`

    @property
    def doubtful(self) -> dict[str, int]:
        return {target: n for target, n in self.in_doubt.items() if target not in self.bugs}

    @property
    def right(self) -> dict[str, int]:
        """The lack of a known bug is not enough: a run must have compared the op there."""
        failing = self.bugs.keys() | self.in_doubt.keys()
        return {target: n for target, n in self.compared.most_common() if target not in failing}

    @property
    def refused(self) -> list[str]:
        return sorted(self.refusals.keys() - {*self.compared, *self.bugs, *self.in_doubt})


def op_table(findings: Sequence[Finding], coverages: Sequence[Coverage]) -> dict[str, OpRow]:
    """First the ops whose bugs the most architectures meet, and then by name."""
    rows = defaultdict[str, OpRow](OpRow)
    live = [finding.entry for finding in findings if finding.status != "fixed"]
    spellings = [op for entry in live for witness in entry.all_witnesses for op in witness.ops]
    for coverage in coverages:
        spellings += [*coverage.compared, *coverage.refused]
        for op, count in coverage.compared.items():
            rows[computation(op)].compared[coverage.target] += count
        for op, count in coverage.refused.items():
            rows[computation(op)].refusals[coverage.target] += count
    for op in spellings:
        rows[computation(op)].spellings.add(op)
    heirs = [(info.name, info.shares_causes_of) for info in all_targets()]
    for entry in live:
        own, every = ops_alone(entry), ops_in_reach(entry)
        for op in own & rows.keys():
            rows[op].bugs[entry.target] += 1
            rows[op].models.update(entry.models or ())
        for op in every & rows.keys():
            rows[op].in_doubt[entry.target] += 1
            rows[op].in_doubt.update(name for name, base in heirs if base == entry.target)
    return dict(sorted(rows.items(), key=lambda item: (-len(item[1].models), item[0].lower())))


def ops_alone(entry: Entry) -> set[str]:
    """Those that fail by this cause with no other op beside them."""
    single = [witness for witness in entry.all_witnesses if len(witness.ops) == 1]
    scopes = (scope for witness in single for scope in _scopes(witness.trigger) if entry.studied)
    named = {op for scope in scopes if scope not in KINDS for op in GROUPS.get(scope, [scope])}
    return named | {computation(witness.ops[0]) for witness in single}


def ops_in_reach(entry: Entry) -> set[str]:
    """Also those of its patterns, and every op of a kind that its trigger names."""
    ops = {computation(op) for witness in entry.all_witnesses for op in witness.ops}
    for witness in entry.all_witnesses if entry.studied else ():
        for scope in _scopes(witness.trigger):
            of_its_kind = [name for name, op in RECORDS.items() if op.kind == scope]
            ops.update(GROUPS.get(scope) or of_its_kind or [scope])
    return ops


def _scopes(trigger: Sequence[str]) -> Iterator[str]:
    return (fact.removeprefix(OP_FACT) for fact in trigger if fact.startswith(OP_FACT))
