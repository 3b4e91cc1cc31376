"""One script, in one style."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import safetensors.numpy

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import DYNAMIC
from parityfuzz.cases.verdict import Failure, Traits
from parityfuzz.emit.onnx import inputs_of, to_text, weights_of
from parityfuzz.emit.pruning import names_read, pruned
from parityfuzz.emit.quoting import STANDALONE, TAKES_ONNX, global_names, quoted_with_callees
from parityfuzz.emit.tidying import stages_of, surely_compiles_in, tidied
from parityfuzz.emit.torch_module import const_name, forward_lines
from parityfuzz.families.graph.repro.checks import Checks, inputs_call
from parityfuzz.families.graph.repro.head import TENSOR_FILE, head, taken_apart
from parityfuzz.families.graph.repro.literals import LITERAL_ELEMENTS, Literals
from parityfuzz.ops import calls, layouts, sizes
from parityfuzz.oracles.graph import failures
from parityfuzz.targets.layouts import layout_at

HANG_SECONDS = 120


class Style(NamedTuple):
    """A script in any but the default style must be seen to fail before it is stored."""

    readable: bool = False
    forward: str = ""  # in place of the ATen calls
    weights_in_text: bool = False  # of an ONNX model
    gets_a_list: bool = False  # the target does not unwrap a single output


class Writer:
    def __init__(self, graph: Graph, failure: Failure, traits: Traits, part: str) -> None:
        self._graph, self._failure, part = graph, failure, part.lstrip()
        self.takes_onnx = part.startswith(TAKES_ONNX)
        self._is_standalone = part.startswith(STANDALONE)
        self.takes_module = not (self.takes_onnx or self._is_standalone)
        self._part = part.removeprefix(STANDALONE).removeprefix(TAKES_ONNX)
        self._rounds = graph.rounds[: failure.detail.get("position", len(graph.rounds)) + 1]
        self._checks, self._literals = Checks(graph, failure, traits), Literals()
        self.shows = self._checks.shows

    def files(self, style: Style) -> dict[str, bytes]:
        self._literals = Literals()
        if last_stage := self._last_stage(style):
            check, rounds = [self._compile()], self._rounds[: int(self.takes_module)]
        else:
            check, rounds = [*self._calls(style), *self._compare(style)], self._rounds
        model = self._onnx_model(style) if self.takes_onnx else self._module(style)
        inputs = "\n\n\n".join(self._inputs(rounds))
        used = global_names(ast.parse("\n".join([inputs, *check])))
        helpers = quoted_with_callees(used, (calls, layouts) if self.takes_module else (layouts,))
        pieces = ["\n".join(model), *helpers, inputs]
        ours = "\n".join([*pieces, *check])
        part = self._part if self._is_standalone else tidied(self._part, ours, last_stage)
        settings, imports, rest = taken_apart(part)
        top = "\n\n".join(filter(None, head(self._failure, settings, imports, ours)))
        text = "\n\n\n".join(filter(None, [top, *pieces, rest, "\n".join(check)]))
        once_read = names_read(ast.parse(self._part)) - global_names(ast.parse(ours))
        files = {"repro.py": pruned(text, once_read).encode()}
        if self._literals.stored:
            files[TENSOR_FILE] = safetensors.numpy.save(self._literals.stored)
        return files

    def _last_stage(self, style: Style) -> str:
        """The stage of compiling with which the script can end, if there is one."""
        stage, kind = self._failure.stage, self._failure.kind
        if style.readable:
            can_end = stage in stages_of(self._part)
        else:  # a crash may come long after its cause
            can_end = kind == "error" and surely_compiles_in(self._part, stage)
        return stage if can_end and stage != "run" and not self._is_standalone else ""

    def _onnx_model(self, style: Style) -> Iterator[str]:
        weights = weights_of(self._graph)
        inline = [
            name
            for name, leaf in weights.items()
            if style.weights_in_text and 0 < leaf.value.size <= LITERAL_ELEMENTS
        ]
        # The text holds only ids and numbers, so it needs no escapes.
        yield f'model = onnx.parser.parse_model("""\n{to_text(self._graph, inline)}\n""")'
        for name, leaf in weights.items():
            if name not in inline:
                yield f"{name} = {self._literals.array(name, leaf.value)}"
                tensor = f"onnx.numpy_helper.from_array({name}, {name!r})"
                yield f"model.graph.initializer.append({tensor})"

    def _module(self, style: Style) -> Iterator[str]:
        if self._is_standalone:
            return
        yield "class Model(torch.nn.Module):"
        if self._graph.consts:
            yield "    def __init__(self):"
            yield "        super().__init__()"
            for leaf in self._graph.consts:
                tensor = self._literals.leaf(leaf, 0, in_torch=True)
                if leaf.role == "parameter":
                    tensor = (
                        f"torch.nn.Parameter({tensor}, requires_grad={leaf in self._graph.learnt})"
                    )
                if leaf.role == "parameter" and not leaf.name:
                    yield f"        self.{const_name(leaf)} = {tensor}"
                else:
                    yield f"        self.register_{leaf.role}({const_name(leaf)!r}, {tensor})"
            yield ""
        forward = style.forward.splitlines() or forward_lines(self._graph)
        yield from (f"    {line}" for line in forward)

    def _inputs(self, rounds: Sequence[int]) -> Iterator[str]:
        """One function for each round, since a call may write to its inputs."""
        leaves = self._graph.inputs
        for index in dict.fromkeys(rounds):
            lines = [f"def {inputs_call(index)}:"]
            for leaf in leaves:
                value = self._literals.leaf(leaf, index, in_torch=self.takes_module)
                lines.append(f"    {leaf.id} = {value}")
            for leaf in leaves:
                if leaf.overlap and index >= leaf.overlap.from_round:
                    pair = f"{leaf.overlap.other}, {leaf.id}"
                    lines.append(f"    {pair} = overlapping({pair})")
                if leaf in self._graph.learnt and self.takes_module:
                    lines.append(f"    {leaf.id}.requires_grad_()")
            yield "\n".join([*lines, f"    return {self._arguments()}"])

    def _arguments(self) -> str:
        if self.takes_onnx:
            named = (f'"{name}": {leaf.id}' for name, leaf in inputs_of(self._graph).items())
            return f"{{{', '.join(named)}}}"
        ids = [leaf.id for leaf in self._graph.inputs]
        return f"({', '.join(ids)}{',' * (len(ids) == 1)})"

    def _compile(self, *, names_model: bool = False) -> str:
        if self.takes_onnx:
            return "compile_model(model)"
        shapes = f", dynamic_shapes={sizes.dynamic_shapes_source(self._graph)}"
        model = "model := " * names_model + "Model().eval()"
        return f"compile_model({model}, inputs(){shapes * (DYNAMIC in self._graph.features)})"

    def _calls(self, style: Style) -> Iterator[str]:
        """Up to the call that fails, whose result is `outputs`, and whose inputs are `given`."""
        detail, learns = self._failure.detail, bool(self._graph.learnt)
        if self._failure.kind == "hang":
            yield f"faulthandler.dump_traceback_later({HANG_SECONDS}, exit=True)"
        if not self._is_standalone:
            yield f"run_model = {self._compile(names_model=learns or 'buffer' in detail)}"
        for number, index in enumerate(self._rounds, 1):
            inputs = inputs_call(index)
            if layout := layout_at(self._graph, number - 1):
                inputs = f'relaid{"_arrays" * self.takes_onnx}({inputs}, "{layout}")'
            is_compared = number == len(self._rounds) and "position" in detail
            reads = set(detail) if is_compared else set()
            if learns:
                yield from self._differentiated(inputs, "gradient" in reads)
                continue
            arguments = f"(given := {inputs})" if reads & {"input", "shared_input"} else inputs
            call = f"run_model({'*' * (not self.takes_onnx)}{arguments})"
            yield "outputs = " * ("output" in reads) + call
        is_counted = self._failure.symptom == failures.WRONG_COUNT
        is_single = len(self._graph.outputs) == 1 and not style.gets_a_list
        if "output" in detail and (is_single or is_counted):
            yield 'outputs = [outputs] if hasattr(outputs, "shape") else outputs'

    def _differentiated(self, inputs: str, names_gradients: bool) -> Iterator[str]:
        if self._is_standalone:
            yield f"outputs, gradients = run_model(*{inputs})"
            return
        yield f"outputs = run_model(*(given := {inputs}))"
        has_numbers = any(leaf.is_number for leaf in self._graph.inputs)
        tensors = "filter(torch.is_tensor, given)" if has_numbers else "given"
        yield f"leaves = [x for x in (*{tensors}, *model.parameters()) if x.requires_grad]"
        yield "gradients = " * names_gradients + "gradients_of(outputs, leaves)"

    def _compare(self, style: Style) -> Iterator[str]:
        """It names the wrong result `seen`, which `shows` is given."""
        detail, count = self._failure.detail, len(self._graph.outputs)
        if self._failure.symptom == failures.WRONG_COUNT:
            yield f'assert len(outputs) == {count}, f"{{len(outputs)}} outputs"'
        elif "shared_input" in detail:
            pair = detail["output"], detail["shared_input"]
            holds = "not in" if self._failure.symptom == failures.SHARES_MEMORY else "in"
            test = f"{pair} {holds} shared_storages(outputs, given)"
            yield f"assert {test}, {self._failure.message!r}"
        elif "indices" in detail:
            yield from self._checks.at_indices(self._literals)
        elif source := self._wrong_result():
            readable = self._checks.in_torch if self.takes_module else self._checks.in_numpy
            check = readable if style.readable else self._checks.element_by_element
            yield from check(source, self._literals)

    def _wrong_result(self) -> str:
        detail = self._failure.detail
        if "buffer" in detail:
            return f"model.get_buffer({const_name(self._graph.buffers[detail['buffer']])!r})"
        lists = {"input": "given", "gradient": "gradients", "output": "outputs"}
        return next(
            (f"{name}[{detail[side]}]" for side, name in lists.items() if side in detail), ""
        )
