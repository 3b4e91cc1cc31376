"""One tiny block of each common architecture, spelled as its usual implementation spells it."""

import torch
from torch import Tensor
from torch.nn import functional

from parityfuzz.strategies.graph.seeds.library.layers import (
    batch_norm,
    conv,
    join_heads,
    layer_norm,
    linear,
    rms_norm,
    split_heads,
    tanh_gelu,
)
from parityfuzz.strategies.graph.seeds.library.register import block, gain, weight

_TOKENS, _IMAGE = (1, 5, 8), (1, 4, 5, 7)
_IDS, _SEGMENTS = torch.tensor([[3, 0, 6, 2, 5]]), torch.tensor([[0, 0, 1, 1, 1]])
_PADDING = torch.tensor([[1, 1, 1, 1, 0]])


@block(_IDS, _SEGMENTS, _PADDING)
def bert_attention(ids: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
    x = functional.embedding(ids, weight(7, 8)) + weight(*_TOKENS)
    x = layer_norm(x + functional.embedding(segments, weight(2, 8)))
    query, value = (split_heads(linear(x, 8), 2) for _ in range(2))
    key = linear(x, 8).view(1, 5, 2, 4).permute(0, 2, 3, 1)
    bias = (1.0 - mask.unsqueeze(1).unsqueeze(2).to(torch.float32)) * -10000.0
    weights = torch.softmax(query @ key / 2.0 + bias, 3)
    return layer_norm(linear(join_heads(weights @ value), 8) + x)


@block(_TOKENS)
def bert_feed_forward(x: Tensor) -> Tensor:
    return layer_norm(linear(functional.gelu(linear(x, 16)), 8) + x)


@block(_TOKENS)
def gpt2_attention(x: Tensor) -> Tensor:
    packed = torch.addmm(weight(24), layer_norm(x).view(-1, 8), weight(8, 24)).view(1, 5, 24)
    query, key, value = (split_heads(part, 2) for part in packed.split(8, 2))
    scores = query @ key.transpose(-1, -2) / 2.0
    scores = torch.where(torch.ones(5, 5, dtype=torch.bool).tril(), scores, torch.tensor(-1e4))
    return x + linear(join_heads(scores.softmax(-1) @ value), 8)


@block(_TOKENS)
def gpt2_feed_forward(x: Tensor) -> Tensor:
    return x + linear(tanh_gelu(linear(layer_norm(x), 16)), 8)


def _rotated(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    return x * cosines + torch.cat((-x[..., half:], x[..., :half]), -1) * sines


def _for_each_query(x: Tensor) -> Tensor:
    return x.unsqueeze(2).expand(1, 2, 2, 5, 4).reshape(1, 4, 5, 4)


@block(_TOKENS, (1, 1, 5, 4), (1, 1, 5, 4))
def llama_attention(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """Rotary embeddings, and two queries for each key."""
    query, key, value = (split_heads(linear(x, 4 * n, bias=False), n) for n in (4, 2, 2))
    query, key = _rotated(query, cosines, sines), _rotated(key, cosines, sines)
    key, value = _for_each_query(key), _for_each_query(value)
    mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    return linear(join_heads(mixed), 8, bias=False)


@block(_TOKENS)
def llama_feed_forward(x: Tensor) -> Tensor:
    y = rms_norm(x)
    gate, up = (linear(y, 16, bias=False) for _ in range(2))
    return x + linear(functional.silu(gate) * up, 8, bias=False)


@block((1, 3, 4, 4))
def vit(image: Tensor) -> Tensor:
    patches = torch.conv2d(image, weight(8, 3, 2, 2), weight(8), 2).flatten(2).transpose(1, 2)
    x = torch.cat((weight(1, 1, 8).expand(1, -1, -1), patches), 1) + weight(*_TOKENS)
    packed = linear(layer_norm(x), 24).reshape(1, 5, 3, 2, 4).permute(2, 0, 3, 1, 4)
    query, key, value = packed.unbind(0)
    weights = ((query * 0.5) @ key.transpose(-2, -1)).softmax(-1)
    return layer_norm(x + linear(join_heads(weights @ value), 8))[:, 0]


@block(_IMAGE)
def resnet(x: Tensor) -> Tensor:
    x = functional.max_pool2d(batch_norm(conv(x, 8)).relu(), 3, 2, 1)
    y = batch_norm(conv(batch_norm(conv(x, 8)).relu(), 8))
    return linear(functional.adaptive_avg_pool2d((y + x).relu(), 1).flatten(1), 3)


@block(_IMAGE)
def mobilenet(x: Tensor) -> Tensor:
    """An inverted residual, with squeeze and excitation."""
    y = functional.hardtanh(batch_norm(conv(x, 8, 1)), 0.0, 6.0)
    y = functional.hardswish(batch_norm(conv(y, 8, groups=8)))
    squeezed = conv(y.mean((2, 3), keepdim=True), 2, 1, bias=True).relu()
    y = y * functional.hardsigmoid(conv(squeezed, 8, 1, bias=True))
    return x + batch_norm(conv(y, 4, 1))


@block(_IMAGE)
def fastvit_mixer(x: Tensor) -> Tensor:
    mixed = batch_norm(conv(x, 4, groups=4)) + batch_norm(conv(x, 4, 1, groups=4))
    x = x + gain(4, 1, 1) * (mixed - batch_norm(x))
    y = functional.gelu(conv(batch_norm(conv(x, 8, groups=4)), 8, 1, bias=True))
    return x + gain(4, 1, 1) * conv(y, 4, 1, bias=True)


@block((1, 8, 2, 3))
def fastvit_attention(image: Tensor) -> Tensor:
    x = batch_norm(image).flatten(2).transpose(-2, -1)
    packed = linear(x, 24, bias=False).reshape(1, 6, 3, 2, 4).permute(2, 0, 3, 1, 4)
    query, key, value = (part.squeeze(0) for part in packed.split(1))
    weights = ((query * 0.5) @ key.transpose(-2, -1)).softmax(-1)
    return image + linear(join_heads(weights @ value), 8).transpose(-2, -1).reshape(image.shape)


@block((2, 3, 5), (3, 4), (3, 4))
def lstm(steps: Tensor, hidden: Tensor, cell: Tensor) -> Tensor:
    """Unrolled."""
    from_input, from_hidden, outputs = weight(16, 5), weight(16, 4), []
    for x in steps.unbind(0):
        gates = functional.linear(x, from_input) + functional.linear(hidden, from_hidden)
        enter, forget, new, leave = gates.chunk(4, 1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
        outputs.append(hidden := leave.sigmoid() * cell.tanh())
    return torch.stack(outputs)
