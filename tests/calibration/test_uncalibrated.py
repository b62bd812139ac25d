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
