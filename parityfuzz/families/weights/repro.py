"""repro.py for a weights failure. The target's part imports the materializer."""

from collections.abc import Iterator

from parityfuzz.cases.verdict import Failure
from parityfuzz.cases.weights import MAX_ROWS, WeightsCase
from parityfuzz.emit import weights_source
from parityfuzz.oracles.weights.expected import Functions, expected_programs, stored_weights

_CONSTS_BEHIND = """\
def consts_behind(var):
    operands = var.op.inputs.values() if var.op and var.op.op_type != "const" else ()
    return [var.val] * (var.val is not None) + [c for v in operands for c in consts_behind(v)]"""


def repro_source(case: WeightsCase, failure: Failure, target_part: str) -> str:
    last = failure.detail.get("step", len(case.steps) - case.saves_models)
    steps = "\n".join(weights_source.step_sources(case)[: last + 1])
    expected = list(expected_programs(case))[last]
    checks = "".join(f"{line}\n" for line in _checks(failure, expected))
    body = f"{steps}\n{weights_source.open_source(case, last)}{checks}"
    used = [line for line in target_part.splitlines(keepends=True) if line.split()[-1] in body]
    head = "import re\n" * ("re.findall" in body) + "import tempfile\n" * case.saves_models
    folder = "folder = (temporary := tempfile.TemporaryDirectory()).name\n" * case.saves_models
    return f"{head}{weights_source.IMPORTS}{''.join(used)}\n{folder}{body}"


def _checks(failure: Failure, expected: Functions) -> Iterator[str]:
    """None for an error or a crash: the steps themselves fail."""
    clause, name = failure.detail.get("clause"), failure.detail.get("function", "")
    function, why = f"program.functions[{name!r}]", repr(failure.symptom)
    if "output" in failure.detail:
        output = failure.detail["output"]
        yield _CONSTS_BEHIND
        yield f"right = {weights_source.values_source(expected[name].consts[output])}"
        yield f"read = consts_behind({function}.outputs[{output}])"
        same = "np.array_equal(c, right) and c.dtype == right.dtype"
        yield f"assert any({same} for c in read), (right, read)"
    elif clause == "exists":
        rows = f"{function}.inputs['x'].shape[0]"
        count = expected[name].rows
        yield f"assert {name!r} in program.functions, list(program.functions)"
        yield f"assert {f'{rows} == {count}' if count else f'not str({rows}).isdigit()'}, {why}"
        yield f"assert len({function}.outputs) == {len(expected[name].consts)}, {why}"
    elif clause == "default":
        default = next(iter(expected))
        yield f"assert (spec.description.defaultFunctionName or 'main') == {default!r}, {why}"
    elif clause == "range":
        yield "described = {f.name: f for f in spec.description.functions}"
        yield f"x = described.get({name!r}, spec.description).input[0].type.multiArrayType"
        yield f"assert x.shapeRange.sizeRanges[0].upperBound == {MAX_ROWS}, x"
    elif clause == "ids":
        yield f"ids = [op.weight_id for op in {function}.find_ops(op_type='const')]"
        yield f"assert {failure.expected!r} in ids, ids"
    elif clause == "sharing":
        yield r'stored = set(re.findall(r"offset: (\d+)", str(spec.mlProgram)))'
        yield f"assert len(stored) <= {stored_weights(expected)}, {why}"
