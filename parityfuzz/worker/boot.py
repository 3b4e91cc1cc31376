"""The script that starts a target's process, in an interpreter that need not have parityfuzz.

It lends that interpreter our package alone, never the folder that holds our dependencies.
"""

import os
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder

LENT_VARIABLE = "PARITYFUZZ_LENT"  # the folders or files of further packages: a plug-in's
ALONE_VARIABLE = "PARITYFUZZ_ALONE"  # the folder of a package that no other copy may add to
STARTER_VARIABLE = "PARITYFUZZ_STARTER"  # this process forks servers, and is none itself
OLDEST_PYTHON = (3, 10)


class Lender:
    """An import finder for the top-level packages at `locations`, and for none beside them."""

    def __init__(self, locations: Iterable[str]) -> None:
        places = map(os.path.split, filter(None, locations))
        self._folders = {name.partition(".")[0]: folder for folder, name in places}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None
        if spec and spec.submodule_search_locations is not None:
            # A namespace package's own list would go on to search all of sys.path.
            spec.submodule_search_locations = [os.path.join(self._folders[name], name)]
        return spec


if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(here)]
    # Ours goes first, so that both sides run the same code whatever that interpreter has.
    sys.meta_path.insert(0, Lender([os.path.dirname(here), os.environ.get(ALONE_VARIABLE, "")]))
    sys.meta_path.append(Lender(os.environ.get(LENT_VARIABLE, "").split(os.pathsep)))

    from parityfuzz.worker.server import main
    from parityfuzz.worker.starter import fork_servers

    while STARTER_VARIABLE in os.environ:  # a fork may be a starter too
        fork_servers()
    main()
