"""repro.py for a graph: the model, its inputs and the one check that fails."""

import ast
import re
import sys
from collections.abc import Iterator

import numpy as np
import safetensors.numpy
import torch

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Leaf
from parityfuzz.cases.verdict import Failure, Traits
from parityfuzz.emit.torch_module import const_name, forward_lines
from parityfuzz.families.graph.listing import values_text
from parityfuzz.ops import aten
from parityfuzz.oracles.graph import Expected, expectations, failures
from parityfuzz.oracles.graph.judge import precision_for

TENSOR_FILE = "repro.safetensors"
HANG_SECONDS = 120
_STANDALONE = "# standalone"
_LITERAL_ELEMENTS = 64
# Status 1 would read as the live bug.
_LOAD_STORED = f"""\
try:
    stored = load_file(Path(__file__).with_name({TENSOR_FILE!r}))
except Exception as error:
    print("cannot read {TENSOR_FILE}, so nothing was tested:", error, file=sys.stderr)
    sys.exit(2)"""


def repro_files(graph: Graph, failure: Failure, traits: Traits, part: str) -> dict[str, bytes]:
    return _Script(graph, failure, traits, part).files()


class _Script:
    def __init__(self, graph: Graph, failure: Failure, traits: Traits, part: str) -> None:
        self._graph, self._failure = graph, failure
        self._precision = precision_for(graph, traits)
        self._standalone = part.lstrip().startswith(_STANDALONE)
        self._part = part.lstrip().removeprefix(_STANDALONE)
        self._stored: dict[str, np.ndarray] = {}

    def files(self) -> dict[str, bytes]:
        blocks = [] if self._standalone else ["\n".join(self._model())]
        blocks += ["\n".join(self._runs())]
        body = "\n\n\n".join(blocks)
        text = "\n\n".join(filter(None, self._head(body))) + f"\n\n\n{body}\n"
        files = {"repro.py": text.encode()}
        if self._stored:
            files[TENSOR_FILE] = safetensors.numpy.save(self._stored)
        return files

    def _head(self, body: str) -> Iterator[str]:
        """The target's part and our imports. Its environment is set before anything loads."""
        failure, lines = self._failure, self._part.splitlines()
        settings, imports = [], []
        for statement in ast.parse(self._part).body:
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
        needs = {
            r"\bfaulthandler\.": "import faulthandler",
            r"\bml_dtypes\.": "import ml_dtypes",
            r"\bnp\.": "import numpy as np",
            r"\btorch\.": "import torch",
            r"[\[ (-](nan|inf)\b": "from math import inf, nan",
        }
        imports += [line for pattern, line in needs.items() if re.search(pattern, body)]
        constants = ["aten = torch.ops.aten"] if "aten." in body else []
        if self._stored:
            imports += ["import sys", "from pathlib import Path"]
            imports.append("from safetensors.numpy import load_file")
            constants.append(_LOAD_STORED)
        yield f'"""Exits non-zero while the bug lives: {_as_prose(failure.symptom)}."""'
        if settings:
            yield "import os\n\n" + "\n".join(settings)
        ordered = sorted(set(imports) - ({"import os"} if settings else set()), key=_import_order)
        yield "\n".join(ordered)
        yield "\n".join(constants)
        rest = "\n".join(line for line in lines if line != "\0").strip("\n")
        yield "\n" * rest.startswith(("def ", "class ", "@")) + re.sub(r"\n{4,}", "\n\n\n", rest)

    def _model(self) -> Iterator[str]:
        yield "class Model(torch.nn.Module):"
        if self._graph.consts:
            yield "    def __init__(self):"
            yield "        super().__init__()"
            for leaf in self._graph.consts:
                tensor = self._leaf(leaf, 0)
                if leaf.role == "parameter":
                    tensor = f"torch.nn.Parameter({tensor}, requires_grad=False)"
                yield f"        self.register_{leaf.role}({const_name(leaf)!r}, {tensor})"
            yield ""
        yield from (f"    {line}" for line in forward_lines(self._graph))

    def _runs(self) -> Iterator[str]:
        graph, failure = self._graph, self._failure
        rounds = graph.rounds[: failure.detail.get("position", len(graph.rounds)) + 1]
        names = {index: f"inputs{index or ''}" for index in rounds}
        for index, name in names.items():
            yield f"def {name}():"
            yield from (f"    {leaf.id} = {self._leaf(leaf, index)}" for leaf in graph.inputs)
            ids = [leaf.id for leaf in graph.inputs]
            yield f"    return ({', '.join(ids)}{',' * (len(ids) == 1)})\n\n"
        if failure.kind == "hang":
            yield f"faulthandler.dump_traceback_later({HANG_SECONDS}, exit=True)"
        if not self._standalone:
            yield "run_model = compile_model(Model().eval(), inputs())"
        yield from (f"run_model(*{names[index]}())" for index in rounds[:-1])
        last = f"{names[rounds[-1]]}()"
        if "position" not in failure.detail:
            yield f"run_model(*{last})"
        elif "input" in failure.detail:
            yield f"run_model(*(written := {last}))"
            yield f"seen = written[{failure.detail['input']}]"
            yield from self._check(graph.inputs[failure.detail["input"]].id)
        else:
            yield f"outputs = run_model(*{last})"
            yield 'outputs = [outputs] if hasattr(outputs, "shape") else outputs'
            if failure.symptom == failures.WRONG_COUNT:
                yield f'assert len(outputs) == {len(graph.outputs)}, f"{{len(outputs)}} outputs"'
            else:
                yield f"seen = outputs[{failure.detail['output']}]"
                yield from self._check(graph.outputs[failure.detail["output"]])

    def _check(self, name: str) -> Iterator[str]:
        position = self._failure.detail["position"]
        *_, (expected,) = expectations(self._graph, position, [name], self._precision)
        dtype = str(expected.eager.dtype).removeprefix("torch.")
        if self._failure.symptom == failures.WRONG_DTYPE:
            dtypes = sorted({dtype, self._precision.dtypes.get(dtype, dtype)})
            yield f'assert str(seen.dtype).removeprefix("torch.") in {dtypes}, seen.dtype'
            return
        yield f"assert tuple(seen.shape) == {tuple(expected.eager.shape)}, seen.shape"
        if self._failure.symptom != failures.WRONG_SHAPE:
            yield from self._value_check(expected)

    def _value_check(self, expected: Expected) -> Iterator[str]:
        value, tolerance, axis = expected.allowed or (expected.value, expected.tolerance, None)
        is_one_of = value.ndim > tolerance.ndim
        if value.is_floating_point() and expected.eager.dtype != torch.float64:
            tolerance = tolerance + (value.float() - value).abs().nan_to_num(0.0, 0.0)
            value = value.float()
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
            slack = "np.nan_to_num(tolerance)" if note else "tolerance"
            yield f"close = np.isclose(seen, expected, rtol=0, atol={slack}, equal_nan=True)"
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
        return f"stored[{name!r}]"

    def _leaf(self, leaf: Leaf, index: int) -> str:
        array = leaf.in_round(index)
        name = f"{leaf.id}_{index}" if array is not leaf.value else leaf.id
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
        if layout.order or layout.offset:
            strides = aten.strides(array.shape, layout)
            storage = f"torch.zeros({layout.offset + array.size}, {dtype})"
            view = f"as_strided({array.shape}, {strides}, {layout.offset})"
            tensor = f"{storage}.{view}.copy_({tensor})"
        return tensor


def _import_order(line: str) -> tuple[bool, bool, bool, str]:
    module = line.split()[1].partition(".")[0]
    return module != "__future__", module not in sys.stdlib_module_names, line[0] == "f", line


def _as_prose(text: str) -> str:
    """Safe inside a docstring, whatever a target put in its message."""
    return re.sub(r'[^ -~]|["\\]', " ", text)[:200]
