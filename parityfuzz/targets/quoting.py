"""Quoting a target's own functions in repro.py, so that the script cannot drift from the run."""

import ast
import inspect
import re
from typing import Any


def quoted(definition: Any, name: str = "") -> str:
    """The source of a top-level function or class without its annotations, perhaps renamed."""
    lines = inspect.getsource(definition).splitlines()
    nodes = ast.walk(ast.parse("\n".join(lines)))
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    for function in sorted(functions, key=lambda node: -node.lineno):
        for node in ast.walk(function.args):
            if isinstance(node, ast.arg):
                node.annotation = None
        first = last = function.lineno - 1
        while not lines[last].endswith(":"):
            last += 1
        title = name if name and function.col_offset == 0 else function.name
        header = f"{' ' * function.col_offset}def {title}({ast.unparse(function.args)}):"
        lines[first : last + 1] = [header]
    return re.sub(r"  # type: ignore\S*", "", "\n".join(lines)) + "\n"
