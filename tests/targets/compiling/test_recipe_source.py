"""A recipe's reproducer has all that the recipe uses, and nothing of ours."""

import subprocess
import sys

from parityfuzz.emit.quoting import quoted
from parityfuzz.targets.compiling.recipe_source import needs_of
from parityfuzz.targets.user_code import load_module

MODULE = """
import os

os.environ["A_SETTING_OF_THE_RECIPE"] = "5"

import json
import math as maths
import os.path
from fractions import Fraction
from textwrap import dedent, indent

from parityfuzz.targets import stage

HALF = Fraction(1, 2)
UNUSED = json.dumps(1)


def factorial(n: int) -> int:
    return n * factorial(n - 1) if n else 1


def recipe(model: json.JSONDecoder, inputs):
    stage("compile")
    setting = int(os.environ["A_SETTING_OF_THE_RECIPE"])
    return indent(str(maths.floor(HALF * factorial(setting))), ">")
"""


def test_a_quoted_recipe_runs_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SETTING_OF_THE_RECIPE", "0")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "a_recipe.py").write_text(MODULE)
    recipe = load_module(str(tmp_path / "a_recipe.py")).recipe
    script = "\n".join([*needs_of(recipe), quoted(recipe), "print(recipe(None, ()))"])
    done = subprocess.run([sys.executable, "-S", "-c", script], capture_output=True, env={})
    assert done.stdout == b">60\n", done.stderr
    assert not any(word in script for word in ("parityfuzz", "json", "dedent"))
