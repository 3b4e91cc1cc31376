"""The part of the evaluator that one program needs, as text for repro.py."""

import ast
import inspect
from collections.abc import Iterable

from parityfuzz.emit.quoting import global_names, quoted_with_callees
from parityfuzz.targets.coreml.mil import elementwise, layers, movement, program, quantized

_MODULES = (program, elementwise, movement, layers, quantized)

# A mended converter may emit other ops, and the script must then still reach a verdict.
_FALLBACK = """class Ops(dict):
    def __missing__(self, name):  # any other op is left to coremltools' constant folding
        def fold(**arguments):
            with mil.Function({{}}, opset_version=ct.target.{deployment}):
                result = getattr(mil.Builder, name)(**arguments)
            return [v.val for v in result] if isinstance(result, (list, tuple)) else result.val
        return fold"""


def evaluator_source(op_types: Iterable[str], deployment: str) -> str:
    """Defines `evaluate(function, *inputs)`, given `ct`, `math`, `mil` and `np`."""
    table = _table()
    used = {name: table[name] for name in sorted(table.keys() & op_types)}
    functions = quoted_with_callees({"evaluate"}.union(*map(global_names, used.values())), _MODULES)
    rows = "".join(f"    {name}={ast.unparse(value)},\n" for name, value in used.items())
    parts = [*functions, _FALLBACK.format(deployment=deployment), f"OPS = Ops(\n{rows})\n"]
    return "\n\n".join(parts)


def _table() -> dict[str, ast.expr]:
    """The entries of each module's `OPS`."""
    return {
        ast.literal_eval(key): value
        for module in _MODULES
        for statement in ast.parse(inspect.getsource(module)).body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.value, ast.Dict)
        for key, value in zip(statement.value.keys, statement.value.values, strict=True)
        if key
    }
