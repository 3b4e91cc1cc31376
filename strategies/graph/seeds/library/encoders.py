"""Parts of transformers, as the optimizers that run after export expect to find them."""

import torch
from torch import Tensor
from torch.nn import functional

from parityfuzz.strategies.graph.seeds.library.layers import (
    join_heads,
    layer_norm,
    linear,
    rms_norm,
    split_heads,
)
from parityfuzz.strategies.graph.seeds.library.register import gain, idiom, weight

_TOKENS, _CUBE = (2, 3, 8), (4, 4, 4)
_IDS, _POSITIONS = torch.tensor([[3, 0, 6], [2, 5, 1]]), torch.tensor([[0, 1, 2], [1, 2, 3]])
_PADDING = torch.tensor([[1, 1, 0], [1, 1, 1]])


def _attended(x: Tensor, bias: Tensor | None = None, scale: float = 0.0) -> Tensor:
    query, value = (split_heads(linear(x, 8), 2) for _ in range(2))
    scores = query @ linear(x, 8).view(*x.shape[:2], 2, 4).permute(0, 2, 3, 1)
    scores = scores * scale if scale else scores / 2.0
    weights = torch.softmax(scores if bias is None else scores + bias, -1)
    return linear(join_heads(weights @ value), 8)


@idiom(_TOKENS)
def attention_then_norm(x: Tensor) -> Tensor:
    return layer_norm(_attended(x) + x)


@idiom(_TOKENS, _PADDING)
def padded_attention_then_norm(x: Tensor, mask: Tensor) -> Tensor:
    bias = (1.0 - mask.unsqueeze(1).unsqueeze(2).to(torch.float32)) * -10000.0
    return layer_norm(_attended(x, bias) + x)


@idiom(_TOKENS)
def attention_between_norms(x: Tensor) -> Tensor:
    return layer_norm(x + _attended(layer_norm(x)))


@idiom(_IDS, _POSITIONS)
def embeddings_into_attention(ids: Tensor, positions: Tensor) -> Tensor:
    x = functional.embedding(ids, weight(7, 8)) + functional.embedding(positions, weight(4, 8))
    x = layer_norm(x)
    return layer_norm(_attended(x) + x)


def _encoded(x: Tensor, mask: Tensor) -> Tensor:
    """BERT's first layer, after its embeddings."""
    x = layer_norm(x)
    bias = (1.0 - mask.unsqueeze(1).unsqueeze(2).to(torch.float32)) * -10000.0
    return layer_norm(_attended(x, bias) + x)


@idiom(_TOKENS, _PADDING)
def padded_attention_between_norms(x: Tensor, mask: Tensor) -> Tensor:
    return _encoded(x, mask)


def _with_positions(ids: Tensor) -> Tensor:
    positions = torch.arange(ids.shape[1]).unsqueeze(0).expand_as(ids)
    return functional.embedding(ids, weight(7, 8)) + functional.embedding(positions, weight(4, 8))


@idiom(_IDS, _PADDING)
def counted_positions_into_attention(ids: Tensor, mask: Tensor) -> Tensor:
    return _encoded(_with_positions(ids), mask)


@idiom(_IDS, _PADDING, _PADDING.clone())
def three_embeddings_into_attention(ids: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
    return _encoded(_with_positions(ids) + functional.embedding(segments, weight(2, 8)), mask)


@idiom(_TOKENS, _TOKENS)
def attention_after_a_skip(x: Tensor, skip: Tensor) -> Tensor:
    """As in CLIP, which normalizes first and multiplies by the scale."""
    x = x + skip
    return layer_norm(x + _attended(layer_norm(x), scale=0.5))


@idiom(_TOKENS, _TOKENS)
def attention_with_scaled_queries(x: Tensor, skip: Tensor) -> Tensor:
    """As in Whisper, whose keys have no bias. TorchScript's exporter puts a bias first."""
    x = layer_norm(x + skip)
    query, value = (weight(8) + x @ weight(8, 8) for _ in range(2))
    key = (x @ weight(8, 8)).view(2, 3, 2, 4).permute(0, 2, 3, 1)
    mixed = (split_heads(query * 0.5, 2) @ key).softmax(-1) @ split_heads(value, 2)
    return layer_norm(x + (weight(8) + join_heads(mixed) @ weight(8, 8)))


@idiom((3, 5))
def reshaped_like_its_input(x: Tensor) -> Tensor:
    return x.flatten().cumsum(0).reshape(x.shape) + torch.ones_like(x)


@idiom(_CUBE, _CUBE)
def skip_layer_norm_on_a_cube(x: Tensor, skip: Tensor) -> Tensor:
    """Its sides are equal, so that any axis can take the place of the last."""
    return layer_norm(linear(x, 4) + skip)


@idiom(_CUBE)
def written_layer_norm_on_a_cube(x: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt() * gain(4) + weight(4)


@idiom(_CUBE)
def layer_norm_of_tensorflow(x: Tensor) -> Tensor:
    mean = x.mean(-1, keepdim=True)
    centred = x - mean
    scale = ((centred * centred).mean(-1, keepdim=True) + 1e-6).rsqrt() * gain(4)
    return x * scale + (weight(4) - mean * scale)


@idiom(_CUBE, _CUBE)
def skip_rms_norm(x: Tensor, skip: Tensor) -> Tensor:
    return rms_norm(x + skip)


@idiom(_TOKENS)
def projection_into_written_gelu(x: Tensor) -> Tensor:
    y = linear(x, 8)
    return y * 0.5 * ((y / 2**0.5).erf() + 1.0)


@idiom(_TOKENS)
def projection_into_approximate_gelu(x: Tensor) -> Tensor:
    y = linear(x, 8)
    return y * 0.5 * (((y + y.pow(3.0) * 0.044715) * 0.7978845608).tanh() + 1.0)


@idiom(_TOKENS)
def learnt_positions(x: Tensor) -> Tensor:
    return x + functional.embedding(torch.arange(x.shape[1]), weight(4, 8))
