"""Judges a graph's outputs against torch in float64, with a tolerance derived per element."""

from parityfuzz.oracles.graph.doubt.undefined import has_undefined_behaviour
from parityfuzz.oracles.graph.expectation import Expected, expectations
from parityfuzz.oracles.graph.judge import judge

__all__ = ["Expected", "expectations", "has_undefined_behaviour", "judge"]
