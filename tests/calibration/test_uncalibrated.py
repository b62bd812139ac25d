"""A draft of normal distributions, whose widening has a closed form."""

from types import SimpleNamespace

import numpy as np
import pytest

from sqr_oc._calibration.protocol import Query, Uncalibrated
from sqr_oc._calibration.widening import Widening
from sqr_oc._uncertainty.protocol import Effect, LatentScale


@pytest.mark.parametrize("n_rows", [1, 30_000])
@pytest.mark.parametrize("constrained", [True, False])
@pytest.mark.parametrize("by_row", [True, False])
def test_a_widened_normal_is_the_normal_of_the_summed_variances(n_rows, by_row, constrained):
    rng, knots = np.random.default_rng(0), np.linspace(-3, 3, 13)
    mean, std = rng.uniform(0.5, 2, (2, n_rows, 1))
    variance, shift, factor = rng.uniform(0.5, 2, (3, n_rows, 1) if by_row else 3)
    effect = Effect(0.0, variance / 2, variance / 2, factor)
    query = Query(
        None, SimpleNamespace(constrained=np.array([constrained])), None, effect, LatentScale(6)
    )
    uncalibrated = Widening().apply(Uncalibrated.of(knots, mean + shift + std * knots), query)
    wider = np.sqrt((factor * std) ** 2 + variance)
    np.testing.assert_allclose(
        uncalibrated.quantiles.values, mean + shift + wider * knots, atol=1e-12
    )
    np.testing.assert_allclose(uncalibrated.stretch, wider / std)


def test_a_spread_past_that_of_any_usual_row_is_not_compounded_on_a_log_scale():
    knots, spreads = np.linspace(-3, 3, 13), np.array([[0.2], [0.5], [4.0]])
    encoder = SimpleNamespace(constrained=np.array([False]))
    query = Query(None, encoder, None, Effect(), LatentScale(6, curvature=1.0))
    step = Widening(widest=0.5 * knots.clip(min=0))
    logs = step.apply(Uncalibrated.of(knots, spreads * knots), query).quantiles.values
    np.testing.assert_allclose(logs[:2], spreads[:2] * knots, atol=1e-12)
    np.testing.assert_allclose(logs[2, :7], 4 * knots[:7], atol=1e-12)
    # The tangent to exp at the widest usual quantile, in place of exp(4 z).
    np.testing.assert_allclose(np.exp(logs[2, 7:]), np.exp(knots[7:] / 2) * (1 + 3.5 * knots[7:]))
