"""The ways in which users run a target. A model is right only if it is right in each."""

from parityfuzz.campaign.focus import with_fixed
from parityfuzz.cases.base import Option
from parityfuzz.cases.verdict import Traits

Options = dict[str, Option]


def usual_ways(traits: Traits, fixed: Options, *, has_state: bool) -> tuple[Options, list[Options]]:
    """The options of the first run, and what each further run changes. `fixed` are the user's."""
    settled = (traits.users_state_options if has_state else {}) | fixed
    further: list[Options] = []
    for way in traits.further_options:
        changed = {name: value for name, value in way.items() if name not in settled}
        if changed and changed not in further:
            further.append(changed)
    return with_fixed(traits.users_options, settled, traits), further
