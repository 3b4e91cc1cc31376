"""Transforms, factorizations, losses and recurrences, worked out in other ways than torch's.

Each takes its op's arguments by their schema names, and returns a list of results, or None for a
call that it leaves to torch.
"""

# ruff: noqa: N803

import math

import torch
import torch.nn.functional as F

ALGORITHMS = {}


def algorithm(op: str):
    return lambda function: ALGORITHMS.setdefault(op if "." in op else f"{op}.default", function)


def _reversed(matrix):
    """Rows and columns, so that elimination meets the elements in the opposite order."""
    return matrix.flip(-1, -2)


def _alternating(count: int):
    return 1 - 2 * (torch.arange(count) % 2 == 0)


@algorithm("fft_fft")
def fft(self, n, dim, norm):
    """By a product with the matrix of the transform."""
    length = n or self.shape[dim]
    if length > 256 or not (self.is_floating_point() or self.is_complex()):
        return None
    x = self.movedim(dim, -1)[..., :length]
    turns = torch.outer(torch.arange(x.shape[-1]), torch.arange(length)) % length
    angles = turns.to(x.real.dtype) * (-2 * math.pi / length)
    matrix = torch.complex(angles.cos(), angles.sin())
    scale = {"ortho": length**-0.5, "forward": 1 / length}.get(norm, 1)
    return [(x.to(matrix.dtype) @ matrix * scale).movedim(-1, dim)]


@algorithm("fft_rfft")
def rfft(self, n, dim, norm):
    whole = fft(self, n, dim, norm)
    return whole and [whole[0].narrow(dim, 0, whole[0].shape[dim] // 2 + 1)]


@algorithm("linalg_inv")
def inverse(A):
    q, r = torch.linalg.qr(A)
    return [torch.linalg.solve_triangular(r, q.mT, upper=True)]


@algorithm("linalg_det")
def determinant(A):
    return [torch.linalg.det(_reversed(A))]


@algorithm("linalg_solve")
def solve(A, B, left):
    if B.ndim != A.ndim:
        return None
    return [inverse(A)[0] @ B if left else B @ inverse(A)[0]]


@algorithm("linalg_qr")
def qr(A, mode):
    q, r = torch.linalg.qr(A, mode)
    signs = _alternating(q.shape[-1])
    return None if mode == "r" else [q * signs, r * signs[:, None]]


@algorithm("linalg_svd")
def svd(A, full_matrices, driver):
    u, s, vh = torch.linalg.svd(_reversed(A), full_matrices)
    signs = _alternating(u.shape[-1]), _alternating(vh.shape[-2])[:, None]
    return [u.flip(-2) * signs[0], s, vh.flip(-1) * signs[1]]


@algorithm("linalg_eigh")
def eigh(self, UPLO):
    values, vectors = torch.linalg.eigh(_reversed(self), "U" if UPLO == "L" else "L")
    return [values, vectors.flip(-2) * _alternating(self.shape[-1])]


@algorithm("cdist")
def cdist(x1, x2, p, compute_mode):
    return [torch.cdist(x1, x2, p, "use_mm_for_euclid_dist")]


@algorithm("histc")
def histc(self, bins, min, max):
    """By comparison with the edges, where torch scales each element."""
    low, high = (min, max) if min != max else (self.min().item(), self.max().item())
    if low == high:
        return None
    edges = torch.linspace(low, high, bins + 1, dtype=self.dtype)[1:-1]
    inside = self[(self >= low) & (self <= high)]
    return [torch.bucketize(inside, edges, right=True).bincount(minlength=bins)]


@algorithm("cross_entropy_loss")
def cross_entropy(self, target, weight, reduction, ignore_index, label_smoothing):
    if label_smoothing or target.is_floating_point() or self.element_size() < 4:
        return None
    scores = self - self.logsumexp(int(self.ndim > 1), keepdim=True)
    return [torch.ops.aten.nll_loss_nd(scores, target, weight, reduction, ignore_index)]


@algorithm("binary_cross_entropy_with_logits")
def binary_cross_entropy(self, target, weight, pos_weight, reduction):
    if pos_weight is not None or self.element_size() < 4:
        return None
    terms = (F.softplus(self, threshold=80) - self * target) * (1 if weight is None else weight)
    return [(terms, terms.mean(), terms.sum())[reduction]]


@algorithm("lstm.input")
def lstm(input, hx, params, has_biases, num_layers, bidirectional, batch_first, **_):
    """With each tanh through a sigmoid."""
    if num_layers > 1 or bidirectional:
        return None
    (state,), (cells,), outputs = *hx, []
    bias = params[2] + params[3] if has_biases else 0
    for row in input.unbind(int(batch_first)):
        gates = torch.cat([state, row], 1) @ torch.cat([params[1], params[0]], 1).T + bias
        taken, kept, new, shown = gates.chunk(4, 1)
        cells = kept.sigmoid() * cells + taken.sigmoid() * (2 * (2 * new).sigmoid() - 1)
        outputs.append(state := shown.sigmoid() * (2 * (2 * cells).sigmoid() - 1))
    return [torch.stack(outputs, int(batch_first)), state[None], cells[None]]
