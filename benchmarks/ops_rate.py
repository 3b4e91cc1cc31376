"""Ops compared per CPU second on a slow compiler, by whichever parityfuzz is on the import path.

python benchmarks/ops_rate.py TARGET SECONDS

It also knows the layout of commit 1c24d6d, against which `benchmarks.speed` runs it. Graphs have
a run's own mix of sizes and features. Start-up is left out, and nothing is reduced.
"""

import itertools
import math
import sys

import torch

from benchmarks.measuring import tree_cpu_seconds

try:
    from parityfuzz.engine.explorer import Explorer
    from parityfuzz.engine.messages import Explore
    from parityfuzz.engine.process import collect_rarely
    from parityfuzz.engine.session import Session
    from parityfuzz.engine.settings import Settings
except ModuleNotFoundError:
    from parityfuzz.campaign.explorer import Explorer
    from parityfuzz.campaign.jobs.messages import Explore
    from parityfuzz.sandbox.session import Session
    from parityfuzz.settings import Settings
    from parityfuzz.worker.process import collect_rarely


class CountingExplorer(Explorer):
    ops = cases = compared = 0

    def _count(self, case, verdict, counts):
        super()._count(case, verdict, counts)
        self.cases += 1
        self.compared += verdict.compared
        self.ops += verdict.compared * len(self._family.ops(case))


def main(target, seconds):
    torch.set_num_threads(1)
    collect_rarely()
    with Session(target, Settings(seed=1)) as session:
        explorer, size = CountingExplorer(session), session.traits.stretch
        start = tree_cpu_seconds()
        for first in itertools.count(0, size):
            explorer.explore(Explore(first, size, (), math.inf))
            if (spent := tree_cpu_seconds() - start) >= float(seconds):
                break
    print(f"{explorer.compared} of {explorer.cases} cases compared in {spent:.0f} s; ops a second:")
    print(explorer.ops / spent)


if __name__ == "__main__":
    main(*sys.argv[1:])
