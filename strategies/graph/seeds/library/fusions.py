"""Runs of ops that optimizers fuse into one, each spelled as some pass's match condition asks."""

import torch
from torch import Tensor
from torch.nn import functional

from parityfuzz.strategies.graph.seeds.library.layers import (
    batch_norm,
    conv,
    layer_norm,
    linear,
    tanh_gelu,
)
from parityfuzz.strategies.graph.seeds.library.register import gain, idiom, weight

_ROWS, _TOKENS, _IMAGE, _HEADS = (3, 5), (2, 3, 5), (1, 2, 5, 7), (2, 2, 3, 4)


@idiom(_TOKENS)
def written_layer_norm(x: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    deviation = (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()
    return centred / deviation * gain(5) + weight(5)


@idiom((1, 3, 1, 5))
def layer_norm_over_channels(x: Tensor) -> Tensor:
    centred = x - x.mean(1, keepdim=True)
    normed = centred * ((centred * centred).mean(1, keepdim=True) + 1e-5).rsqrt()
    return (normed + weight(1, 3, 1, 1)) * gain(1, 3, 1, 1)


@idiom(_TOKENS)
def written_rms_norm(x: Tensor) -> Tensor:
    return x / (x.pow(2).mean(-1, keepdim=True) + 1e-6).sqrt() * gain(5)


@idiom(_TOKENS, _TOKENS)
def skip_layer_norm(x: Tensor, skip: Tensor) -> Tensor:
    return layer_norm(x + weight(5) + skip)


@idiom(_TOKENS, _TOKENS)
def projection_into_skip_layer_norm(x: Tensor, skip: Tensor) -> Tensor:
    return layer_norm(skip + (x @ weight(2, 5, 5) + weight(5)))


@idiom(_TOKENS)
def exact_gelu(x: Tensor) -> Tensor:
    return x * ((x / 2**0.5).erf() + 1.0) * 0.5


@idiom(_TOKENS)
def biased_gelu(x: Tensor) -> Tensor:
    return functional.gelu(x + weight(5))


@idiom(_TOKENS)
def approximate_gelu(x: Tensor) -> Tensor:
    return tanh_gelu(x)


@idiom(_TOKENS)
def approximate_gelu_without_a_power(x: Tensor) -> Tensor:
    return 0.5 * x * (1.0 + (x * 0.7978845608 * (1.0 + 0.044715 * x * x)).tanh())


@idiom(_TOKENS)
def quick_gelu(x: Tensor) -> Tensor:
    return x * (x * 1.702).sigmoid()


@idiom(_ROWS)
def written_silu(x: Tensor) -> Tensor:
    return x * x.sigmoid()


@idiom(_ROWS)
def written_leaky_relu(x: Tensor) -> Tensor:
    return torch.maximum(x * 0.2, x)


@idiom(_IMAGE)
def written_prelu(x: Tensor) -> Tensor:
    return x.relu() + (x * -1.0).relu() * weight(2, 1, 1)


@idiom(_IMAGE)
def prelu_with_one_slope(x: Tensor) -> Tensor:
    return functional.prelu(x, torch.tensor([0.25, 0.25]))


@idiom(_TOKENS)
def written_mean(x: Tensor) -> Tensor:
    return x.sum(-1, keepdim=True) / 5.0


@idiom(_IMAGE)
def written_batch_norm(x: Tensor) -> Tensor:
    return x * gain(1, 2, 1, 1) + weight(1, 2, 1, 1)


@idiom(_IMAGE)
def conv_with_batch_norm(x: Tensor) -> Tensor:
    return batch_norm(conv(x, 3, bias=True))


@idiom(_IMAGE)
def transposed_conv_with_batch_norm(x: Tensor) -> Tensor:
    return batch_norm(torch.conv_transpose2d(x, weight(2, 3, 2, 2), weight(3), 2))


@idiom(_IMAGE)
def conv_with_scale_and_bias(x: Tensor) -> Tensor:
    return conv(x, 3) * gain(3, 1, 1) + weight(3, 1, 1)


@idiom(_IMAGE)
def transposed_conv_with_scale_and_bias(x: Tensor) -> Tensor:
    return torch.conv_transpose2d(x, weight(2, 3, 2, 2), None, 2) * gain(3, 1, 1) + weight(3, 1, 1)


@idiom(_IMAGE)
def conv_with_bias(x: Tensor) -> Tensor:
    return (conv(x, 3) + weight(3, 1, 1)).relu()


@idiom((1, 2, 5), (1, 3, 4))
def conv_with_residual(x: Tensor, skip: Tensor) -> Tensor:
    return (torch.conv1d(x, weight(3, 2, 2), weight(3)) + skip).relu()


@idiom(_IMAGE)
def padded_conv(x: Tensor) -> Tensor:
    return conv(functional.pad(x, (1, 1, 1, 1)), 3)


@idiom((1, 5, 7, 2))
def padded_conv_on_channels_last(x: Tensor) -> Tensor:
    return conv(functional.pad(x, (0, 0, 1, 1, 1, 1)).permute(0, 3, 1, 2), 3).permute(0, 2, 3, 1)


@idiom((1, 2, 5))
def conv1d_by_conv2d(x: Tensor) -> Tensor:
    return torch.conv2d(x.unsqueeze(2), weight(3, 2, 1, 2)).squeeze(2)


@idiom(_IMAGE, _ROWS)
def biases_of_zero(image: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
    zeros = torch.tensor([0.0, 0.0, 0.0])
    up = torch.conv_transpose2d(image, weight(2, 3, 2, 2), zeros)
    return (
        up,
        torch.conv2d(image, weight(3, 2, 1, 1), zeros),
        functional.linear(rows, weight(3, 5), zeros),
    )


@idiom(_TOKENS)
def product_with_bias(x: Tensor) -> Tensor:
    return x @ weight(5, 7) + weight(7)


@idiom(_ROWS)
def linear_with_bias(x: Tensor) -> Tensor:
    return (linear(x, 7) + weight(7)).relu()


@idiom(_IMAGE)
def classifier_head(x: Tensor) -> Tensor:
    return linear(x.flatten(1), 7).relu()


@idiom(_IMAGE, (2, 2, 3, 3))
def residual_conv_with_a_given_kernel(x: Tensor, kernel: Tensor) -> Tensor:
    return (torch.conv2d(x, kernel, weight(2), padding=1) + x).relu()


@idiom(_TOKENS)
def decomposed_linear_with_gain_and_bias(x: Tensor) -> tuple[Tensor, Tensor]:
    scaled, shifted = (linear(x.reshape(6, 5), 7).reshape(2, 3, 7) for _ in range(2))
    return scaled * gain(7), shifted + weight(7)


@idiom(_ROWS)
def linear_with_batch_norm(x: Tensor) -> Tensor:
    return batch_norm(linear(x, 7))


@idiom(_ROWS)
def product_with_batch_norm(x: Tensor) -> Tensor:
    return batch_norm(x @ weight(5, 7))


@idiom(_ROWS)
def addmm_with_batch_norm(x: Tensor) -> Tensor:
    return batch_norm(torch.addmm(weight(7), x, weight(5, 7)))


@idiom(_ROWS)
def addmm_with_a_bias_of_zero(x: Tensor) -> Tensor:
    return torch.addmm(torch.tensor([0.0, 0.0, 0.0]), x, weight(5, 3))


@idiom((5, 3), (7, 5))
def product_of_transposes(x: Tensor, y: Tensor) -> Tensor:
    return torch.addmm(weight(7), x.t(), y.t())


@idiom(_TOKENS, _TOKENS)
def scaled_product(x: Tensor, y: Tensor) -> Tensor:
    return (x * 0.5) @ y.transpose(1, 2) / 3.0


@idiom(_TOKENS, (5, 7))
def product_between_reshapes(x: Tensor, y: Tensor) -> Tensor:
    return (x.reshape(6, 5) @ y).reshape(2, 3, 7)


@idiom(_ROWS, (5, 7), _ROWS, (5, 7))
def sum_of_products(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    return a.mm(b) + c.mm(d)


@idiom((1, 5), (5, 3), (3,))
def one_row_with_addend(row: Tensor, matrix: Tensor, addend: Tensor) -> Tensor:
    """A step of decoding, whose product a compiler spells as a sum."""
    return torch.addmm(addend, row, matrix)


@idiom((2, 3, 5), (3, 4), (3, 4))
def unrolled_lstm(steps: Tensor, hidden: Tensor, cell: Tensor) -> Tensor:
    from_input, from_hidden, outputs = weight(16, 5), weight(16, 4), []
    for x in steps.unbind(0):
        gates = functional.linear(x, from_input) + functional.linear(hidden, from_hidden)
        enter, forget, new, leave = gates.chunk(4, 1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
        outputs.append(hidden := leave.sigmoid() * cell.tanh())
    return torch.stack(outputs)


@idiom(_HEADS, _HEADS, _HEADS)
def written_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return (query @ key.transpose(-2, -1) / 2.0).softmax(-1) @ value


@idiom(_HEADS, _HEADS, _HEADS, (2, 1, 3, 3))
def written_attention_with_mask(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    return (query @ key.transpose(-2, -1) / 2.0 + mask).softmax(-1) @ value


@idiom(torch.tensor([2, 0, 4]))
def embedding_by_one_hot(ids: Tensor) -> Tensor:
    return functional.one_hot(ids, 5).to(torch.float32) @ weight(5, 7)
