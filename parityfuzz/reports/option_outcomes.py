"""Under which values of its target's options an entry fails, in words."""

from collections import defaultdict

from parityfuzz.store.entry import Entry

_FAILS = "fails"


def option_outcomes(entry: Entry, *, decisive_only: bool = False) -> list[str]:
    """A line for each option, such as "frontend: fails with export; passes with trace".

    An option is decisive where some value of it was seen not to fail.
    """
    stored = entry.stored_case.get("options")
    own = [f"{n}={v}" for n, v in stored.items()] if isinstance(stored, dict) else []
    seen = {
        _FAILS: entry.fails_with or own,
        "passes": entry.cured_by,
        "is unsupported": entry.refused_with,
    }
    options: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for outcome, settings in seen.items():
        for setting in settings:
            name, _, value = setting.partition("=")
            options[name].setdefault(outcome, []).append(value)
    lines = []
    for name, outcomes in options.items():
        if decisive_only and outcomes.keys() == {_FAILS}:
            continue
        # An entry without `fails_with` does not spell out the defaults that it ran under.
        outcomes = {_FAILS: ["the default"]} | outcomes
        clauses = (f"{outcome} with {_listed(values)}" for outcome, values in outcomes.items())
        lines.append(f"{name}: {'; '.join(clauses)}")
    return lines


def _listed(values: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(values[:-1]), values[-1]]))
