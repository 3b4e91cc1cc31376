"""From the request to the summary.

The file runs twice. As it ships, rounded activations and a float16 cache hide small faults. So it
also runs with the same weights in float32, where it must agree with the original that has them too.
"""

import re
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import gguf
import torch
from torch import Tensor

from parityfuzz.campaign.events import Listener, Notice
from parityfuzz.campaign.focus import fixed_options
from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.base import BadInputError, Option, replace
from parityfuzz.cases.gguf_header import Header
from parityfuzz.cases.verdict import Failure
from parityfuzz.checks.gguf_model import contents, tokenizer
from parityfuzz.checks.gguf_model.original import Original, read_original
from parityfuzz.checks.model.comparison import mismatch, shortfalls
from parityfuzz.checks.model.request import Request
from parityfuzz.checks.shipped import gguf_errands as errands
from parityfuzz.checks.summary import CheckSummary, Lossy, Unexplained
from parityfuzz.oracles.architecture.replicas import tolerance_of
from parityfuzz.oracles.graph.figures import figures_of
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.targets.llama_cpp.arithmetic import arithmetic_of
from parityfuzz.worker.loop import Observed

_AS_SHIPPED: dict[str, Option] = {"cache": "f16", "flash_attention": True}  # llama.cpp's defaults
_IN_FLOAT32: dict[str, Option] = {"cache": "f32", "flash_attention": False}
_COPIES_IN_MEMORY = 2  # of the model in float32, which the converter may hold
_FAULTS_NAMED = 8
_TOO_NEW_OR_BAD_OPTION = "unknown model architecture|makes no context|the context"


class _UnjudgedError(Exception):
    pass


class _LlamaCppError(_UnjudgedError):
    """llama.cpp refused an errand, or died on it."""


def check_gguf(
    request: Request, info: TargetInfo, settings: Settings, listener: Listener
) -> CheckSummary:
    started, original = time.monotonic(), read_original(request.model)
    needed = _COPIES_IN_MEMORY * sum(x.nbytes for x in original.model.parameters()) >> 20
    settings = replace(settings, baseline=None, memory=settings.memory + needed)
    with Session(info, settings) as session, tempfile.TemporaryDirectory() as scratch:
        summary = GgufCheck(request, original, session, Path(scratch), listener).summary()
    summary.seconds = time.monotonic() - started
    return summary


class GgufCheck:
    """It leaves the file's weights in the original."""

    def __init__(
        self,
        request: Request,
        original: Original,
        session: Session,
        scratch: Path,
        listener: Listener,
    ) -> None:
        assert request.artifact
        self._request, self._original, self._session = request, original, session
        self._path, self._scratch = str(request.artifact.absolute()), scratch
        self._listener, self._threads = listener, torch.get_num_threads()
        self._options = _AS_SHIPPED | fixed_options(
            session.settings.option, session.info.name, session.traits
        )
        if self._options.pop("weights", None):
            raise BadInputError("--option weights is for a run: the file has its own")
        self._summary = CheckSummary(reference="transformers in float32")
        self._faults: list[str] = []
        self._layout: list[str] = []
        self._compared = ["metadata", "tensors"]

    def summary(self) -> CheckSummary:
        summary, doubt = self._summary, ""
        try:
            self._examine()
        except _UnjudgedError as error:
            doubt = str(error)
        self._faults += shortfalls(summary.outputs, self._request)
        subject, target = self._request.artifact, self._session.info.name
        if self._faults:
            summary.outcome, summary.faults = "wrong", self._faults
            summary.verdict = f"{subject} is WRONG on {target}: {self._faults[0]}"
            notes = _some(self._faults[1:]) + _some(self._layout)
            summary.unexplained = Unexplained(mismatch(self._faults[0]), "\n".join(notes))
            if summary.outputs:
                summary.outputs = [replace(summary.outputs[0], failure=summary.unexplained.failure)]
        elif doubt:
            summary.verdict = f"{subject} is NOT JUDGED on {target}: {doubt}"
            summary.errors.append(summary.verdict)
        else:
            own = f" to its own precision ({summary.lossy.precision})" if summary.lossy else ""
            summary.outcome = "right"
            summary.verdict = f"{subject} is right on {target}{own}: {', '.join(self._compared)}"
            if self._layout:
                self._notice(f"unlike a fresh conversion, {'; '.join(_some(self._layout))}")
        ready, is_judged = self._session.ready, summary.outcome != "unjudged"
        summary.targets[target] = Counts(
            cases=1,
            compared=int(is_judged),
            inconclusive=int(not is_judged),
            failed=int(bool(self._faults)),
            setup=ready.versions | ready.environment,
        )
        return summary

    def _examine(self) -> None:
        original = self._original
        try:
            types = self._ask(errands.TensorTypes(path=self._path))
        except _LlamaCppError as error:
            raise BadInputError(
                f"{self._request.artifact} is no whole GGUF file: {error}"
            ) from None
        if lossy := Counter(kind for kind in types.values() if kind not in ("f32", "i32")):
            self._summary.lossy = Lossy(", ".join(kind for kind, _ in lossy.most_common()), (), ())
        if unknown := {*map(str.upper, lossy)} - gguf.GGMLQuantizationType.__members__.keys():
            raise _UnjudgedError(f"the gguf package does not know its type {min(unknown)}")
        try:
            shipped = self._decode(self._path, self._options)
        except _LlamaCppError as error:
            if re.search(_TOO_NEW_OR_BAD_OPTION, str(error)):
                raise
            self._faults.append(str(error))
            return
        self._note_figures(shipped, original.logits())
        copy = str(self._scratch / "dequantized.gguf")
        theirs = self._ask(
            errands.Quantize(path=self._path, to=copy, type="f32", threads=self._threads)
        )
        fresh, why_not = self._fresh_conversion(mtp=any("nextn" in name for name in types))
        if fresh:
            self._layout = list(contents.other_layout(theirs, fresh))
            self._faults += contents.wrong_metadata(theirs, fresh, original.model.config.to_dict())
            self._faults += contents.wrong_tensors(theirs, fresh, types)
        is_whole = not self._faults
        self._compare_tokenizers(theirs, fresh)
        if is_whole:  # the decode takes ids, so a wrong tokenizer must not hide wrong logits
            unrounded = contents.round_model(original.model, theirs, fresh, types) if lossy else {}
            self._compare_logits(self._decode(copy, _IN_FLOAT32), shipped, types, unrounded)
        self._require_windows(theirs)
        if not fresh:
            raise _UnjudgedError(f"its metadata and tensors were not compared, since {why_not}")

    def _ask(self, errand: errands.GgufErrand) -> Any:
        seen = self._session.observe(errand, fresh=True)
        if isinstance(seen, Observed):
            return seen.observation
        if not isinstance(seen, Failure):
            raise _LlamaCppError(seen.reason)
        if seen.kind == "hang" or seen.symptom.startswith("over the memory limit"):
            raise BadInputError(f"llama.cpp: {seen.symptom}: raise --timeout or --memory")
        raise _LlamaCppError(f"llama.cpp dies with {seen.message or seen.symptom}")

    def _decode(self, path: str, options: dict[str, Option]) -> Tensor:
        calls, kept = self._original.calls, self._original.kept
        errand = errands.Decode(
            path=path, calls=calls, kept=kept, threads=self._threads, options=options
        )
        logits: Tensor = self._ask(errand).torch()
        return logits

    def _fresh_conversion(self, mtp: bool) -> tuple[Header | None, str]:
        """The converter may know the model, and not its tokenizer."""
        original, to, reason = self._original, str(self._scratch / "fresh.gguf"), ""
        saved = self._scratch / "saved"
        for has_tokenizer in (True, False) if original.tokenizer else (False,):
            for folder in (original.folder, saved):
                if not folder.exists():
                    original.save_again(folder)
                errand = errands.Convert(
                    path=str(folder), to=to, has_tokenizer=has_tokenizer, mtp=mtp
                )
                try:
                    return self._ask(errand), ""
                except _LlamaCppError as error:
                    reason = str(error)
        return None, reason

    def _compare_tokenizers(self, theirs: Header, fresh: Header | None) -> None:
        if not self._original.tokenizer:
            self._notice("the model has no tokenizer, so the file's was not compared")
            return
        cases = self._request.cases
        faults, notices = tokenizer.compare_tokenizers(
            self._original,
            theirs,
            fresh if fresh and tokenizer.has_tokenizer(fresh) else None,
            lambda header, texts: self._ask(errands.Tokenize(path=header.path, texts=texts)),
            tokenizer.DRAWN_TEXTS if cases is None else cases,
        )
        self._faults += faults
        self._compared.append("the tokenizer")
        for notice in notices:
            self._notice(notice)

    def _note_figures(self, seen: Tensor, right: Tensor) -> None:
        """A converter may pad the vocabulary, or drop the rows that no token has."""
        width, known = min(seen.shape[1], right.shape[1]), self._original.tokenizer
        if width < min(right.shape[1], len(known) if known else right.shape[1]):
            self._faults.append(f"it gives logits for {width} tokens, not {right.shape[1]}")
        seen, right = seen[:, :width], right[:, :width]
        self._summary.outputs = [replace(figures_of(seen, right), name="logits")]
        ours, theirs = (x.double().log_softmax(-1) for x in (right, seen))
        divergence = (ours.exp() * (ours - theirs)).sum(-1).mean().clamp(min=0)
        self._summary.kl_divergence = float(divergence) if divergence.isfinite() else None

    def _compare_logits(
        self, precise: Tensor, shipped: Tensor, types: dict[str, str], unrounded: dict[str, str]
    ) -> None:
        original, doubts = self._original, []
        self._summary.outputs = [replace(self._summary.outputs[0], judged_share=1.0)]
        width = self._summary.outputs[0].shape[1]

        def run() -> Tensor:
            return original.logits()[:, :width]

        for how, seen, kinds, options in (
            ("with its weights in float32", precise[:, :width], (), _IN_FLOAT32),
            ("as it ships", shipped[:, :width], types.values(), self._options),
        ):
            arithmetic = arithmetic_of(kinds, options["cache"], options["flash_attention"])
            tolerance = tolerance_of(
                original.model, run, seen, original.length, arithmetic, unrounded
            )
            if wrong := tolerance.wrong_rows(seen):
                fault = f"{how}, {tolerance.describe(seen, original.kept)}"
                if original.kept[wrong[0]] < tolerance.first_toss_up:
                    self._faults.append(fault + self._window_at(original.kept[wrong[0]]))
                    return
                doubts.append(fault)
            elif not tolerance.is_useful.any():
                doubts.append(f"{how}, rounding alone could give any logits")
        if len(doubts) == 2:
            raise _UnjudgedError(f"rounding may choose other experts, and {doubts[0]}")
        for doubt in doubts:
            self._notice(f"one of two runs was not judged, for its rounding: {doubt}")
        self._compared.append(f"and the logits over a decode of {original.length} tokens")

    def _require_windows(self, theirs: Header) -> None:
        """One that the decode does not reach is judged by the file's metadata alone."""
        for name, size in self._original.windows.items():
            if size >= self._original.length:
                unreached = f"the decode does not reach the model's {name}={size}"
                if not contents.states_window(theirs, size):
                    raise _UnjudgedError(f"{unreached}, and the file does not state it")
                self._notice(f"{unreached}, which the file states")

    def _window_at(self, position: int) -> str:
        passed = (f"{x}={size}" for x, size in self._original.windows.items() if size <= position)
        return "".join(f"; they are right until the model's {one} is passed" for one in passed)

    def _notice(self, text: str) -> None:
        self._summary.notices.append(text)
        self._listener(Notice(text))


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - _FAULTS_NAMED
    return lines[:_FAULTS_NAMED] + [f"and {more} more"] * (more > 0)
