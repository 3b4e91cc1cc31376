"""`check --artifact`: the user's exported file against their model."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from parityfuzz.cases.array import Array
from parityfuzz.cases.contents import Contents, Inside
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Failure, OutputVerdict
from parityfuzz.checks.artifact import costs
from parityfuzz.checks.artifact.first_wrong import blame
from parityfuzz.checks.model.comparison import mismatch
from parityfuzz.checks.model.progress import Checking
from parityfuzz.checks.model.reference import Reference
from parityfuzz.checks.model.whole import Fault, Whole, held_to_torch, judge_whole
from parityfuzz.checks.shipped.artifact_run import ArtifactRun
from parityfuzz.checks.shipped.messages import Behaviour
from parityfuzz.checks.shipped.reading import SHOW_TENSORS, ArtifactContents, ArtifactInside
from parityfuzz.checks.summary import Lossy, Unexplained
from parityfuzz.ops import aten
from parityfuzz.oracles.graph.failures import WRONG_DTYPE, WRONG_SHAPE
from parityfuzz.oracles.graph.judge import precision_for
from parityfuzz.oracles.graph.lossy import Declared, FileVerdict
from parityfuzz.oracles.graph.lossy.following import Following
from parityfuzz.units import counted
from parityfuzz.worker.loop import Observed


class FileJudge:
    """Judges what one exported file does, by the precision that the file declares."""

    def __init__(self, check: Checking, path: Path) -> None:
        self._check, self._shows_tensors = check, path.suffix.lower() in SHOW_TENSORS
        contents = self._read(ArtifactContents(path=str(path.absolute())), "weights")
        self._contents: Contents = contents or Contents()
        self._is_read = contents is not None
        precision = held_to_torch(precision_for(Graph((), (), ()), check.session.traits))
        self._declared = Declared(check.reference.graph, self._contents, precision)
        self.is_lossy = self._declared.is_lossy
        parameters = check.model.flat.model.named_parameters()
        self._names = {name.replace(".", "_"): name for name, _ in parameters}

    def _read(self, errand: ArtifactContents | ArtifactInside, what: str) -> Any:
        seen = self._check.session.observe(errand, fresh=True)
        if isinstance(seen, Observed):
            return seen.observation
        reason = (seen.message or seen.symptom) if isinstance(seen, Failure) else seen.reason
        self._check.notice(f"the file's {what} could not be read: {reason.partition(chr(10))[0]}")
        return None

    def judge(
        self, reference: Reference, case: ArtifactRun, seen: Behaviour, *, drawn: bool = False
    ) -> Whole:
        """Of the calls of `case`. Those that were `drawn` leave no trace in the summary."""
        check, verdict = self._check, FileVerdict([])
        measures = not drawn and (self.is_lossy or check.request.layers)

        def compare(
            graph: Graph, arrays: Sequence[Array], eager: Sequence[Tensor]
        ) -> Sequence[OutputVerdict]:
            nonlocal verdict
            look = functools.partial(self._look, case)
            verdict = self._declared.judge(graph, arrays, eager, look, measures=measures)
            return verdict.outputs

        whole = judge_whole(check.model, reference, seen, compare, in_torch=False)
        counts = self.is_lossy or whole.drifts or whole.faults
        wrong = [(call, one) for call, one in enumerate(verdict.followed) if one.wrong and counts]
        for call, following in wrong[:1]:
            self._name_the_node(whole, following, call)
        if whole.faults and not wrong:
            whole.note = self._why_no_node(whole, verdict, reference.graph)
        too_large = costs.keep_in_float32(verdict, self._contents, reference.graph)
        if drawn and (too_large or verdict.clips):
            return Whole(whole.errors, why_unjudged="it leaves the range that the file can hold")
        if not drawn:
            check.note_figures(whole)
            self._note_costs(verdict, reference.graph, too_large)
            whole.faults += self._wrong_weights()
        self._conclude(whole, verdict)
        return whole

    def _look(self, case: ArtifactRun, graph: Graph) -> list[tuple[Graph, Inside]]:
        parts = list(_by_call(graph, len(case.calls))) if self._shows_tensors else []
        if len(parts) != len(case.calls):
            return []
        insides = self._read(ArtifactInside(case=case), "inner tensors")
        self._shows_tensors = insides is not None
        return list(zip(parts, insides, strict=True)) if insides else []

    def _name_the_node(self, whole: Whole, following: Following, call: int) -> None:
        assert following.wrong
        tables = [weight.name for weight in self._contents.weights if weight.is_table]
        notes, node = [], blame(following.wrong, following.inner, tables)
        if node:
            notes, whole.ops = [f"first wrong node: {node}"], (node.node.op,)
        whole.note = "; ".join([*notes, *self._lacking(following.wrong.graph)])
        if not whole.faults:
            subject = f"its node {node.node.op} {node.node.name!r}" if node else "one of its nodes"
            share = f"{following.wrong.error:.2g}"
            text = f"{subject} puts a relative error of {share} into the next layer or output"
            whole.faults.append(Fault(f"{text}, which its precision does not explain", call, ""))

    def _why_no_node(self, whole: Whole, verdict: FileVerdict, graph: Graph) -> str:
        for number, following in enumerate(verdict.followed):
            count = len(following.inner.outputs)
            for name, one in zip(
                following.inner.outputs, whole.errors[number * count :], strict=False
            ):
                maker = following.inner.makers.get(name)
                if maker and one.failure and one.failure.symptom in (WRONG_SHAPE, WRONG_DTYPE):
                    whole.ops = (maker.op,)
                    return f"the output comes from {maker.op} {maker.name!r}"
        if verdict.is_followed:
            return "each node is right when the file runs node by node, with no optimizations"
        return "; ".join(self._lacking(graph))

    def _lacking(self, graph: Graph) -> Iterator[str]:
        """A sentence on the weights that `graph` reads and the file lacks, if there are any."""
        model, found = self._check.reference.graph, self._declared.weights.found
        weights = [x.name for x in model.consts if x.role == "parameter" and x.value.size > 1]
        lacking = [name for name in weights if name not in found]
        # One that the model slices or scales first is likely to have been folded.
        varying = aten.varying_values(graph)
        meetings = (node for node in graph.nodes if not varying.isdisjoint(node.operands()))
        met = {name for node in meetings for name in node.operands()}
        read = [leaf.name for leaf in graph.consts if leaf.name in lacking and leaf.id in met]
        if read and self._is_read:
            yield (
                f"the file lacks {len(lacking)} of the model's {len(weights)} weights, first "
                f"{self._names.get(read[0], read[0])}: it was made from other weights, unless its "
                "converter folded these"
            )

    def _wrong_weights(self) -> Iterator[Fault]:
        for name, text in self._declared.weights.wrong.items():
            yield Fault(f"the weight {self._names.get(name, name)} {text}", 0, "")

    def _note_costs(self, verdict: FileVerdict, graph: Graph, too_large: Sequence[str]) -> None:
        check = self._check
        if self.is_lossy:
            losses = costs.greatest_losses(verdict, self._declared.weights, self._names)
            check.summary.lossy = Lossy(
                costs.precision_of(self._contents), losses, tuple(too_large)
            )
        if coarse := [node for following in verdict.followed for node in following.too_coarse]:
            check.notice(
                f"the file's quantization destroys the values at {counted(len(coarse), 'place')}, "
                f"where no fault would show: first {costs.layer_of(coarse[0])}"
            )
        if verdict.saturates:
            check.notice(
                "this CPU saturates the file's products of uint8 by int8, which adds to the errors "
                "below: quantize with reduce_range=True, or with weights in uint8"
            )
        if check.request.layers:
            check.summary.layers = list(costs.layer_errors(verdict, graph))

    def _conclude(self, whole: Whole, verdict: FileVerdict) -> None:
        how = "node by node" if verdict.is_followed else "at its outputs"
        if self.is_lossy:
            whole.remark = (
                f"to its own precision ({costs.precision_of(self._contents)}), judged {how}"
            )
        elif whole.drifts:
            whole.remark = f"it drifts from torch, but within the tolerance, judged {how}"
        if not self._is_read and whole.faults:  # it may be rounded on purpose
            whole.why_unjudged = f"its precision is unknown, and {whole.faults[0].text}"
            whole.faults = []
        elif not self._is_read:
            whole.why_unjudged = "its outputs pass, but its weights were not compared"
        elif whole.loose and not whole.is_plausible:
            whole.why_unjudged = f"{whole.loose}, and it lies far from torch there"
        elif (whole.loose or whole.drifts) and not whole.faults and not verdict.is_followed:
            # Pieces complete a verdict as in a hunt. Without them, a fault could hide here.
            doubt = f"{whole.loose or 'it drifts from torch'}, and it cannot be run in pieces"
            if self._check.request.min_cosine is None:
                whole.why_unjudged = f"{doubt}: to accept it by its figures, give --min-cosine"
            whole.remark = "; ".join(filter(None, [whole.remark, "its figures decide"]))

    def explain(self, whole: Whole) -> None:
        """After the verdict."""
        if whole.faults:
            notes = (one.text for one in self._wrong_weights() if one != whole.faults[0])
            note = "; ".join(filter(None, [whole.note, next(notes, "")]))
            failure = mismatch(whole.faults[0].text)
            self._check.summary.unexplained = Unexplained(failure, note, whole.ops)


def _by_call(graph: Graph, calls: int) -> Iterator[Graph]:
    """The part of the graph for each call that does not depend on an earlier one."""
    inputs, outputs = len(graph.inputs) // calls, len(graph.outputs) // calls
    for call in range(calls):
        own = graph.inputs[call * inputs : (call + 1) * inputs]
        foreign, nodes = {leaf.id for leaf in graph.inputs} - {leaf.id for leaf in own}, []
        for node in graph.nodes:
            if foreign.isdisjoint(node.operands()):
                nodes.append(node)
            else:
                foreign.update(node.results)
        wanted = graph.outputs[call * outputs : (call + 1) * outputs]
        if foreign.isdisjoint(wanted):
            yield Graph((*own, *graph.consts), aten.live_nodes(nodes, wanted), wanted)
