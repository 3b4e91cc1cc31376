"""The evaluator's ops against torch, and against the examples in MIL's specification."""

import inspect

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from coremltools.converters.mil import Builder
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry
from numpy.testing import assert_allclose, assert_array_equal

from parityfuzz.targets.coreml.mil.program import OPS, evaluate

SEEDS = range(12)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as `evaluate` does


def run(op, **arguments):
    def given(value):
        return np.asarray(value) if isinstance(value, (list, torch.Tensor)) else value

    return OPS[op](**{name: given(value) for name, value in arguments.items()})


def normal(rng, *shape):
    return torch.from_numpy(rng.normal(size=shape))


def both_sides(padding):
    return np.repeat(padding, 2)


@pytest.mark.parametrize("op", sorted(OPS))
def test_an_op_takes_every_input_of_every_version(op):
    parameters = inspect.signature(OPS[op]).parameters
    declared = {
        name
        for version in SSAOpRegistry.core_ops[op].values()
        for name in version.input_spec.input_types
    }
    named = {name for name, p in parameters.items() if p.kind is not p.VAR_KEYWORD}
    assert named <= declared
    assert named == declared or len(named) < len(parameters)


@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions(seed):
    rng, axes, groups = np.random.default_rng(seed), seed % 3 + 1, seed % 2 + 1
    kernel, strides, dilations = (rng.integers(1, 4, axes).tolist() for _ in range(3))
    padding = rng.integers(0, 3, axes).tolist()
    x, bias = normal(rng, 2, 2 * groups, *[7] * axes), normal(rng, 3 * groups)
    shared = {"x": x, "bias": bias, "strides": strides, "dilations": dilations, "groups": groups}
    shared |= {"pad_type": "custom", "pad": both_sides(padding)}
    forward, backward = normal(rng, 3 * groups, 2, *kernel), normal(rng, 2 * groups, 3, *kernel)
    for op, weight in ("conv", forward), ("conv_transpose", backward):
        more = [stride - 1 for stride in strides] if weight is backward else [0] * axes
        right = torch.convolution(
            x, weight, bias, strides, padding, dilations, weight is backward, more, groups
        )
        size = {"output_shape": list(right.shape)} if weight is backward else {}
        assert_allclose(run(op, weight=weight, **shared, **size), right, atol=1e-12)


@pytest.mark.parametrize(("pad_type", "padding"), [("same", [0, 1]), ("same_lower", [1, 0])])
def test_same_padding_puts_the_odd_element_on_its_side(pad_type, padding):
    x, weight = torch.arange(6.0).view(1, 1, 6), torch.tensor([[[1.0, 10, 100]]])
    seen = run("conv", x=x, weight=weight, strides=[2], dilations=[1], pad_type=pad_type)
    assert_array_equal(seen, F.conv1d(F.pad(x, padding), weight, stride=2))


@pytest.mark.parametrize("seed", SEEDS)
def test_pools(seed):
    rng, ceil, exclude = np.random.default_rng(seed), seed % 2 == 1, seed % 4 > 1
    x, kernel = normal(rng, 1, 2, 7, 8), rng.integers(2, 5, 2).tolist()
    strides, padding = rng.integers(1, 3, 2).tolist(), rng.integers(0, 2, 2).tolist()
    window = {"kernel_sizes": kernel, "strides": strides, "ceil_mode": ceil}
    window |= {"pad_type": "custom", "pad": both_sides(padding)}
    assert_array_equal(
        run("max_pool", x=x, **window), F.max_pool2d(x, kernel, strides, padding, 1, ceil)
    )
    assert_allclose(
        run("avg_pool", x=x, exclude_padding_from_average=exclude, **window),
        F.avg_pool2d(x, kernel, strides, padding, ceil, not exclude),
    )


@pytest.mark.parametrize(
    ("align_corners", "grid"), [(False, [0, 0.1, 0.5, 0.9, 1]), (True, [0, 0.25, 0.5, 0.75, 1])]
)
def test_bilinear_grid_points_are_those_of_the_specification(align_corners, grid):
    seen = run(
        "upsample_bilinear", x=[[[0.0, 1.0]]], scale_factor_width=2.5, align_corners=align_corners
    )
    assert_allclose(seen.ravel(), grid)


def test_examples_of_the_specification():
    pair = np.array([[1, 2], [3, 4]]), np.array([[7, 8], [9, 10]])
    assert run("concat", values=pair, axis=0, interleave=True)[:, 0].tolist() == [1, 7, 3, 9]
    assert run("reshape", x=np.zeros((2, 50)), shape=[1, 0, -1, 0]).shape == (1, 1, 2, 50)
    assert run("squeeze", x=np.zeros((2, 1, 4)), axes=[0, 1]).shape == (2, 4)
    assert run("cumsum", x=[1, 2, 3], exclusive=True, reverse=True).tolist() == [5, 3, 0]
    assert run("band_part", x=np.ones((2, 2)), lower=0, upper=-1).tolist() == [[1, 1], [0, 1]]
    assert run("inverse", x=np.float64(0)) == pytest.approx(1e4)


def test_norms_orders_and_scatters():
    rng = np.random.default_rng(0)
    x, gamma = normal(rng, 2, 4, 2, 4), normal(rng, 2, 4)
    index = torch.from_numpy(rng.integers(0, 4, (2, 4, 2, 4)))
    mask = (x[..., :2] > 0) | torch.eye(2, dtype=torch.bool)
    pairs = [
        (run("layer_norm", x=x, axes=[-2, 3], gamma=gamma), F.layer_norm(x, (2, 4), gamma)),
        (run("instance_norm", x=x, beta=gamma[0]), F.instance_norm(x, bias=gamma[0])),
        (run("pixel_shuffle", x=x, upscale_factor=2), F.pixel_shuffle(x, 2)),
        (run("pixel_unshuffle", x=x, downscale_factor=2), F.pixel_unshuffle(x, 2)),
        (run("topk", x=x, k=2, axis=1)[1], x.topk(2, 1).indices),
        (run("argsort", x=index), index.argsort(descending=True, stable=True)),
        (run("gather_along_axis", x=x, indices=index, axis=1), x.gather(1, index)),
        (
            run("scatter_along_axis", data=x, indices=index, updates=x, axis=1, mode="add"),
            x.scatter_add(1, index, x),
        ),
        (
            run("scaled_dot_product_attention", query=x, key=x, value=x, attn_mask=mask),
            F.scaled_dot_product_attention(x, x, x, mask),
        ),
    ]
    for seen, right in pairs:
        assert_allclose(seen, right, atol=1e-12)


def test_a_negative_index_is_out_of_bounds_only_from_ios17_on():
    assert run("gather", x=[4, 5], indices=[-1]).tolist() == [5]
    with pytest.raises(IndexError):
        run("gather", x=[4, 5], indices=[-1], validate_indices=False)


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("mod", {"x": [-3.0], "y": [2.0]}),
        ("upsample_nearest_neighbor", {"x": [[[1.0, 2.0]]], "scale_factor_width": 1.5}),
        ("scatter_nd", {"data": 1.0, "indices": [[0]], "updates": [2.0], "mode": "update"}),
        ("cast", {"x": [40000], "dtype": "int16"}),
        ("round", {"x": [2.5]}),
        ("round", {"x": [-0.5]}),
        ("reduce_argmax", {"x": [[1, 2], [3, 3]]}),
        ("reduce_argmin", {"x": [[1, 2], [1, 3]], "axis": 0}),
        ("clip", {"x": [0.0], "alpha": 1.0, "beta": -1.0}),
        ("topk", {"x": [1, 2], "k": 2, "sort": False}),
        ("lstm", {}),
    ],
)
def test_what_is_unspecified_or_missing_is_never_guessed(op, arguments):
    with pytest.raises(NotImplementedError):
        run(op, **arguments)


def test_formulas_hold_where_torch_differs():
    nan, inf = np.nan, np.inf
    assert_array_equal(run("band_part", x=[[1, inf], [2, 3]], upper=0), [[1, nan], [2, 3]])
    assert_array_equal(run("maximum", x=[nan, 1], y=[1, nan]), [1, nan])
    assert_array_equal(run("minimum", x=[nan, 1], y=[1, nan]), [nan, 1])
    assert_array_equal(run("floor_div", x=[inf, -1, -3], y=[1, inf, 2]), [inf, 0, -2])
    assert_array_equal(run("round", x=[0.5, 1.4, -2.6]), [0, 1, -3])
    ones, mask = np.ones((1, 2, 2)), [[False, False], [True, False]]
    seen = run("scaled_dot_product_attention", query=ones, key=ones, value=ones, attn_mask=mask)
    assert_array_equal(seen, [[[nan, nan], [1, 1]]])


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("pad", {"x": [1.0, 2.0], "pad": [2, 0], "mode": "reflect"}),
        ("pad", {"x": [1.0, 2.0], "pad": [0, 3], "mode": "replicate"}),
        ("scatter_nd", {"data": [1, 2], "indices": [[0], [1]], "updates": [3], "mode": "add"}),
    ],
)
def test_what_the_specification_rules_out_is_an_error(op, arguments):
    with pytest.raises(ValueError, match=r"pad reaches|updates"):
        run(op, **arguments)


def test_the_widest_pads_that_are_allowed():
    assert run("pad", x=[1, 2], pad=[1, 0], mode="reflect").tolist() == [2, 1, 2]
    assert run("pad", x=[1, 2], pad=[0, 2], mode="replicate").tolist() == [1, 2, 2, 2]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: x[:1], r"abs gives the shape \(1,\), but declares \(2,\)"),
        (lambda x: x[:, None], "abs gives the shape"),
        (lambda x: x > 0, "abs gives bool, but declares fp32"),
        (lambda x: x.astype(int), "abs gives int64, but declares fp32"),
    ],
)
def test_a_result_must_be_what_the_program_declares(monkeypatch, wrong, message):
    program = Builder.program([Builder.TensorSpec((2,))])(lambda x: Builder.abs(x=x))
    monkeypatch.setitem(OPS, "abs", wrong)
    with pytest.raises((ValueError, TypeError), match=message):
        evaluate(program.functions["main"], np.ones(2))


def test_a_symbolic_size_may_be_any_size():
    program = Builder.program([Builder.TensorSpec((3,))])(lambda x: Builder.non_zero(x=x))
    assert evaluate(program.functions["main"], [1, 0, 1])[0].tolist() == [[0], [2]]
