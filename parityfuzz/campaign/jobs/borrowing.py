"""Fits loans to this target. `campaign/loans.py` says what they are."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from parityfuzz.campaign.focus import needed_options, with_fixed
from parityfuzz.campaign.jobs.drawing import drawn_options
from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.cases.graph import Graph
from parityfuzz.cases.plan import QUANTIZED, Plan, name_of
from parityfuzz.cases.verdict import Traits
from parityfuzz.families.graph.editing import enrichment
from parityfuzz.families.graph.editing.soundness import is_sound
from parityfuzz.ops import grids
from parityfuzz.sandbox.session import Session
from parityfuzz.store import codec
from parityfuzz.strategies.graph.knobs import knobs_of

_FURTHER_VALUES = enrichment.REFILLS[:3]  # a witness has only those that showed the other bug


def fitted(
    session: Session, plan: Plan, first: int, loans: Sequence[dict[str, Any]]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """For the indices from `first`: each loan that suits, with its position among `loans`."""
    traits, index = session.traits, first
    for position, stored in enumerate(loans):
        drawn = drawn_options(traits, session.settings.seed or 0, index)
        options = with_fixed(drawn, plan.focus.options, traits)
        with contextlib.suppress(BadInputError):  # its own target's runs report the damage
            graph = replace(codec.decode_case(Graph, stored, {}), options=options)
            session.family.validate(graph)
            if _suits(graph, plan, traits) and is_sound(graph):
                richer = graph if graph.features else enrichment.with_rounds(graph, _FURTHER_VALUES)
                yield position, codec.encode_case(richer if is_sound(richer) else graph)[0]
                index += 1


def _suits(graph: Graph, plan: Plan, traits: Traits) -> bool:
    """Whether it has only features and dtypes that the target is given."""
    features = name_of((*graph.features, *[QUANTIZED] * grids.is_quantized(graph)))
    return (
        features in ("", *traits.features)
        and with_fixed(graph.options, needed_options(traits, features), traits) == graph.options
        and all(leaf.value.dtype in knobs_of(plan).dtypes for leaf in graph.leaves)
    )
