"""A run as it goes: a live table on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace
from rich.console import Console
from rich.live import Live
from rich.text import Text

from parityfuzz.campaign.events import Event, Found, Notice, Progress
from parityfuzz.campaign.summary import Summary
from parityfuzz.reports import text
from parityfuzz.store.corpus import Finding
from parityfuzz.store.lifecycle import Replayed

_LOG_SECONDS = 30
_STYLES = {"new": "bold red", "regressed": "bold red", "fixed": "bold green"}


class TerminalReporter:
    def __init__(self, replay_flags: Sequence[str] = ()) -> None:
        self._flags = replay_flags
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = Live(console=self._console, transient=True, refresh_per_second=4)
        self._logged = time.monotonic()

    def __call__(self, event: Event) -> None:
        match event:
            case Found(finding):
                self.show(finding)
            case Notice(notice):
                self._console.print(text.printable(notice), style="yellow")
            case Progress(summary):
                self._progress(summary)

    def show(self, finding: Finding, label: str | None = None) -> None:
        style = _STYLES.get(finding.status, "bold")
        self._console.print(
            f"{label or finding.status.upper()} {text.headline(finding)}", style=style
        )
        if finding.status != "fixed":
            self._console.print("\n".join(text.finding_lines(finding, self._flags)), end="\n\n")

    def show_replay(self, finding: Finding, replayed: Replayed, target: str | None = None) -> None:
        """The entry, with what was seen just now, and on which target, in place of the stored."""
        entry = replace(finding.entry, failure=replayed.failure or finding.entry.failure)
        entry = replace(entry, target=target or entry.target)
        self.show(replace(finding, entry=entry), replayed.result.upper())

    def _progress(self, summary: Summary) -> None:
        if not self._live.is_started and time.monotonic() - self._logged < _LOG_SECONDS:
            return
        self._logged = time.monotonic()
        lines = [text.counts_line(name, counts) for name, counts in summary.targets.items()]
        lines.append(text.status_line(summary.findings))
        if self._live.is_started:
            self._live.update(Text("\n".join([*lines, f"{summary.seconds:.0f} s"])))
        else:
            self._console.print("\n".join(f"[{summary.seconds:.0f} s] {line}" for line in lines))

    def __enter__(self) -> Self:
        if sys.stdout.isatty():
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
