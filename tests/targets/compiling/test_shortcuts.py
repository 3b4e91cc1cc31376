import importlib
import sys
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

from parityfuzz.cases.array import Array
from parityfuzz.cases.graph import Graph, Leaf, Node, Ref
from parityfuzz.sandbox.session import Session
from parityfuzz.settings import Settings
from parityfuzz.targets.catalog import NO_SHORTCUTS_VARIABLE, SHORTCUTS_OFF, find_target
from parityfuzz.targets.compiling.compiler import Compiler
from parityfuzz.targets.compiling.shortcuts import Shortcut, Shortcuts, cached, taking
from parityfuzz.targets.user_code import CHECKOUT_VARIABLE

PLACE = "their_package:lower"
QUICK = Shortcut("quick", {PLACE: lambda _: lambda: "ours"}, gist=str)
SOURCE = "def lower():\n    return 'theirs'\n"
TANH = Graph(
    (Leaf("x0", Array.of(torch.arange(4.0))),),
    (Node("tanh.default", {"self": Ref("x0")}, ("v0",)),),
    ("v0",),
)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        (folder / "their_package.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        sys.modules.pop("their_package", None)
        return importlib.import_module("their_package")

    yield install
    del sys.modules["their_package"]


def test_a_shortcut_is_taken_and_then_undone(install):
    package, shortcuts = install(SOURCE), Shortcuts([QUICK])
    with taking(shortcuts.usable):
        assert package.lower() == "ours"
    assert package.lower() == "theirs" and not shortcuts.environment()


def test_it_steps_aside_where_its_place_is_gone(install):
    install(SOURCE.replace("lower", "_lower"))
    shortcuts = Shortcuts([QUICK])
    assert not shortcuts.usable
    assert shortcuts.environment() == {SHORTCUTS_OFF: f"quick, since there is no {PLACE}"}


def test_only_an_imitation_steps_aside_for_a_checkout(install, monkeypatch):
    monkeypatch.setenv(CHECKOUT_VARIABLE, str(Path(install(SOURCE).__file__).parent))
    cache = Shortcut("cache", {PLACE: cached})
    assert Shortcuts([QUICK, cache]).usable == [cache]


def test_none_is_taken_under_no_shortcuts(install, monkeypatch):
    install(SOURCE)
    monkeypatch.setenv(NO_SHORTCUTS_VARIABLE, "1")
    assert not Shortcuts([QUICK]).usable


def target_with(shortcuts, compile_model):
    class Target(Compiler):
        offered_shortcuts = shortcuts

        def recipe(self, case):
            return compile_model

    return Target()


DIFFERS = "since a small model comes out differently with it"


@pytest.mark.parametrize(
    "stand_in", [lambda model: None, lambda model: lambda x: [model(x)[0] / 2]]
)
def test_one_that_gets_the_warm_up_wrong_is_dropped_and_the_others_stay(install, stand_in):
    package = install("def lower(model):\n    return model\n\nidle = 0\n")
    wrong = Shortcut("wrong", {PLACE: lambda _: stand_in}, bypasses=True)
    harmless = Shortcut("harmless", {"their_package:idle": lambda _: 1})
    target = target_with((wrong, harmless), lambda model, inputs: package.lower(model))
    assert target.environment() == {SHORTCUTS_OFF: f"wrong, {DIFFERS}"}
    assert target.run_quickly(TANH) == target.run(TANH)
    assert target.quickly(lambda: package.idle) == 1


@pytest.mark.parametrize(
    ("release", "aside"),
    [
        ("def lower():\n    return 'OURS'.lower()\n", {}),
        (SOURCE, {SHORTCUTS_OFF: f"quick, {DIFFERS}"}),
    ],
)
def test_an_imitation_stays_on_any_release_that_behaves_as_it_does(install, release, aside):
    """The model's outputs are right either way."""
    package = install(release)
    target = target_with((QUICK,), lambda model, inputs: package.lower() and model)
    assert target.environment() == aside


def test_the_public_api_takes_only_the_caches(install):
    package = install("import itertools\nlower = itertools.count().__next__\nidle = 0\n")
    cache = Shortcut("cache", {PLACE: cached}, only_caches=True)
    other, seen = Shortcut("other", {"their_package:idle": lambda _: 1}), []

    def compile_model(model, inputs):
        seen.append((package.lower(), package.idle))
        return model

    target = target_with((cache, other), compile_model)
    target.run(TANH)
    target.compile_module(TANH, None, ())
    assert seen[-3:] == [(0, 1), (0, 0), (1, 0)]


# What each shortcut of xnnpack cannot do without.
PRIVATE_NAMES = {
    "_collect_all_valid_cia_ops": "one scan of the op registry",
    "_is_preservable_cia_op": "quick tracing",
    "_codegen": "lazy source",
}


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(list(PRIVATE_NAMES)[1:], id="two at once"),
        *(pytest.param([name], id=name, marks=pytest.mark.slow) for name in PRIVATE_NAMES),
    ],
)
def test_xnnpack_runs_without_a_private_name(names):
    info = find_target("xnnpack")
    if info.missing_packages():
        pytest.skip("executorch is not installed")
    factory = f"{Path(__file__).with_name('renamed.py')}:with_renamed"
    info = replace(info, factory=factory, arguments=(info.factory, *names), starts_from=())
    with Session(info, Settings(timeout=300)) as session:
        assert session.verdict(TANH).passed
        aside = session.ready.environment[SHORTCUTS_OFF].split("; ")
    assert {PRIVATE_NAMES[name] for name in names} == {line.partition(",")[0] for line in aside}
