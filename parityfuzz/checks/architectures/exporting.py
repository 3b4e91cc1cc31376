"""A model, as `check` reads it or by its type, as the graph that a converter would be given."""

from pathlib import Path

from parityfuzz.cases.graph import Graph
from parityfuzz.checks.architectures.indexing import Vouch
from parityfuzz.checks.architectures.tiny import FullSizes, tiny_model_file
from parityfuzz.checks.model.loading import File, explained, load_model
from parityfuzz.checks.model.request import Request
from parityfuzz.checks.model.tracing import graph_of


def export_file(file: File, path: Path) -> Graph:
    return graph_of(load_model(file, Request(path)))


def export_type(model_type: str) -> tuple[Graph, Vouch]:
    remedy = "give the id or the folder of such a model"
    with explained(f"no tiny model of the type {model_type} can be made", remedy):
        graph = export_file(tiny_model_file(model_type), Path(model_type))
        return graph, FullSizes(model_type).vouch_for
