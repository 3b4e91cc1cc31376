"""A model type of transformers as a tiny model with an example, and the sizes of its original."""

import contextlib
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from parityfuzz.cases.tiny_models import seeded_model, tiny_config, tiny_settings
from parityfuzz.checks.model.loading import File

Shape = tuple[int, ...]

# A model gets the first head that its type has. The other heads are one linear layer.
_HEADS = ("ObjectDetection", "SemanticSegmentation", "DepthEstimation", "ImageToImage")
_BATCH, _LENGTH, _PADDING, _DECODED = 1, 10, 2, 6
_SIDE, _FRAMES, _SAMPLES = 64, 40, 3_600
_FULL_LENGTH, _FULL_SIDE, _FULL_FRAMES, _FULL_SAMPLES = 128, 224, 400, 16_000


def tiny_model_file(model_type: str) -> File:
    """The names that a model file would define."""
    config = tiny_config(model_type)
    model = seeded_model(config, auto=_auto_class(config))
    # As `from_pretrained` chooses.
    if all(getattr(part, "_supports_sdpa", True) for part in model.modules()):
        model.set_attn_implementation("sdpa")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        example = _example(model, is_full=False)
    return {"Model": lambda: model, "inputs": lambda: example}


def _auto_class(config: Any) -> str:
    import transformers

    names = (f"AutoModelFor{head}" for head in _HEADS)
    having = (x for x in names if type(config) in getattr(transformers, x)._model_mapping)
    return next(having, "AutoModel")


def _example(model: Any, *, is_full: bool) -> dict[str, Any]:
    config, takes = model.config, inspect.signature(model.forward).parameters
    example: dict[str, Any] = {}
    vocabulary = getattr(config.get_text_config(), "vocab_size", 0)
    if "input_ids" in takes:
        length = _FULL_LENGTH // 2 if is_full else _LENGTH
        example["input_ids"] = torch.randint(3, vocabulary, (_BATCH, length))
        if "attention_mask" in takes:
            example["attention_mask"] = (torch.arange(length) < length - _PADDING).long()[None]
    if "pixel_values" in takes:
        vision = getattr(config, "vision_config", config)
        side = getattr(vision, "image_size", _FULL_SIDE if is_full else _SIDE)
        sides = side if isinstance(side, (list, tuple)) else (side, side)
        frames = [vision.num_frames] if hasattr(vision, "num_frames") else []
        example["pixel_values"] = torch.randn(_BATCH, *frames, 3, *sides)
    if model.main_input_name in ("input_values", "input_features"):
        example[model.main_input_name] = torch.randn(_BATCH, *_audio_shape(model, is_full))
    if config.is_encoder_decoder and "decoder_input_ids" in takes:
        example["decoder_input_ids"] = torch.randint(3, vocabulary, (_BATCH, _DECODED))
    return example | ({"use_cache": False} if "use_cache" in takes else {})


def _audio_shape(model: Any, is_full: bool) -> Shape:
    config = model.config
    names = ("num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel")
    bins = next((getattr(config, name) for name in names if hasattr(config, name)), 0)
    if not bins:  # a waveform, to which a codec gives a channel
        channels = [1] * hasattr(config, "codebook_size")
        return *channels, _FULL_SAMPLES if is_full else _SAMPLES
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        return bins, 2 * config.max_source_positions
    return getattr(config, "max_length", _FULL_FRAMES if is_full else _FRAMES), bins


class FullSizes(TorchDispatchMode):
    """The shapes in each module of the full-size model, which runs with no values."""

    def __init__(self, model_type: str) -> None:
        import transformers

        super().__init__()  # type: ignore[no-untyped-call]
        self._shapes: dict[str, set[Shape]] = defaultdict(set)
        self._running = [""]
        layers = {k: v for k, v in tiny_settings(model_type).items() if re.search("layers?$", k)}
        config = transformers.AutoConfig.for_model(model_type, **layers)
        # It stops where it needs a value. The modules after that vouch for no size.
        with contextlib.suppress(RuntimeError), _as_if_exporting(), torch.device("meta"):
            model = getattr(transformers, _auto_class(config)).from_config(config).eval()
            self._follow(model)
            with torch.inference_mode(), self:  # so that each op arrives as it is exported
                model(**_example(model, is_full=True))

    def vouch_for(self, path: str, shape: Shape) -> bool:
        """Whether the original has each size of 1, and each odd size, in that module too."""
        return all(size % 2 == 0 for size in shape) or any(
            len(full) == len(shape) and all(map(_is_as_odd, shape, full))
            for full in self._shapes[path]
        )

    def _follow(self, model: torch.nn.Module) -> None:
        paths = {module: path for path, module in model.named_modules()}

        def enter(module: torch.nn.Module, args: Any) -> None:
            self._running.append(paths[module])
            self._note(args)  # a dropout makes no call

        def leave(*_: Any) -> None:
            self._running.pop()

        for module in paths:
            module.register_forward_pre_hook(enter)
            module.register_forward_hook(leave)

    def _note(self, tree: Any) -> None:
        tensors = (leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor))
        self._shapes[self._running[-1]].update(tuple(tensor.shape) for tensor in tensors)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        returned = func(*args, **(kwargs or {}))
        self._note((args, kwargs, returned))
        return returned


def _is_as_odd(tiny: int, full: int) -> bool:
    return tiny % 2 == 0 or (full % 2 == 1 and (tiny == 1) == (full == 1))


@contextlib.contextmanager
def _as_if_exporting() -> Iterator[None]:
    """transformers then builds its masks without looking at their values."""
    with mock.patch.multiple(torch.compiler, _is_compiling_flag=True, _is_exporting_flag=True):
        yield
