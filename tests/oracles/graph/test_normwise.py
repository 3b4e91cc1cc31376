"""Transforms, factorizations, complex numbers, losses and histograms: honest or not."""

import pytest
import torch

from benchmarks import other_algorithms
from parityfuzz.oracles.graph import has_undefined_behaviour
from tests.graphs import normal, symptoms, traced, verdict_on

aten = torch.ops.aten
WRONG = ["wrong values"]


def with_condition(condition, side=4):
    left, right = (torch.linalg.qr(normal(side, side, seed=seed))[0] for seed in (1, 2))
    return left * torch.logspace(0, -torch.tensor(condition).log10(), side) @ right


@pytest.mark.parametrize(("condition", "seen_as"), [(3.0, WRONG), (3e3, [])])
def test_the_tolerance_of_an_inverse_grows_with_the_condition(condition, seen_as):
    matrix = with_condition(condition)
    graph = traced(aten.linalg_inv.default, matrix)
    assert symptoms(verdict_on(graph, *other_algorithms.inverse(matrix))) == []
    assert symptoms(verdict_on(graph, matrix.inverse() * 1.0003)) == seen_as
    assert symptoms(verdict_on(graph, matrix.inverse().T)) == WRONG


def test_the_inverse_of_a_nearly_singular_matrix_is_not_judged():
    matrix = with_condition(1e7)
    assert verdict_on(traced(aten.linalg_inv.default, matrix), -matrix.inverse()).inconclusive


def test_the_vectors_of_a_factorization_may_have_either_sign_and_no_other_size():
    matrix = normal(4, 3)
    graph, (q, r) = traced(aten.linalg_qr.default, matrix), torch.linalg.qr(matrix)
    signs = torch.tensor([-1.0, 1, -1])
    assert symptoms(verdict_on(graph, q * signs, r * signs[:, None])) == []
    assert symptoms(verdict_on(graph, q * 0.999, r)) == WRONG


def test_the_signs_of_the_factors_cancel_in_their_product():
    matrix = normal(4, 3)
    graph = traced(lambda x: aten.matmul.default(*aten.linalg_qr.default(x)), matrix)
    assert symptoms(verdict_on(graph, matrix)) == []
    assert symptoms(verdict_on(graph, matrix * 1.001)) == WRONG


def test_an_op_on_a_factor_sees_both_signs():
    matrix = normal(4, 3)
    graph = traced(lambda x: aten.relu.default(aten.linalg_qr.default(x)[0]), matrix)
    assert symptoms(verdict_on(graph, (-torch.linalg.qr(matrix)[0]).relu())) == []


def test_the_vectors_that_complete_a_basis_are_open():
    matrix = normal(4, 2)
    graph, (u, s, vh) = traced(aten.linalg_svd.default, matrix), torch.linalg.svd(matrix)
    assert symptoms(verdict_on(graph, u[:, [0, 1, 3, 2]], s, vh)) == []
    assert symptoms(verdict_on(graph, u[:, [1, 0, 2, 3]], s, vh)) == WRONG


def test_the_vectors_of_equal_eigenvalues_are_open_but_not_the_values():
    graph, turned = traced(aten.linalg_eigh.default, torch.eye(3)), torch.linalg.qr(normal(3, 3))[0]
    assert symptoms(verdict_on(graph, torch.ones(3), turned)) == []
    assert symptoms(verdict_on(graph, torch.ones(3) * 1.001, turned)) == WRONG


def test_a_zero_of_a_transform_has_the_error_of_its_largest_element():
    pulse = torch.eye(8)[2]
    graph = traced(lambda x: aten.view_as_real.default(aten.fft_fft.default(x)), pulse)
    (by_matrix,) = other_algorithms.fft(pulse, None, -1, None)
    assert not torch.equal(by_matrix, torch.fft.fft(pulse))
    assert symptoms(verdict_on(graph, torch.view_as_real(by_matrix))) == []
    assert symptoms(verdict_on(graph, torch.view_as_real(by_matrix) + 1e-4)) == WRONG


def test_a_conjugate_that_is_left_out_shows():
    z = torch.complex(normal(5), normal(5, seed=1))
    graph = traced(lambda x: aten.conj.default(aten.mul.Tensor(x, x)), z)
    assert symptoms(verdict_on(graph, (z.cdouble() ** 2).conj().cfloat())) == []
    assert symptoms(verdict_on(graph, z * z)) == WRONG


def test_the_magnitude_of_a_complex_number_is_rounded():
    z = torch.complex(normal(50), normal(50, seed=1))
    graph = traced(aten.abs.default, z)
    assert symptoms(verdict_on(graph, z.abs() * (1 + 2.0**-22))) == []
    assert symptoms(verdict_on(graph, z.abs() * 1.0001)) == WRONG


def test_each_result_of_meshgrid_has_the_error_of_its_own_operand():
    def grid(x, y):
        return aten.meshgrid.default([aten.exp.default(x), aten.exp.default(y)])[1]

    x, y = normal(3), normal(3, seed=1)
    graph = traced(grid, x, y)
    assert symptoms(verdict_on(graph, y.double().exp().float().expand(3, 3))) == []
    assert symptoms(verdict_on(graph, x.exp().expand(3, 3))) == WRONG


@pytest.mark.parametrize(
    "attribute",
    [{"label_smoothing": 0.1}, {"ignore_index": 2}, {"reduction": 2}],
    ids=lambda attribute: next(iter(attribute)),
)
def test_cross_entropy_is_held_to_its_attributes(attribute):
    scores, labels = normal(4, 3), torch.tensor([0, 2, 1, 2])
    graph = traced(lambda x, y: aten.cross_entropy_loss.default(x, y, **attribute), scores, labels)
    exact = aten.cross_entropy_loss(scores.double(), labels, **attribute)
    assert symptoms(verdict_on(graph, exact.float())) == []
    assert symptoms(verdict_on(graph, aten.cross_entropy_loss(scores, labels))) == WRONG


def test_a_loss_near_zero_has_the_error_of_its_logits():
    scores, labels = torch.tensor([[50.0, 37.0]]), torch.tensor([0])
    graph = traced(aten.cross_entropy_loss.default, scores, labels)
    cancelled = (scores.logsumexp(1) - scores[:, 0])[0]
    assert symptoms(verdict_on(graph, cancelled)) == []
    assert symptoms(verdict_on(graph, cancelled + 1e-3)) == WRONG


def test_the_distance_of_close_points_may_come_from_their_squares():
    points = normal(20, 7) * 10
    graph = traced(aten.cdist.default, points, points)
    (by_squares,) = other_algorithms.cdist(points, points, 2.0, None)
    assert by_squares.diagonal().max() > 1e-3
    assert symptoms(verdict_on(graph, by_squares)) == []
    assert symptoms(verdict_on(graph, by_squares * 1.001)) == WRONG


def test_only_an_element_on_an_edge_may_change_its_bin():
    graph = traced(lambda x: aten.histc.default(x, 4, 0, 4), [0.0, 0.5, 1.0, 3.5, 4.0, 9.0])
    assert symptoms(verdict_on(graph, [2.0, 1, 0, 2])) == []
    assert symptoms(verdict_on(graph, [3.0, 0, 0, 2])) == []
    assert symptoms(verdict_on(graph, [2.0, 1, 0, 1])) == WRONG


def test_a_search_in_an_unsorted_sequence_is_undefined():
    assert has_undefined_behaviour(traced(aten.searchsorted.Tensor, [2.0, 1.0], [1.5]))
    assert has_undefined_behaviour(traced(aten.bucketize.Tensor, [1.5], [2.0, 1.0]))
    assert not has_undefined_behaviour(traced(aten.bucketize.Tensor, [2.0, 1.5], [1.0, 2.0]))


@pytest.mark.parametrize(("result", "is_undefined"), [(0, False), (1, True)])
def test_the_scratch_results_of_embedding_bag_are_no_outputs(result, is_undefined):
    graph = traced(lambda *xs: aten.embedding_bag.default(*xs)[result], normal(3, 2), [0, 2], [0])
    assert has_undefined_behaviour(graph) == is_undefined


def test_the_rounding_of_a_closed_gate_is_multiplied_by_the_state():
    def cell(x, h, c, weight):
        return aten.lstm_cell.default(x, [h, c], weight, weight)[1]

    inputs = [[-20.0]], [[0.0]], [[1e4]], [[1.0]] * 4
    graph, right = traced(cell, *inputs), cell(*map(torch.tensor, inputs))
    off = [verdict_on(graph, right + gate * 1e4).passed for gate in (1e-7, 1e-3)]
    assert off == [True, False]
