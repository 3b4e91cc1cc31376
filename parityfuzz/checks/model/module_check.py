"""The verdict on the user's own module, and then the hunt for its causes in the rebuilt graph."""

from pathlib import Path

from msgspec.structs import replace

from parityfuzz.campaign.focus import with_fixed
from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError, Option
from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.verdict import Failure
from parityfuzz.checks.further.attempts import Subject
from parityfuzz.checks.further.sizes import declared_axes
from parityfuzz.checks.further.trying import Further
from parityfuzz.checks.hunt.causes import OUT_OF_TIME, Catch, Hunt
from parityfuzz.checks.hunt.entries import Entries
from parityfuzz.checks.hunt.pieces import Pieces, Trial
from parityfuzz.checks.hunt.refusals import refused_ops
from parityfuzz.checks.model import opaque
from parityfuzz.checks.model.comparison import are_alike, mismatch
from parityfuzz.checks.model.layers import layer_errors
from parityfuzz.checks.model.loading import UserModel
from parityfuzz.checks.model.progress import Checking, spelled
from parityfuzz.checks.model.reference import Reference
from parityfuzz.checks.model.repro import write_repro
from parityfuzz.checks.model.request import is_adapter, plans_its_memory, runs_in_torch
from parityfuzz.checks.model.whole import Whole, judge_whole
from parityfuzz.checks.shipped.flat import state_of
from parityfuzz.checks.shipped.messages import Behaviour, Calls, OnlyGraphs, OtherWeights
from parityfuzz.checks.shipped.module_run import ModuleRun
from parityfuzz.checks.shipped.tensors import checksum
from parityfuzz.checks.summary import Unexplained
from parityfuzz.sandbox.fork_server import OutOfTimeError
from parityfuzz.worker.loop import Observed, Refused


def check_module(check: Checking, further: list[dict[str, Option]], entries: Entries) -> None:
    """Each of `further` changes some options, for one more run of the given calls."""
    _ModuleCheck(check, further, entries).run()


class _ModuleCheck:
    def __init__(self, check: Checking, further: list[dict[str, Option]], entries: Entries) -> None:
        self._check, self._entries, self._session = check, entries, check.session
        self._case, self._further = _module_run(check, check.summary.options[0]), further
        self._can_be_scripted = self._takes_modules = True
        self._use_reference()

    def _use_reference(self) -> None:
        graph, results = self._check.reference.graph, self._check.reference.results
        self._returned = [result for result in results if result.is_returned]
        pairs = zip(graph.outputs, results, strict=True)
        returning = replace(graph, outputs=tuple(name for name, one in pairs if one.is_returned))
        self._pieces = Pieces(returning, self._session, self._case.options, self._case.path)

    def run(self) -> None:
        check, seen = self._check, self._observe()
        if isinstance(seen, Refused) or self._needed_an_export(seen):
            self._refuse(seen)
            return
        whole = Whole() if isinstance(seen, Failure) else check.judge(seen, self._pieces.precision)
        if isinstance(seen, Behaviour) and check.request.cases != 0:
            seen, whole = self._with_further_inputs(seen, whole)
        if isinstance(seen, Behaviour) and not whole.faults:
            seen, whole = self._with_further_options(seen, whole)
        self._session.end_warm_worker()
        failure = mismatch(whole.faults[0].text) if whole.faults else None
        failure = seen if isinstance(seen, Failure) else failure
        why_unjudged = whole.loose
        if failure:
            check.decide("wrong", failure.message or failure.symptom)
        elif why_unjudged or whole.drifts:
            check.notice(f"{why_unjudged or 'it drifts from torch'}, so its pieces are judged next")
        else:
            check.decide("right")
        if check.request.layers and not isinstance(seen, Failure):
            try:
                check.summary.layers = layer_errors(self._pieces)
            except BadInputError as error:
                check.notice(f"the model does not run with its layers as outputs: {error}")
        if failure or why_unjudged or whole.drifts:
            with self._session.limited_to(check.request.hunt_seconds):
                catch = self._hunt(seen, whole, Trial(failure, None, why_unjudged, whole.drifts))
            self._conclude(catch, whole, failure)

    def _needed_an_export(self, seen: Behaviour | Failure) -> bool:
        """An error of a target that may have called torch.export is then the model's own."""
        is_error = isinstance(seen, Failure) and seen.kind == "error"
        name = self._session.info.name
        may_export = is_adapter(name) or not runs_in_torch(name)
        return is_error and may_export and bool(self._check.reference.why_no_export)

    def _refuse(self, seen: Behaviour | Refused | Failure) -> None:
        check, name = self._check, self._session.info.name
        if not isinstance(seen, Refused) or check.reference.why_no_export:
            check.refuse(f"{name} does not run the model, and {check.reference.why_no_export}")
            return
        with self._session.limited_to(check.request.hunt_seconds):
            ops = refused_ops(self._pieces)
        listed = f" (ops: {', '.join(ops)})" if ops else ""
        check.refuse(f"{name} refuses the model{listed}: {seen.reason}", ops)

    def _with_further_inputs(
        self, seen: Behaviour, whole: Whole
    ) -> tuple[Behaviour | Failure, Whole]:
        """Where one fails, the check goes on with that input as if it had been given."""
        check, given = self._check, self._case.calls
        if not self._takes_modules:
            if check.request.cases:
                raise BadInputError(
                    f"--cases would not be used: {self._session.info.name} takes no module"
                )
            return seen, whole
        further = Further(check, self._subject(), seen, not whole.faults and not whole.loose)
        if whole.faults:
            further.decode(judges=False)
        elif failing := further.failing():
            check.model, check.reference = failing.model, failing.reference
            calls = failing.model.calls
            warm_up = () if calls[: len(given)] == given else given
            self._case = replace(self._case, calls=calls, warm_up=warm_up)
            self._use_reference()
            whole = failing.whole or Whole()
            check.summary.outputs = whole.errors
            return failing.seen, whole
        return seen, whole

    def _with_further_options(
        self, seen: Behaviour, whole: Whole
    ) -> tuple[Behaviour | Failure, Whole]:
        """Where the model fails under some, the check goes on with those."""
        check, first = self._check, self._case
        for changed in self._further:
            options = with_fixed(first.options, changed, self._session.traits)
            self._case = replace(first, options=options)
            self._use_reference()
            other = self._observe()
            if isinstance(other, Refused):
                check.notice(f"it was not run with {spelled(changed)}: {other.reason}")
                continue
            judged = Whole() if isinstance(other, Failure) or other == seen else self._judged(other)
            if isinstance(other, Failure) or judged.faults:
                check.fails_with = changed
                check.summary.options.append(changed)
                check.summary.outputs = judged.errors
                return other, judged
            if judged.loose:
                check.notice(f"it was not judged with {spelled(changed)}: {judged.loose}")
            else:
                check.summary.options.append(changed)
        if self._further:
            self._case = first
            self._use_reference()
        return seen, whole

    def _judged(self, seen: Behaviour) -> Whole:
        check, in_torch = self._check, runs_in_torch(self._session.info.name)
        return judge_whole(
            check.model, check.reference, seen, self._pieces.precision, in_torch=in_torch
        )

    def _subject(self) -> Subject:
        check, name = self._check, self._session.info.name
        model, in_torch = check.model, runs_in_torch(name)

        def run(calls: Calls) -> Behaviour | Refused | Failure:
            case = replace(self._case, calls=calls, warm_up=self._case.calls, reuse=True)
            seen = check.observe(case)
            return seen.observation if isinstance(seen, Observed) else seen

        def judge(model: UserModel, reference: Reference, seen: Behaviour) -> Whole:
            whole = judge_whole(model, reference, seen, self._pieces.precision, in_torch=in_torch)
            whole.why_unjudged = whole.loose
            return whole

        shapes, grows = model.calls[0].shapes, not plans_its_memory(name)
        free = declared_axes(shapes, model.dynamic_shapes or (), grows=grows)
        has_guards = model.is_dynamic and (is_adapter(name) or not in_torch)
        takes_any_shape = is_adapter(name) and not model.is_dynamic
        return Subject(run, judge, free, False, takes_any_shape, has_guards)

    def _observe(self) -> Behaviour | Refused | Failure:
        seen = self._check.observe(self._case)
        if isinstance(seen, Observed) and isinstance(seen.observation, OtherWeights):
            state, self._can_be_scripted = state_of(self._check.model.flat.model), False
            weights = {name: Array.of(state[name]) for name in seen.observation.names}
            seen = self._check.observe(replace(self._case, weights=weights, reuse=True))
        if not isinstance(seen, Observed):
            return seen
        if isinstance(seen.observation, OnlyGraphs):
            return self._observe_graph()
        behaviour: Behaviour = seen.observation
        return behaviour

    def _observe_graph(self) -> Behaviour | Refused | Failure:
        self._can_be_scripted = self._takes_modules = False
        name = self._session.info.name
        self._check.notice(f"{name} takes no torch module, so it runs the example's graph alone")
        seen = self._pieces.observe(self._pieces.model, fresh=True)
        if not isinstance(seen, Round):
            return seen
        if len(seen.outputs) != len(self._returned):
            return mismatch(f"it returns {len(seen.outputs)} outputs, not {len(self._returned)}")
        calls = tuple(dict[str, Array]() for _ in self._case.calls)
        for result, array in zip(self._returned, seen.outputs, strict=True):
            calls[result.call][result.label] = array
        if seen.inputs_after:
            count = len(self._case.names)
            for number, array in enumerate(seen.inputs_after):
                calls[number // count][f"input {number % count}"] = array
        return Behaviour(calls, shows_inputs=bool(seen.inputs_after))

    def _hunt(self, seen: Behaviour | Failure, whole: Whole, trial: Trial) -> Catch:
        hunt = Hunt(self._pieces, self._session, self._entries, self._check.listener)
        if trial.failure is None:
            return hunt.run(trial)
        # Causes in the rebuilt graph explain the module's failure only if both fail alike.
        try:
            rebuilt = self._pieces.observe(self._pieces.model, fresh=True)
        except OutOfTimeError:
            return Catch(leftover=trial.failure, note=OUT_OF_TIME)
        if not self._is_alike(seen, rebuilt, whole):
            own = self._pieces.judged(self._pieces.model, rebuilt)
            note = "the module fails in a way that its graph, rebuilt from ATen ops, does not"
            if not own.failure and not own.refusal:
                return Catch(leftover=trial.failure, note=note)
            catch = hunt.run(own if own.failure else trial)
            if not catch.leftover and all(finding.entry.muted for finding in catch.findings):
                catch.leftover, catch.note = trial.failure, note
            return catch
        return hunt.run(trial)

    def _is_alike(
        self, seen: Behaviour | Failure, rebuilt: Round | Refused | Failure, whole: Whole
    ) -> bool:
        if isinstance(seen, Failure):
            return isinstance(rebuilt, Failure) and rebuilt.signature == seen.signature
        arrays = tuple(seen.calls[result.call].get(result.label) for result in self._returned)
        is_shown = all(fault.is_returned for fault in whole.faults)
        if not is_shown or not isinstance(rebuilt, Round) or len(rebuilt.outputs) != len(arrays):
            return False
        return all(map(are_alike, arrays, rebuilt.outputs))

    def _conclude(self, catch: Catch, whole: Whole, failure: Failure | None) -> None:
        check = self._check
        check.summary.findings = catch.findings
        if catch.leftover:
            folder = self._write_repro(whole) if failure else None
            check.summary.unexplained = Unexplained(catch.leftover, catch.note, catch.ops, folder)
        if catch.leftover or any(not finding.entry.muted for finding in catch.findings):
            in_piece = "a piece of it fails on its real activations"
            check.decide("wrong", (failure.message or failure.symptom) if failure else in_piece)
        elif catch.why_unjudged:
            check.decide("unjudged", f"its pieces were not all judged: {catch.why_unjudged}")
        elif catch.findings:
            check.decide("excused")
        elif not whole.is_plausible:
            far = "it lies far from torch there, though each piece is right"
            check.decide("unjudged", f"{whole.loose}, and {far}")
        else:
            check.decide("right", "judged piece by piece" * bool(whole.loose))

    def _write_repro(self, whole: Whole) -> Path | None:
        if not self._can_be_scripted:
            return None
        graph = self._pieces.model
        # The evaluator in a script for Core ML has only the ops that the graph needs.
        needs_ops = self._session.info.name == "coreml" and whole.faults
        if not needs_ops or opaque.opaque_nodes(graph):
            graph = Graph((), (), (), options=graph.options)
        part = self._session.repro_part(graph)
        folder = self._check.folder()
        fault = whole.faults[0] if whole.faults else None
        write_repro(folder, self._case, part, fault)
        return folder


def _module_run(check: Checking, options: dict[str, Option]) -> ModuleRun:
    model, target = check.model, check.session.info.name
    buffers = check.reference.written_buffers
    if model.gradients and not runs_in_torch(target):
        raise BadInputError(f"the model file sets GRADIENTS, and {target} computes none")
    if buffers and model.changes_shape and not model.is_dynamic and not runs_in_torch(target):
        raise BadInputError(
            f"the model writes to its {buffers[0]}, so one compiled model must take all its calls, "
            "and their shapes differ: define dynamic_shapes()"
        )
    inputs = [f"input {number}" for number in range(len(model.names))]
    return ModuleRun(
        path=str(model.path.resolve() if model.path.exists() else model.path),
        options=options,
        names=model.names,
        calls=model.calls,
        dtype=check.request.dtype,
        checksums={name: checksum(x) for name, x in state_of(model.flat.model).items()},
        watched=(*inputs, *(buffers if runs_in_torch(target) else ())),
        gradients=model.gradients,
        is_dynamic=model.is_dynamic,
        compiles_once=runs_in_torch(target),
    )
