"""`parityfuzz check` of a model, from the request to the summary."""

import time
from collections.abc import Callable

from parityfuzz.campaign.events import Listener
from parityfuzz.campaign.focus import fixed_options
from parityfuzz.campaign.summary import Counts
from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.checks.artifact import formats
from parityfuzz.checks.model.request import Request, is_onnx, is_pretrained
from parityfuzz.checks.model.ways import usual_ways
from parityfuzz.checks.summary import CheckSummary
from parityfuzz.sandbox.selection import require_installed
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.store.corpus import Corpus
from parityfuzz.targets.catalog import TargetInfo
from parityfuzz.targets.conditions import LAYOUT, THREADS
from parityfuzz.worker.loop import Observed

DEFAULT_TARGET = "ggml"


def check_model(
    request: Request,
    settings: Settings,
    listener: Listener,
    show: Callable[[CheckSummary], None] = lambda summary: None,
) -> CheckSummary:
    """`show` gets the summary as soon as it has a verdict, before the hunt."""
    started, named = time.monotonic(), request.target
    # An ONNX file alone is compared with itself: as the target runs it, against unoptimized.
    artifact = request.artifact or (request.model if is_onnx(request.model) else None)
    artifact = artifact and formats.main_file(artifact)
    if artifact:
        named = formats.target_of(artifact, named)
    if artifact and named and formats.is_for_llama_cpp(artifact):
        if not is_pretrained(request.model):
            raise BadInputError(
                f"{artifact} is a file of llama.cpp: name the Hugging Face id or folder of its "
                f"original, not {request.model}"
            )
        llama_cpp = require_installed(named, settings)
        from parityfuzz.checks.gguf_model.check import check_gguf

        summary = check_gguf(request, llama_cpp, settings, listener)
        show(summary)
        return summary
    info = _target(named, settings) if named else None
    # Imported only now, since torch takes seconds and a mistyped name should not.
    from parityfuzz.checks.hunt.entries import Entries
    from parityfuzz.checks.model.file_check import check_file
    from parityfuzz.checks.model.loading import load_model
    from parityfuzz.checks.model.module_check import check_module
    from parityfuzz.checks.model.progress import Checking
    from parityfuzz.checks.model.sources import read_model
    from parityfuzz.checks.model.tracing import make_reference
    from parityfuzz.checks.shipped.artifact_run import ArtifactPorts

    # How a model of transformers is called depends on the exported file, which is opened first.
    file = {} if artifact and is_pretrained(request.model) else read_model(request.model)
    info = info or _target(file.get("TARGET") or DEFAULT_TARGET, settings)
    corpus = Corpus(settings.corpus)
    entries = None if artifact else Entries(corpus, info)
    model = load_model(file, request) if file else None
    with Session(info, replace(settings, baseline=None)) as session:
        fixed = {} if artifact else fixed_options(settings.option, info.name, session.traits)
        options, further = usual_ways(session.traits, fixed, has_state=False)
        if options.get("exporter") is False:
            raise BadInputError(
                "--option exporter=False leaves out the user's module: see --artifact"
            )
        if fixed.get(LAYOUT, "same") != "same":
            raise BadInputError(
                "--option layout would not be used: the model's inputs keep their own layouts, "
                "so let more_inputs() return the other one"
            )
        if artifact:  # the file has settled all others
            options = {name: value for name, value in options.items() if name == THREADS}
        opened = artifact and session.observe(
            ArtifactPorts(path=str(artifact.absolute()), options=options), fresh=False
        )
        if model is None:
            ports = opened.observation if isinstance(opened, Observed) else None
            model = load_model(read_model(request.model, ports), request)
        reference = make_reference(model, as_exported=not artifact)
        if not artifact and reference.written_buffers:
            options, further = usual_ways(session.traits, fixed, has_state=True)
        counts = Counts(cases=1, setup=session.ready.versions | session.ready.environment)
        summary = CheckSummary(targets={info.name: counts}, options=[options])
        check = Checking(request, session, corpus, model, reference, summary, listener, show)
        if artifact and opened:
            check_file(check, artifact, opened)
        elif entries:
            check_module(check, further, entries)
    if summary.outcome == "unjudged" and not summary.errors:
        summary.errors.append(summary.verdict)
    summary.seconds = time.monotonic() - started
    return summary


def _target(name: str, settings: Settings) -> TargetInfo:
    info = require_installed(name, settings)
    if info.family != "graph":
        raise BadInputError(f"{info.name} runs no models: name a target of the graph family")
    return info
