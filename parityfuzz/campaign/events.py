"""What the engine tells its reporters while it works."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from parityfuzz.campaign.summary import Summary
from parityfuzz.store.corpus import Finding

WAITING = "waiting for a job"


@dataclass(frozen=True)
class Progress:
    summary: Summary
    doing: Mapping[str, str]  # by target: "starting", say. Empty while it runs new cases


@dataclass(frozen=True)
class Found:
    """A finding in its final form, or a stored entry whose status has changed."""

    finding: Finding


@dataclass(frozen=True)
class Notice:
    text: str


Event = Progress | Found | Notice
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a run that nobody watches."""
