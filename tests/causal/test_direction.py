import numpy as np
import pytest
from scipy.special import ndtr

from sqr_oc.causal import causal_direction

pytestmark = pytest.mark.usefixtures("few_relus")

MECHANISMS = {
    "additive": lambda x, noise: np.sin(2 * x) + 0.3 * noise,
    "saturating": lambda x, noise: np.tanh(2 * x) + 0.2 * noise,
    "scaled": lambda x, noise: x**2 + (0.2 + np.abs(x) / 2) * noise,
    "multiplied": lambda x, noise: np.tanh(x + 0.5) * ndtr(noise),
}


@pytest.mark.parametrize("case", MECHANISMS)
def test_finds_the_cause_in_either_order_and_any_units(case):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = 1e6 - 1e3 * MECHANISMS[case](x, noise)
    forward, backward = causal_direction(x, y, 0), causal_direction(y, x, 0)
    assert forward.score == -backward.score > 0
    assert (forward.direction, backward.direction) == ("x->y", "y->x")


def test_a_line_with_normal_noise_gives_little_evidence():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    assert abs(causal_direction(x, x + noise, 0).score) < 0.02


@pytest.mark.parametrize("x", [np.arange(20) % 2, np.arange(200) == 0, 1e200 * np.arange(50)])
def test_tiny_tied_and_huge_samples_get_a_finite_score(x):
    assert np.isfinite(causal_direction(x, np.sin(np.arange(len(x))), 0).score)
    assert causal_direction(x, x, 0) == (0, "undecided")


@pytest.mark.parametrize(
    ("y", "message"),
    [(np.ones(30), "constant"), (np.arange(29), "29 values"), (np.full(30, np.nan), "NaN")],
)
def test_refusals(y, message):
    with pytest.raises(ValueError, match=message):
        causal_direction(np.arange(30), y)


@pytest.mark.filterwarnings("error")
def test_pairs_in_time_order_get_their_direction_and_no_warning():
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = x**2 + 0.5 * np.sin(np.arange(600) / 30) + 0.1 * noise
    assert causal_direction(x, y, random_state=0).direction == "x->y"
