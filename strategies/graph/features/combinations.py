"""Graphs with two features. One that is also quantized needs no builder of its own."""

from typing import Any

from parityfuzz.cases.plan import DYNAMIC_GRADIENTS, DYNAMIC_STATE
from parityfuzz.strategies.graph.builder import BUILDERS
from parityfuzz.strategies.graph.features.dynamic import DynamicBuilder
from parityfuzz.strategies.graph.features.gradients import GradientBuilder
from parityfuzz.strategies.graph.features.state import StateBuilder
from parityfuzz.strategies.graph.tape import Signature, UnfitError
from parityfuzz.strategies.graph.value import Value


class DynamicStateBuilder(DynamicBuilder, StateBuilder):
    odds = DynamicBuilder.odds | StateBuilder.odds
    openings = ("cache", "cache", "cache", "history", "running value")

    def _add_bound(self, signature: Signature, arguments: dict[str, Any]) -> list[Value]:
        """A leaf that is written becomes a buffer, so it must keep its shape."""
        if signature.writes and (storage := arguments["self"].storage):
            base = storage.views[0]
            if base.symbolic_axes and not base.node:
                raise UnfitError
        return super()._add_bound(signature, arguments)


class DynamicGradientBuilder(DynamicBuilder, GradientBuilder):
    odds = DynamicBuilder.odds | GradientBuilder.odds


BUILDERS[DYNAMIC_STATE] = DynamicStateBuilder
BUILDERS[DYNAMIC_GRADIENTS] = DynamicGradientBuilder
