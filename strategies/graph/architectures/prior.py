"""How often the exported architectures call each op, as the odds of drawing it."""

import json
import math
from pathlib import Path

FREQUENCIES = Path(__file__).with_name("frequencies.json")
_SCALE = 20  # so `linear`, a tenth of all calls, weighs 6 where a recipe's default is 1
_SHARES: dict[str, float] = json.loads(FREQUENCIES.read_bytes())


def weight_by_use(name: str) -> float:
    """By the root of its share, or ten ops would take two thirds of all draws."""
    return round(_SCALE * math.sqrt(_SHARES.get(name, 0)), 2)
