"""Patches of private APIs that make a compiler faster. Each is optional.

A shortcut names what it patches as text, so that a rename in a package costs that one shortcut
and no import. It knows no release by name: when its target starts, a small model must come out the
same with it as without it.
"""

import contextlib
import functools
import importlib
import os
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from parityfuzz.targets.catalog import NO_SHORTCUTS_VARIABLE, SHORTCUTS_OFF
from parityfuzz.targets.user_code import CHECKOUT_VARIABLE


class TooHardError(BaseException):
    """The graph needs the real code. It passes through a compiler's `except Exception`."""


@dataclass(frozen=True, eq=False)
class Shortcut:
    """A place is "module:Class.attribute"."""

    name: str
    patches: Mapping[str, Callable[[Any], Any]]  # by place: from the original to its stand-in
    # Where the stand-ins imitate the originals: as much of a result as must be the same from both.
    gist: Callable[[Any], object] | None = None
    uses: tuple[str, ...] = ()  # further private places that it calls
    bypasses: bool = False  # it goes round a whole stage, which the warm-up must also load
    only_caches: bool = False  # what the package's own code gives, whatever the model

    def misfit(self) -> str:
        """Why it cannot be taken here, if so."""
        for place in (*self.patches, *self.uses):
            try:
                pkgutil.resolve_name(place)
            except (ImportError, AttributeError):
                return f"there is no {place}"
        # Whoever edits the originals must test their edit, and not our imitation of the old code.
        if self.gist and any(map(_is_in_checkout, self.patches)):
            return "it imitates code under --path"
        return ""


def _is_in_checkout(place: str) -> bool:
    checkout = os.environ.get(CHECKOUT_VARIABLE)
    file = importlib.import_module(place.partition(":")[0]).__file__
    return bool(checkout and file and Path(file).is_relative_to(checkout))


def cached(original: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in that calls the original once, however often the shortcut is taken."""
    return _one_cache_for(original)


_one_cache_for = functools.cache(functools.cache)


@contextlib.contextmanager
def taking(shortcuts: Iterable[Shortcut]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for shortcut in shortcuts:
            for place, stand_in in shortcut.patches.items():
                owner, name = _owner(place)
                stack.enter_context(mock.patch.object(owner, name, stand_in(getattr(owner, name))))
        yield


@contextlib.contextmanager
def noting_gists(shortcuts: Iterable[Shortcut]) -> Iterator[list[object]]:
    """Of each result at their places, whether an original stands there or a stand-in."""
    noted: list[object] = []

    def noting(place: str, gist: Callable[[Any], object], function: Any) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            result = function(*arguments, **keywords)
            noted.append((place, gist(result)))
            return result

        return call

    gists = {place: one.gist for one in shortcuts if one.gist for place in one.patches}
    patches = {place: functools.partial(noting, place, gist) for place, gist in gists.items()}
    with taking([Shortcut("noted results", patches)]):
        yield noted


def _owner(place: str) -> tuple[Any, str]:
    module, _, path = place.partition(":")
    inner, _, name = path.rpartition(".")
    return pkgutil.resolve_name(f"{module}:{inner}"), name


class Shortcuts:
    """Those of a target's shortcuts that fit the installed packages."""

    def __init__(self, offered: Iterable[Shortcut]) -> None:
        self.usable: list[Shortcut] = []
        # Once tried. A drawn case takes these through the public API too. A user's model, which
        # may bring ops of its own, does not.
        self.caches: list[Shortcut] = []
        self._aside: dict[str, str] = {}
        for shortcut in () if os.environ.get(NO_SHORTCUTS_VARIABLE) else offered:
            if reason := shortcut.misfit():
                self._aside[shortcut.name] = reason
            else:
                self.usable.append(shortcut)

    @property
    def direct(self) -> list[Shortcut]:
        """Those that bypass nothing."""
        return [shortcut for shortcut in self.usable if not shortcut.bypasses]

    def keep_those_that_work(self, works: Callable[[list[Shortcut]], bool]) -> None:
        if self.usable and not works(self.usable):
            untried, self.usable = self.usable, []
            for shortcut in untried:
                if works([*self.usable, shortcut]):
                    self.usable.append(shortcut)
                else:
                    self._aside[shortcut.name] = "a small model comes out differently with it"
        self.caches = [shortcut for shortcut in self.usable if shortcut.only_caches]

    def environment(self) -> dict[str, str]:
        reasons = "; ".join(f"{name}, since {reason}" for name, reason in self._aside.items())
        return {SHORTCUTS_OFF: reasons} if reasons else {}
