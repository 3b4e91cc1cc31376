"""What the engine tells its reporters while it works."""

from collections.abc import Callable
from dataclasses import dataclass

from parityfuzz.campaign.summary import Summary
from parityfuzz.store.corpus import Finding


@dataclass(frozen=True)
class Progress:
    summary: Summary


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
