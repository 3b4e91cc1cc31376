"""A target on packages in which some private names were renamed, as a release might."""

import re
import sys
from importlib.machinery import SourceFileLoader

from parityfuzz.targets.user_code import load_function


def with_renamed(factory, *names):
    assert "torch" not in sys.modules
    pattern = re.compile(rf"\b({'|'.join(names)})\b".encode())
    get_code = SourceFileLoader.get_code

    def get_renamed_code(loader, module):
        if module.startswith(("torch", "executorch")):
            source = loader.get_data(loader.path)
            if any(name.encode() in source for name in names):
                return loader.source_to_code(pattern.sub(rb"\1_renamed", source), loader.path)
        return get_code(loader, module)

    SourceFileLoader.get_code = get_renamed_code
    return load_function(*factory.split(":"))()
