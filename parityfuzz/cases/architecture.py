"""A tiny language model of transformers, and the calls that decode with it."""

import random
from typing import Any

from parityfuzz.cases.array import Array
from parityfuzz.cases.base import Case, Record
from parityfuzz.cases.tiny_models import VOCABULARY

NOT_MODEL_FACT = "model: not "  # begins a fact that excepts a model type from a trigger


class Setting(Record, frozen=True):
    """A field of the config that is not at its default. Dots lead into a nested one."""

    path: str
    value: Any
    along: dict[str, Any] = {}  # by path: what this value needs beside it, as a rope type does

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def label(self) -> str:
        """The same for every value, unless values select different code."""
        return f"{self.name}={self.value}" if self.along else self.name


class ArchitectureCase(Case, frozen=True):
    model_type: str
    sizes: dict[str, Any]  # the arguments that make its config tiny
    settings: tuple[Setting, ...] = ()
    scale: int = 1  # of the widths in `sizes`
    seed: int = 0  # of the weights and the tokens
    prompt: int = 1  # the tokens of the first call
    steps: int = 0  # further calls, each with one token and the cache

    def calls(self) -> list[list[int]]:
        draw = random.Random(self.seed).random
        tokens = [int(draw() * VOCABULARY) for _ in range(self.prompt + self.steps)]
        return [tokens[: self.prompt], *([token] for token in tokens[self.prompt :])]


class Arithmetic(Record, frozen=True):
    """The types to which a runtime rounds, by ggml's names."""

    activations: str = "f32"  # where they meet a weight
    attention: str = "f32"  # queries, keys, values and probabilities
    gelu: str = "f32"


class StoredTensor(Record, frozen=True):
    """One tensor of a lossy file."""

    type: str  # ggml's name, such as "q8_0"
    exact: Array  # what the converter made of the model's weights, in float32
    rounded: Array  # what the file holds


class Decoded(Record, frozen=True):
    logits: Array  # a row for each token
    weight_sum: float  # tells whether both processes built the same model
    arithmetic: Arithmetic = Arithmetic()
    tensors: dict[str, StoredTensor] = {}
    warnings: tuple[str, ...] = ()
    # Before saving and after loading: each tensor's digest, and the first name tied to it.
    states: tuple[dict[str, tuple[str, str]], ...] = ()
