"""The JAX front end, against JAX itself and under the fuzzer."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from benchmarks.lowering_models import jax_conv_net
from parityfuzz import lowering
from parityfuzz.cases.graph import Round
from parityfuzz.cases.plan import Odds, Plan
from parityfuzz.emit import jax as jax_graph
from parityfuzz.families.graph import FAMILY
from parityfuzz.lowering.frontends.jax import sums
from parityfuzz.ops import aten
from parityfuzz.strategies.draw import RandomDraw
from parityfuzz.targets.ggml.target import Ggml


def failures(case, loaded):
    """Of the graph as a JAX function on ggml. None if either step refuses it."""
    try:
        translation = jax_graph.translate(case)
        with translation.function() as function:
            model = loaded(function, translation.inputs(0))
        rounds = [Round(aten.arrays(model(*translation.inputs(i)))) for i in case.rounds]
    except (jax_graph.InexpressibleError, lowering.UnsupportedOpError):
        return None
    return FAMILY.judge(case, rounds, Ggml.traits).failures


def test_drawn_graphs_match_torch(loaded):
    cases = (FAMILY.draw(RandomDraw(seed), Plan(3), Counter()) for seed in range(60))
    verdicts = [failures(case, loaded) for case in cases]
    assert not any(verdicts)
    assert verdicts.count(()) > 30


def test_the_fuzzer_finds_same_padding_on_the_wrong_side(loaded, monkeypatch):
    right = sums.pad_dims

    def wrong(aten, x, pads, value=0):
        return right(aten, x, [pair[::-1] for pair in pads], value)

    plan = Plan(1, Odds.parse({"conv1d": 1, "conv2d": 1, "=closed": 1}))
    cases = (FAMILY.draw(RandomDraw(seed), plan, Counter()) for seed in range(300))
    with monkeypatch.context() as patch:
        patch.setattr(sums, "pad_dims", wrong)
        found = next(case for case in cases if failures(case, loaded))
    assert failures(found, loaded) == ()


@pytest.mark.parametrize("runner", ["interpreter", "cpp"])
def test_a_conv_net_with_same_padding(loaded, runner):
    net, weights, x = jax_conv_net()
    assert "['stem']['kernel']" in lowering.lower(net, (x,), weights=weights).weights
    [seen] = loaded(net, (x,), weights=weights, runner=runner)(x)
    np.testing.assert_allclose(seen, jax.jit(net)(weights, x), atol=1e-5)


def test_primitives_match_jax(loaded):
    kernel = np.arange(36, dtype=np.float32).reshape(2, 3, 3, 2) / 9

    def function(x, index):
        return (
            *(f(x, axis=(0, 2)) for f in (jnp.sum, jnp.mean, jnp.max, jnp.min, jnp.prod)),
            *(jnp.argmax(x, 1), jnp.any(x > 1, (1, 3)), lax.cummax(x, 1, reverse=True)),
            lax.conv_transpose(x, kernel, (2, 1), "SAME"),
            lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 1, 1), "SAME"),
            lax.pad(x, x[0, 0, 0, 0], [(0, 0, 0), (1, -1, 2), (-1, 2, 0), (0, 0, 1)]),
            *(x[:, index], x[index, :, index], jnp.take(x, index, 2), x[::-1, 1::2]),
            jnp.take_along_axis(x, jnp.argmin(x, 2, keepdims=True), 2),
            lax.dynamic_slice(x, (0, index[1], index[0], 0), (2, 2, 3, 3)),
            lax.dynamic_update_slice(x, -x[:1, :2], (0, index[2], 0, 0)),
            *(x.at[:, 1:].set(x[:, :-1]), x.at[1, :, 1:3].add(2), x.at[:, index[1]].multiply(3)),
            *(x.at[index[2]].set(7), x.at[index[2]].subtract(7, mode="clip")),
            jnp.einsum("abcd,aecd->eba", x, x),
            lax.switch(index[0], [jnp.sin, jnp.cos, jnp.sign], x),
            *(
                lax.round(x),
                jnp.round(x),
                jax.nn.gelu(x),
                jax.nn.softmax(x, 1),
                index // 2,
                index % 3,
            ),
            *jnp.split(jnp.stack([x, -x]).transpose(3, 0, 2, 4, 1), 2, 1),
        )

    x = np.random.default_rng(0).integers(-6, 6, (2, 5, 4, 3)).astype(np.float32) / 2
    index = np.array([1, -2, 9], np.int32)
    outputs = loaded(function, (x, index))(x, index)
    for position, (seen, expected) in enumerate(
        zip(outputs, jax.jit(function)(x, index), strict=True)
    ):
        assert seen.dtype == expected.dtype, position
        np.testing.assert_allclose(seen, expected, 1e-5, 1e-6, err_msg=f"output {position}")


def test_an_unknown_primitive_is_named():
    with pytest.raises(lowering.UnsupportedOpError, match=r"lgamma .* no rule"):
        lowering.lower(lax.lgamma, (np.ones(2, np.float32),))


def test_the_extreme_of_nothing_is_the_initial_value(loaded):
    x = np.zeros((2, 0), np.float32)
    model = loaded(lambda x: (x.max(1, initial=-np.inf), x.min(1, initial=3.0)), (x,))
    assert [output.tolist() for output in model(x)] == [[-np.inf] * 2, [3.0] * 2]
