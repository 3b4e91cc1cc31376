"""The index holds each model's graph, and the generator draws on it."""

import random
from collections import Counter

import pytest
import torch

from parityfuzz.cases.base import replace
from parityfuzz.cases.plan import Plan
from parityfuzz.checks.architectures.__main__ import MODEL_TYPES
from parityfuzz.checks.architectures.exporting import export_type
from parityfuzz.checks.architectures.indexing import Indexer
from parityfuzz.families.graph.editing.edits import renumbered
from parityfuzz.ops import aten
from parityfuzz.ops.facts import node_facts, topic
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.strategies.graph.architectures.blocks import drawn_block
from parityfuzz.strategies.graph.architectures.index import Architecture, shipped
from parityfuzz.strategies.graph.recipe import RECIPES
from parityfuzz.strategies.graph.seeds.mutants import mutated
from tests.graphs import traced

ops = torch.ops.aten


def calls_of(index, name):
    model = Architecture(index, name)
    return model.cut(range(len(model.calls))).nodes


def test_a_repeated_layer_is_stored_once_and_keeps_its_wiring():
    def layers(x, mask):
        for _ in range(30):
            first, second = ops.split.Tensor(ops.mul.Tensor(x, mask), 2)
            x = ops.cat.default([second, first])
        return x

    graph = traced(layers, torch.ones(4), torch.ones(4))
    nodes = (replace(node, origin=f"layers.{at // 3}") for at, node in enumerate(graph.nodes))
    indexer = Indexer()
    indexer.add("model", replace(graph, nodes=tuple(nodes)))
    index = indexer.index()
    assert len(index.blocks) == 2  # the first also reads the inputs
    model = Architecture(index, "model")
    nodes, leaves, outputs, _ = model.cut(range(90))
    named = zip(graph.leaves, leaves, strict=True)
    leaves = tuple(replace(leaf, id=name) for leaf, name in named)
    again = replace(graph, leaves=leaves, nodes=nodes, outputs=outputs)
    assert renumbered(again) == renumbered(graph)


def test_the_index_has_each_model_type():
    assert list(shipped().models) == MODEL_TYPES and len(MODEL_TYPES) >= 100


def test_the_stored_facts_are_those_of_today():
    index = shipped()
    for call in random.Random(0).sample([call for call in index.calls if call.node.op], 200):
        blanks = (index.operands[number].blank for number in call.operands)
        values = {
            str(slot): torch.zeros(blank.shape, dtype=aten.torch_constant(blank.dtype))
            for slot, blank in enumerate(blanks)
        }
        stored = {index.facts[number] for number in index.fact_sets[call.facts]}
        differing = set(map(topic, stored ^ node_facts(call.node, values, {})))
        assert differing <= {"values", "layout", "role"}, "see docs/models.md to write it anew"


def test_most_blocks_and_their_pieces_run_as_seeds():
    draws = (RandomDraw(seed) for seed in range(40))
    sketches = [drawn_block(draw, is_piece=draw.chance(0.5)) for draw in draws]
    runs = [mutated(RandomDraw(0), Plan(), Counter(), sketch, 0) for sketch in sketches]
    assert sum(map(bool, runs)) >= 36
    assert len({node.name for sketch in sketches for node in sketch.nodes}) > 25


def test_common_ops_are_drawn_more_and_rare_ones_still_are():
    weights = {name: RECIPES[name].weight for name in ("linear", "gelu", "acosh")}
    assert weights["linear"] > weights["gelu"] > weights["acosh"] > weights["linear"] / 25


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama", "resnet", "wav2vec2"])
def test_an_export_gives_what_the_index_holds(name):
    indexer = Indexer()
    indexer.add(name, *export_type(name))
    assert calls_of(indexer.index(), name) == calls_of(shipped(), name)


@pytest.mark.slow
def test_the_full_size_model_vouches_only_for_its_own_odd_sizes():
    _, vouch = export_type("resnet")
    assert vouch("pooler", (1, 64, 1, 1)) and vouch("embedder.pooler", (1, 64, 16, 16))
    assert not vouch("embedder.pooler", (1, 64, 1, 1))
    assert not vouch("embedder.pooler", (1, 64, 15, 15))
