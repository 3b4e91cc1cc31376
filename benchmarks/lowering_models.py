"""The error of real models on ggml, in both runners.

    python -m benchmarks.lowering_models [MODEL...]
    python -m benchmarks.lowering_models minilm --weights Q8_0 --weights Q4_0

The two Hugging Face models are downloaded. `fastvit` needs timm, and is left out unless named.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from parityfuzz import lowering

Subject = tuple[Any, tuple[Any, ...], Any]  # a model, its inputs, and a JAX model's weights


class Errors(NamedTuple):
    """The largest absolute differences from the framework's own float32 outputs."""

    interpreter: float
    cpp: float
    largest_output: float
    calls: int
    weights: int
    megabytes: float


class Logits(torch.nn.Module):
    def __init__(self, model: Any, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True))).logits


def minilm() -> Subject:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    passages = ["Berlin has about 3.7 million inhabitants.", "It rains.", "Berlin is a city."]
    batch = AutoTokenizer.from_pretrained(name)(
        ["How many people live in Berlin?"] * 3, passages, padding=True, return_tensors="pt"
    )
    model = AutoModelForSequenceClassification.from_pretrained(name)
    return Logits(model, *batch).eval(), tuple(batch.values()), None


def resnet() -> Subject:
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return Logits(model, "pixel_values").eval(), (_image(224),), None


def fastvit() -> Subject:
    """MobileCLIP2-S2's image tower, reparameterized, with seeded weights."""
    import timm
    import timm.utils

    torch.manual_seed(0)
    model = timm.create_model("fastvit_mci2", num_classes=512)
    with torch.no_grad():
        # As initialised, the layer scales would hide every block, and the norms be identities.
        for name, parameter in model.named_parameters():
            if name.endswith("gamma"):
                parameter.uniform_(0.1, 0.3)
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        model.train()(torch.randn(2, 3, 256, 256))
    return timm.utils.reparameterize_model(model.eval()), (_image(256),), None


def _image(side: int) -> torch.Tensor:
    return torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))


def jax_conv_net() -> tuple[Any, Any, Any]:
    """Strides of 2 on even sides make SAME padding asymmetric."""
    import jax
    from jax import lax

    def conv(layer: Any, x: Any, stride: int, groups: int = 1) -> Any:
        layout = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(
            x, layer["kernel"], (stride, stride), "SAME", None, None, layout, groups
        )
        return y + layer["bias"]

    def net(weights: Any, x: Any) -> Any:
        x = jax.nn.relu(conv(weights["stem"], x, 2))
        x = lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        x = jax.nn.gelu(conv(weights["depthwise"], x, 2, groups=8))
        x = conv(weights["even"], x, 1).mean((1, 2))
        return x @ weights["head"]["kernel"] + weights["head"]["bias"]

    def normal(*shape: int) -> Any:
        return (random.standard_normal(shape) / np.prod(shape[:-1]) ** 0.5).astype(np.float32)

    random = np.random.default_rng(0)
    shapes = {
        "stem": (3, 3, 3, 8),
        "depthwise": (3, 3, 1, 16),
        "even": (2, 4, 16, 12),
        "head": (12, 10),
    }
    weights = {name: {"kernel": normal(*s), "bias": normal(s[-1])} for name, s in shapes.items()}
    return net, weights, random.standard_normal((2, 32, 32, 3)).astype(np.float32)


def jax_subject() -> Subject:
    net, weights, x = jax_conv_net()
    return net, (x,), weights


MODELS = {"minilm": minilm, "resnet-50": resnet, "jax-conv-net": jax_subject, "fastvit": fastvit}


def errors(model: Any, inputs: tuple[Any, ...], weights: Any, dtype: str = "float32") -> Errors:
    with torch.no_grad():
        expected = np.asarray(model(*inputs) if weights is None else model(weights, *inputs))
    program = lowering.lower(model, inputs, weights=weights, weights_dtype=dtype)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        lowering.save(program, path)
        runners = lowering.load(path), lowering.load(path, runner="cpp")
    interpreted, built = (float(np.abs(run(*inputs)[0] - expected).max()) for run in runners)
    largest = float(np.abs(expected).max())
    size = sum(values.nbytes for values in program.weights.values()) / 1e6
    return Errors(interpreted, built, largest, len(program.calls), len(program.weights), size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--weights", action="append", help="a value for weights_dtype")
    options = parser.parse_args()
    for name in options.models or [name for name in MODELS if name != "fastvit"]:
        if name not in MODELS:
            parser.error(f"unknown model {name!r}: choose from {', '.join(MODELS)}")
        subject = MODELS[name]()
        for dtype in options.weights or ["float32"]:
            found = errors(*subject, dtype)._asdict()
            print(name, dtype, *(f"{key}={value:.4g}" for key, value in found.items()), flush=True)


if __name__ == "__main__":
    main()
