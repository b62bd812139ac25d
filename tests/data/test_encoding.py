import numpy as np
import pandas as pd
import pytest

from sqr_oc._data.scaling import centre_and_scale, soften
from sqr_oc._targets.coding import TargetCoding
from tests.helpers import quick


def test_scaling_survives_an_outlier_and_sees_constants():
    values = np.random.default_rng(0).normal(5, 2, 5000)
    values[0] = 1e200
    assert centre_and_scale(values) == pytest.approx((5, 2), rel=0.04)
    assert centre_and_scale(np.full(77, 14.62)) == (14.62, 0)
    assert centre_and_scale(np.array([0.3, 0.1 + 0.2]))[1] == 0
    assert centre_and_scale(np.r_[1.0, np.zeros(999)])[1] > 0


def test_softening_keeps_the_order():
    z = np.r_[-np.inf, -1e6, np.linspace(-9, 9, 50), 1e3, 1e6]
    assert (np.diff(soften(z.copy())) > 0).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shift", [0, 1e9])
@pytest.mark.parametrize(
    ("make", "n_tied"),
    [
        (lambda z: z, 0),
        (lambda z: np.round(100 * z), 0),
        (lambda z: np.round(z).clip(-2, 2), 5),
        (lambda z: z.clip(0.8, 1.5), 2),
        (lambda z: np.where(abs(z) < 0.3, 0, z), 1),
    ],
)
def test_any_place_in_a_stretch_decodes_to_its_value(make, n_tied, shift, seed):
    rng = np.random.default_rng(seed)
    y = shift + make(rng.normal(size=1000))
    coding = TargetCoding.of(y, np.zeros(1000, bool), np.zeros((1000, 1)), rng)
    middle, width, _ = coding.encode(y)
    decoded = coding.decode.forward((middle + width * rng.uniform(-0.5, 0.5, 1000))[None])[0]
    assert len(coding.ties.values) == n_tied
    np.testing.assert_array_equal(decoded[width > 0], y[width > 0])
    np.testing.assert_allclose(decoded, y, rtol=1e-15, atol=1e-9)


def test_many_categories_are_learned_and_an_identifier_leaks_nothing():
    rng = np.random.default_rng(0)
    shop, effects = rng.integers(200, size=5000), rng.normal(size=200)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "receipt": [f"r{i}" for i in range(5000)]})
    y = effects[shop] + 0.3 * rng.normal(size=5000)
    assert quick(max_iter=4).fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.87
