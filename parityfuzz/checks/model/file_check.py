"""The verdict on a file that the user has exported."""

from dataclasses import replace
from pathlib import Path

from parityfuzz.cases.base import BadInputError
from parityfuzz.cases.base import replace as replace_fields
from parityfuzz.cases.verdict import Failure, Severity
from parityfuzz.checks.artifact.check import FileJudge
from parityfuzz.checks.further.attempts import Subject
from parityfuzz.checks.further.sizes import axes_of_file, declared_axes
from parityfuzz.checks.further.trying import Further
from parityfuzz.checks.model.loading import UserModel
from parityfuzz.checks.model.pairing import MisfitError, listed, paired_inputs, paired_outputs
from parityfuzz.checks.model.progress import Checking
from parityfuzz.checks.model.reference import Reference
from parityfuzz.checks.model.tracing import narrowed
from parityfuzz.checks.model.whole import Whole
from parityfuzz.checks.shipped.artifact_run import ArtifactRun
from parityfuzz.checks.shipped.messages import Behaviour, Calls, Ports
from parityfuzz.worker.loop import Observed, Refused

_READING = ("load", "convert")  # an error there may be the file's fault as well as the target's


def check_file(check: Checking, path: Path, opened: Observed | Refused | Failure) -> None:
    """`opened` is the answer to `ArtifactPorts`."""
    model, target = check.model, check.session.info.name
    if model.gradients:
        raise BadInputError(f"the model file sets GRADIENTS, and {path} has none to check")
    if any(call.numbers for call in model.calls):
        raise BadInputError(f"the calls differ in their Python numbers, and {path} has one set")
    try:
        if isinstance(opened, Observed):
            _FileCheck(check, path, opened.observation).run()
        elif isinstance(opened, Refused) and (path, target) == (model.path, "onnxruntime"):
            # As the reference, it has loaded there with the optimizations off.
            check.fail(Failure("error", "load", "it does not load", Severity.ERROR, opened.reason))
        elif isinstance(opened, Refused):
            check.refuse(f"{path} cannot be checked: {opened.reason}")
        elif opened.stage in _READING and opened.kind == "error":
            check.refuse(f"{path} cannot be checked: it does not load: {opened.message}")
        else:
            check.fail(opened)
    except MisfitError as error:
        check.refuse(f"{path} cannot be checked: {error}")


class _FileCheck:
    def __init__(self, check: Checking, path: Path, ports: Ports) -> None:
        self._check, self._path, self._ports = check, path, ports
        names = [port.name for port in ports.inputs]
        fed = paired_inputs(names, check.model.names, _unread(check.model, check.reference))
        self._case = ArtifactRun(
            path=str(path.absolute()),
            options=check.summary.options[0],
            names=check.model.names,
            calls=check.model.calls,
            fed=fed,
        )

    def run(self) -> None:
        check, case = self._check, self._case
        seen = self._run(case.calls)
        if isinstance(seen, Refused):
            return check.refuse(f"{self._path} cannot be checked: {seen.reason}")
        if isinstance(seen, Failure):
            return check.fail(seen)
        self._narrow(seen)
        file = FileJudge(check, self._path)
        whole = file.judge(check.reference, case, seen)
        if check.request.cases != 0:
            is_right = not whole.faults and not whole.why_unjudged
            further = Further(check, self._subject(file), seen, is_right)
            if whole.faults:
                further.decode(judges=False)
            elif failing := further.failing():
                check.model, check.reference = failing.model, failing.reference
                if not failing.whole:
                    assert isinstance(failing.seen, Failure)
                    return check.fail(failing.seen)
                whole = failing.whole
                check.summary.outputs = whole.errors
        self._decide(whole)
        return file.explain(whole)

    def _run(self, calls: Calls) -> Behaviour | Refused | Failure:
        seen = self._check.observe(replace_fields(self._case, calls=calls, reuse=True))
        return seen.observation if isinstance(seen, Observed) else seen

    def _narrow(self, seen: Behaviour) -> None:
        """From here on the model has the file's outputs, in the file's order."""
        check, ours = self._check, self._check.reference.output_names
        eager = [one.eager for one in check.reference.results[: len(ours)]]
        theirs = [port.name for port in self._ports.outputs]
        kept = paired_outputs(theirs, list(seen.calls[0].values()), ours, eager)
        if len(kept) < len(ours):
            lacked = [name or str(n) for n, name in enumerate(ours) if n not in kept]
            check.notice(f"the file is judged on its own outputs, and lacks {listed(lacked)}")
        check.model = replace(check.model, kept=kept)
        check.reference = narrowed(check.reference, kept)

    def _subject(self, file: FileJudge) -> Subject:
        model = self._check.model
        shapes = model.calls[0].shapes
        ports = dict(zip(self._case.fed, self._ports.inputs, strict=True))
        free = axes_of_file(shapes, ports)
        # An input that the file lacks changes size with those that it has.
        for number in set(range(len(shapes))).difference(ports):
            twins = {
                (number, axis): one
                for (n, axis), one in free.items()
                if shapes[n] == shapes[number]
            }
            free = free | twins
        if model.dynamic_shapes is not None:
            free = declared_axes(shapes, model.dynamic_shapes, grows=True)

        def judge(model: UserModel, reference: Reference, seen: Behaviour) -> Whole:
            case = replace_fields(self._case, calls=model.calls)
            return file.judge(reference, case, seen, drawn=True)

        return Subject(self._run, judge, free, file.is_lossy, keeps_export_guards=model.is_dynamic)

    def _decide(self, whole: Whole) -> None:
        check, names = self._check, self._check.model.names
        fed = {names[number] for number in self._case.fed}
        lacked = [x for x in names if x not in fed | _unread(check.model, check.reference)]
        if whole.faults:
            if lacked:
                check.notice(f"the file lacks the input {', '.join(lacked)}, which the model reads")
            check.decide("wrong", whole.faults[0].text)
        elif lacked:
            raise MisfitError("inputs", [port.name for port in self._ports.inputs], names)
        elif whole.why_unjudged:
            check.decide("unjudged", whole.why_unjudged)
        else:
            check.decide("right", whole.remark)


def _unread(model: UserModel, reference: Reference) -> set[str]:
    graph = reference.graph
    read = {*graph.outputs, *(name for node in graph.nodes for name in node.operands())}
    pairs = zip(model.names, graph.inputs, strict=False)
    return {name for name, leaf in pairs if leaf.id not in read}
