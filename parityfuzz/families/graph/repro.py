"""repro.py for a graph: the model, its inputs, the target's part, and the one check that fails.

The exact script runs the very text that the target ran, and compares with the oracle's numbers.
The readable ones are for a maintainer, and are stored only once they were seen to fail alike.
"""

import ast
import itertools
import math
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import safetensors.numpy
import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Layout, Leaf
from parityfuzz.cases.plan import ALIASING, DYNAMIC, GRADIENTS, STATE
from parityfuzz.cases.verdict import Failure, Traits
from parityfuzz.emit.quoting import global_names, quoted_with_callees
from parityfuzz.emit.tidying import stages_of, tidied, wrapped
from parityfuzz.emit.torch_module import const_name, forward_lines, to_module
from parityfuzz.families.base import Script
from parityfuzz.families.graph.listing import values_text
from parityfuzz.families.graph.spelling import respelled
from parityfuzz.ops import aten, calls, sizes
from parityfuzz.oracles.graph import Expected, expectations, failures
from parityfuzz.oracles.graph.features.gradients import expected_gradients
from parityfuzz.oracles.graph.judge import precision_for

TENSOR_FILE = "repro.safetensors"
HANG_SECONDS = 120
_STANDALONE = "# standalone"
_LITERAL_ELEMENTS = 64
_IMPORTS = {
    r"\bDim\(": "from torch.export import Dim",
    r"\bfaulthandler\.": "import faulthandler",
    r"\bml_dtypes\.": "import ml_dtypes",
    r"\bnp\.": "import numpy as np",
    r"\btorch\.": "import torch",
    r"\bF\.": "import torch.nn.functional as F",
    rf"\.{aten.QUANTIZED}\.": f"import {aten.QUANTIZED_MODULE}",
    r"[\[ (-](nan|inf)\b": "from math import inf, nan",
}
# Status 1 would read as the live bug.
_LOAD_STORED = f"""\
try:
    STORED = load_file(Path(__file__).with_name({TENSOR_FILE!r}))
except Exception as error:
    print("cannot read {TENSOR_FILE}, so nothing was tested:", error, file=sys.stderr)
    sys.exit(2)"""


def repro_files(graph: Graph, failure: Failure, traits: Traits, part: str) -> dict[str, bytes]:
    return _Writer(graph, failure, traits, part).files(list(forward_lines(graph)), readable=False)


def readable_scripts(graph: Graph, failure: Failure, traits: Traits, part: str) -> Iterator[Script]:
    """The most readable first. The last keeps the ATen overloads."""
    if part.lstrip().startswith(_STANDALONE):
        return
    writer, exact = _Writer(graph, failure, traits, part), list(forward_lines(graph))
    spellings = (
        tuple(respelled(exact, to_module(graph), aten.input_tensors(graph), idioms=idioms))
        for idioms in (True, False)
    )
    for forward in dict.fromkeys(spellings):
        yield Script(writer.files(wrapped("\n".join(forward)).splitlines(), readable=True))
    yield Script(writer.files(exact, readable=True), "an ATen overload that is called by its name")


def shows(failure: Failure, seen: Array) -> bool:
    """Whether a script's `seen` is the wrong result that `failure` describes."""
    if "elements" not in failure.detail:
        return repr(seen) == failure.seen
    numbers = seen.torch().flatten().tolist()
    return all(
        one["index"] < len(numbers)
        and np.isclose(numbers[one["index"]], complex(one["seen"]), 1e-6, 0, equal_nan=True)
        for one in failure.detail["elements"]
    )


class _Writer:
    def __init__(self, graph: Graph, failure: Failure, traits: Traits, part: str) -> None:
        self._graph, self._failure = graph, failure
        self._precision = precision_for(graph, traits)
        self._standalone = part.lstrip().startswith(_STANDALONE)
        self._part = part.lstrip().removeprefix(_STANDALONE)
        self._stored: dict[str, np.ndarray] = {}
        self._rounds = graph.rounds[: failure.detail.get("position", len(graph.rounds)) + 1]

    def files(self, forward: Sequence[str], *, readable: bool) -> dict[str, bytes]:
        stage = self._failure.stage
        only_compiles = readable and stage != "run" and stage in stages_of(self._part)
        check = [self._compile()] if only_compiles else [*self._calls(), *self._compare(readable)]
        model = "" if self._standalone else "\n".join(self._model(forward))
        inputs = "\n\n\n".join(self._inputs(self._rounds[: 1 if only_compiles else None]))
        used = global_names(ast.parse("\n".join([inputs, *check])))
        helpers = [] if self._standalone else quoted_with_callees(used, (calls,))
        inputs = "\n\n\n".join([*helpers, inputs])
        ours = "\n".join([model, inputs, *check])
        part = tidied(self._part, ours, stage * only_compiles) if readable else self._part
        settings, imports, rest = _taken_apart(part)
        head = "\n\n".join(filter(None, self._head(settings, imports, ours)))
        text = "\n\n\n".join(filter(None, [head, model, inputs, rest, "\n".join(check)]))
        files = {"repro.py": f"{text}\n".encode()}
        if self._stored:
            files[TENSOR_FILE] = safetensors.numpy.save(self._stored)
        return files

    def _head(self, settings: list[str], imports: list[str], ours: str) -> Iterator[str]:
        """The target's environment is set before anything loads."""
        needed = {*imports, *(line for use, line in _IMPORTS.items() if re.search(use, ours))}
        constants = ["aten = torch.ops.aten"] if re.search(r"(?<!\.)\baten\.", ours) else []
        if self._stored:
            needed |= {"import sys", "from pathlib import Path"}
            needed.add("from safetensors.numpy import load_file")
            constants.append(_LOAD_STORED)
        failure = self._failure
        sign = failure.symptom if failure.kind == "mismatch" else failure.message or failure.symptom
        yield f'"""Exits non-zero while the bug lives.\n\n{_as_prose(sign)}\n"""'
        if settings:
            yield "import os\n\n" + "\n".join(settings)
        ordered = sorted(needed - ({"import os"} if settings else set()), key=_import_order)
        for _, group in itertools.groupby(ordered, lambda line: _import_order(line)[:2]):
            yield "\n".join(group)
        yield "\n".join(constants)

    def _model(self, forward: Sequence[str]) -> Iterator[str]:
        yield "class Model(torch.nn.Module):"
        if self._graph.consts:
            yield "    def __init__(self):"
            yield "        super().__init__()"
            for leaf in self._graph.consts:
                tensor = self._leaf(leaf, 0)
                if leaf.role == "parameter":
                    tensor = (
                        f"torch.nn.Parameter({tensor}, requires_grad={leaf in self._graph.learnt})"
                    )
                if leaf.role == "parameter" and not leaf.name:
                    yield f"        self.{const_name(leaf)} = {tensor}"
                else:
                    yield f"        self.register_{leaf.role}({const_name(leaf)!r}, {tensor})"
            yield ""
        yield from (f"    {line}" for line in forward)

    def _inputs(self, rounds: Sequence[int]) -> Iterator[str]:
        """One function for each round, since a call may write to its inputs."""
        leaves = self._graph.inputs
        for index in dict.fromkeys(rounds):
            lines = [f"def {_inputs_of(index)}:"]
            lines += [f"    {leaf.id} = {self._leaf(leaf, index)}" for leaf in leaves]
            for leaf in leaves:
                if leaf.overlap and index >= leaf.overlap.from_round:
                    pair = f"{leaf.overlap.other}, {leaf.id}"
                    lines.append(f"    {pair} = overlapping({pair})")
                if leaf in self._graph.learnt and not self._standalone:
                    lines.append(f"    {leaf.id}.requires_grad_()")
            ids = ", ".join(leaf.id for leaf in leaves) + "," * (len(leaves) == 1)
            yield "\n".join([*lines, f"    return ({ids})"])

    def _compile(self) -> str:
        graph = self._graph
        model = (
            "model := Model().eval()" if graph.feature in (STATE, GRADIENTS) else "Model().eval()"
        )
        shapes = f", dynamic_shapes={sizes.dynamic_shapes_source(graph)}"
        return f"compile_model({model}, inputs(){shapes * (graph.feature == DYNAMIC)})"

    def _calls(self) -> Iterator[str]:
        """Up to the call that fails, whose result is `outputs`, and whose inputs are `given`."""
        detail = self._failure.detail
        if self._failure.kind == "hang":
            yield f"faulthandler.dump_traceback_later({HANG_SECONDS}, exit=True)"
        if not self._standalone:
            yield f"run_model = {self._compile()}"
        for number, inputs in enumerate(map(_inputs_of, self._rounds), 1):
            is_compared = number == len(self._rounds) and "position" in detail
            if self._graph.learnt:
                yield from self._differentiated(inputs)
            elif not is_compared or "buffer" in detail:
                yield f"run_model(*{inputs})"
            elif "input" in detail or "shared_input" in detail:
                yield f"outputs = run_model(*(given := {inputs}))"
            else:
                yield f"outputs = run_model(*{inputs})"
        is_counted = self._failure.symptom == failures.WRONG_COUNT
        if "output" in detail and (len(self._graph.outputs) == 1 or is_counted):
            yield 'outputs = [outputs] if hasattr(outputs, "shape") else outputs'

    def _differentiated(self, inputs: str) -> Iterator[str]:
        if self._standalone:
            yield f"outputs, gradients = run_model(*{inputs})"
            return
        yield f"outputs = run_model(*(given := {inputs}))"
        yield "leaves = [x for x in (*given, *model.parameters()) if x.requires_grad]"
        yield "gradients = gradients_of(outputs, leaves)"

    def _compare(self, readable: bool) -> Iterator[str]:
        """It names the wrong result `seen`, which `shows` is given."""
        detail, count = self._failure.detail, len(self._graph.outputs)
        if self._failure.symptom == failures.WRONG_COUNT:
            yield f'assert len(outputs) == {count}, f"{{len(outputs)}} outputs"'
        elif "shared_input" in detail:
            pair = detail["output"], detail["shared_input"]
            holds = "not in" if self._failure.symptom == failures.SHARES_MEMORY else "in"
            test = f"{pair} {holds} shared_storages(outputs, given)"
            yield f"assert {test}, {self._failure.message!r}"
        elif "input" in detail or "gradient" in detail:
            side, name = ("input", "given") if "input" in detail else ("gradient", "gradients")
            yield f"seen = {name}[{detail[side]}]"
            yield from self._against_numbers()
        elif "buffer" in detail:
            yield f"seen = model.get_buffer({const_name(self._graph.buffers[detail['buffer']])!r})"
            yield from self._against_numbers()
        elif "output" in detail:
            is_alone = not detail["position"] or self._graph.feature in (DYNAMIC, ALIASING)
            if readable and is_alone and (check := self._against_eager()):
                yield f"seen = torch.as_tensor(outputs[{detail['output']}])"
                call = f"Model()(*{_inputs_of(detail['round'])})"
                yield f"expected = {call}[{detail['output']}]  # eager torch"
                yield check
            else:
                yield f"seen = outputs[{detail['output']}]"
                yield from self._against_numbers()

    @cached_property
    def _expected(self) -> Expected:
        graph, detail = self._graph, self._failure.detail
        if "gradient" in detail:
            *_, gradients = expected_gradients(graph, detail["round"], self._precision)
            return gradients[int(detail["gradient"])]
        sides = {"input": graph.inputs, "buffer": graph.buffers}
        leaves = [leaves[detail[side]].id for side, leaves in sides.items() if side in detail]
        name = leaves[0] if leaves else graph.outputs[detail["output"]]
        *_, (expected,) = expectations(graph, detail["position"], [name], self._precision)
        return expected

    @property
    def _right_dtypes(self) -> list[str]:
        dtype = str(self._expected.eager.dtype).removeprefix("torch.")
        return sorted({dtype, self._precision.dtypes.get(dtype, dtype)})

    def _against_eager(self) -> str:
        """Empty where no one tolerance both lets every right result pass and fails this one."""
        symptom, narrowed = self._failure.symptom, self._right_dtypes[1:]
        if symptom == failures.WRONG_SHAPE:
            return 'assert seen.shape == expected.shape, f"{seen.shape}, not {expected.shape}"'
        if symptom == failures.WRONG_DTYPE:
            dtypes = ", ".join(f"torch.{name}" for name in self._right_dtypes)
            test = f"in ({dtypes})" if narrowed else "== expected.dtype"
            return f'assert seen.dtype {test}, f"{{seen.dtype}}, not {{expected.dtype}}"'
        tolerance = _tolerance_around_eager(self._expected)
        eager = self._expected.eager.flatten().tolist()
        elements = self._failure.detail.get("elements", ())
        errors = (abs(complex(one["seen"]) - eager[one["index"]]) for one in elements)
        if math.isinf(tolerance) or all(error <= tolerance for error in errors):
            return ""
        flags = ", equal_nan=True" * bool(self._expected.eager.isnan().any())
        flags += ", check_dtype=False" * bool(narrowed)
        return f"torch.testing.assert_close(seen, expected, rtol=0, atol={tolerance:g}{flags})"

    def _against_numbers(self) -> Iterator[str]:
        if self._failure.symptom == failures.WRONG_DTYPE:
            dtypes = self._right_dtypes
            yield f'assert str(seen.dtype).removeprefix("torch.") in {dtypes}, seen.dtype'
            return
        yield f"assert tuple(seen.shape) == {tuple(self._expected.eager.shape)}, seen.shape"
        if self._failure.symptom != failures.WRONG_SHAPE:
            yield from self._value_check(self._expected)

    def _value_check(self, expected: Expected) -> Iterator[str]:
        value, tolerance, axis = expected.allowed or (expected.value, expected.tolerance, None)
        is_one_of = value.ndim > tolerance.ndim
        if value.is_floating_point() or value.is_complex():
            short = value.to(torch.promote_types(expected.eager.dtype, torch.float32))
            slack = (short - value).abs().nan_to_num(0.0, 0.0)
            value, tolerance = short, tolerance + (slack.amax(0) if is_one_of else slack)
        yield "seen = np.array(seen.tolist())"
        if axis is not None:
            yield f"seen = np.sort(seen, {axis})  # any order will do"
        yield f"expected = {self._array('expected', Array.of(value))}  # torch, in float64"
        if not tolerance.any() and not is_one_of:
            yield "np.testing.assert_array_equal(seen, expected)"
            return
        if tolerance.numel() <= _LITERAL_ELEMENTS:
            rounded = [float(f"{number * 1.005:.2e}") for number in tolerance.flatten().tolist()]
            tolerance = torch.tensor(rounded, dtype=torch.float64).reshape(tolerance.shape)
        note = "  # inf: any value will do" if tolerance.isinf().any() else ""
        yield f"tolerance = {self._array('tolerance', Array.of(tolerance))}{note}"
        if value.is_floating_point() or value.is_complex():
            bound = "np.nan_to_num(tolerance)" if note else "tolerance"
            yield f"close = np.isclose(seen, expected, rtol=0, atol={bound}, equal_nan=True)"
        elif tolerance.nan_to_num(0.0, 0.0).any():
            yield "close = abs(seen.astype(int) - expected) <= tolerance"
        else:
            yield "close = seen == expected"
        close = "(close | np.isinf(tolerance))" if note else "close"
        close += ".any(0)" * is_one_of  # of the values that were written to one place
        yield f'assert {close}.all(), f"expected {{expected}}, but got {{seen}}"'

    def _array(self, name: str, array: Array) -> str:
        dtype = "ml_dtypes.bfloat16" if array.dtype == "bfloat16" else repr(array.dtype)
        if not array.size:
            return f"np.zeros({array.shape}, {dtype})"
        if array.size <= _LITERAL_ELEMENTS:
            return f"np.array({values_text(array)}{f', {dtype}' * (array.dtype != 'float64')})"
        return self._store(name, array) + f".astype({dtype})" * (array.dtype == "bfloat16")

    def _store(self, name: str, array: Array) -> str:
        wide = array.dtype == "bfloat16"
        self._stored[name] = array.torch().float().numpy() if wide else array.numpy()
        return f"STORED[{name!r}]"

    def _leaf(self, leaf: Leaf, index: int) -> str:
        array = leaf.in_round(index)
        name = f"{leaf.id}_{index}" if array is not leaf.value else leaf.id
        if leaf.is_number:
            return values_text(array)
        if self._standalone:
            return self._array(name, array)
        dtype = f"dtype=torch.{array.dtype}"
        if not array.size:
            tensor = f"torch.zeros({list(array.shape)}, {dtype})"
        else:
            small = array.size <= _LITERAL_ELEMENTS
            values = values_text(array) if small else self._store(name, array)
            implied = array.dtype in ("float32", "int64", "bool")
            tensor = f"torch.tensor({values}{f', {dtype}' * (not implied)})"
        layout = leaf.layout
        if layout == Layout((0, 2, 3, 1)) and array.size:
            return f"{tensor}.clone(memory_format=torch.channels_last)"
        if layout.order or layout.offset:
            strides = aten.strides(array.shape, layout)
            storage = f"torch.zeros({layout.offset + array.size}, {dtype})"
            view = f"as_strided({array.shape}, {strides}, {layout.offset})"
            tensor = f"{storage}.{view}.copy_({tensor})"
        return tensor


def _inputs_of(index: int) -> str:
    return f"inputs{index or ''}()"


def _tolerance_around_eager(expected: Expected) -> float:
    """Rounded up to one digit. Infinite where eager torch is only one of the right results."""
    value, eager = expected.value, expected.eager
    if expected.allowed or eager.is_complex() or not eager.numel():
        return math.inf
    is_same = (value == eager) | (value.isnan() & eager.isnan())
    distance = (value.double() - eager.double()).abs().masked_fill(is_same, 0)
    widest = float((expected.tolerance + distance).nan_to_num(math.inf, math.inf).max())
    if not 0 < widest < math.inf:
        return widest
    unit = 10.0 ** math.floor(math.log10(widest))
    return math.ceil(widest / unit) * unit


def _taken_apart(part: str) -> tuple[list[str], list[str], str]:
    """The target's settings of the environment, its leading imports, and the rest."""
    lines, settings, imports = part.splitlines(), [], []
    for statement in ast.parse(part).body:
        span = slice(statement.lineno - 1, statement.end_lineno)
        source = "\n".join(lines[span])
        if source.startswith("os.environ"):
            settings.append(source)
        elif isinstance(statement, (ast.Import, ast.ImportFrom)):
            imports.append(source)
        elif source.startswith("sys.path") or isinstance(statement, ast.FunctionDef):
            break  # later imports may depend on it
        else:
            continue
        lines[span] = ["\0"] * (span.stop - span.start)
    rest = "\n".join(line for line in lines if line != "\0").strip("\n")
    return settings, imports, re.sub(r"\n{4,}", "\n\n\n", rest)


def _import_order(line: str) -> tuple[bool, bool, bool, str]:
    module = line.split()[1].partition(".")[0]
    return module != "__future__", module not in sys.stdlib_module_names, line[0] == "f", line


def _as_prose(text: str) -> str:
    """Safe inside a docstring, whatever a target put in its message."""
    return re.sub(r'[^ -~]|["\\]', " ", text.partition("\n")[0])[:200]
