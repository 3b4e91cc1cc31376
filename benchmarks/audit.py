"""A seeded sample of the bugs that the README counts, with the labels that audit.jsonl gives them.

    python -m benchmarks.audit [--seed N]

The bugs are ordered by a hash of the seed and their name, so a changed corpus changes the sample
only where it adds or removes a bug. The figure is that of the labelled sample, as it was drawn.
"""

import argparse
import hashlib
from collections import Counter

from docs import list_bugs

SEED, SIZE = 31, 50


def sample(seed: int) -> list[str]:
    bugs = list_bugs.bugs_that_count(list_bugs.all_findings())
    names = (list_bugs.name_of(first) for first, *_ in bugs)
    return sorted(names, key=lambda x: hashlib.sha256(f"{seed}:{x}".encode()).digest())[:SIZE]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=SEED)
    labelled = {one.entry: f"{one.label}: {one.reason}" for one in list_bugs.AUDITED}
    for name in sample(parser.parse_args().seed):
        print(name, labelled.get(name, "not labelled"))
    counts = Counter(one.label for one in list_bugs.AUDITED)
    print(f"of {counts.total()} labelled:", ", ".join(f"{counts[x]} {x}" for x in list_bugs.LABELS))


if __name__ == "__main__":
    main()
