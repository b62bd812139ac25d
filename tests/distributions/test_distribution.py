import numpy as np
import pytest
from scipy import stats
from sklearn.preprocessing import FunctionTransformer

from sqr_oc._wrappers.target_units import in_original_units
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Clip, Exp, PiecewiseLinear
from sqr_oc.exceptions import TargetOverflowWarning, UndefinedValueError

MEAN, STD = np.array([-1.0, 0.5, 3.0]), np.array([0.1, 1.0, 2.5])
LEVELS = np.array([0.9, 0.001, 0.5, 0.3])


def normal(mean=MEAN, std=STD, *output):
    knots = np.array([-1.0, 0.0, 1.0])
    rows = PiecewiseLinear(knots, np.c_[mean] + np.c_[std] * knots)
    return PredictiveDistribution(
        len(mean), Chain((rows,)), Chain(output), np.mean(mean), np.empty(0)
    )


def through(function, inverse, distribution, **bounds):
    transformer = FunctionTransformer(function, inverse, check_inverse=False)
    return in_original_units(distribution, transformer, **bounds)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (normal(), stats.norm(MEAN, STD)),
        (normal(MEAN, STD, Exp(0, 1, 0)), stats.lognorm(STD, scale=np.exp(MEAN))),
        (normal(MEAN, STD, Exp(1, 0.5, 2)), stats.lognorm(STD / 2, -2, np.exp(1 + MEAN / 2))),
        (through(np.log, np.exp, normal()), stats.lognorm(STD, scale=np.exp(MEAN))),
        (
            through(lambda y: -np.log(y), lambda v: np.exp(-v), normal()),
            stats.lognorm(STD, scale=np.exp(-MEAN)),
        ),
        (through(np.arcsinh, np.sinh, normal()), stats.johnsonsu(-MEAN / STD, 1 / STD)),
    ],
    ids=["normal", "log", "log with offset", "any log", "decreasing", "arcsinh"],
)
def test_matches_scipy(ours, theirs):
    np.testing.assert_allclose(ours.ppf(LEVELS), theirs.ppf(LEVELS[:, None]).T)
    np.testing.assert_allclose(ours.interval(0.8), np.transpose(theirs.interval(0.8)))
    np.testing.assert_allclose(ours.mean(), theirs.mean(), rtol=1e-7)
    np.testing.assert_allclose(ours.std(), theirs.std(), rtol=1e-7)
    for y in [
        theirs.ppf([0.2, 0.7, 0.99]),
        theirs.ppf(0.01),
        np.array([theirs.median()[0], -3, -3]),
    ]:
        np.testing.assert_allclose(ours.cdf(y), theirs.cdf(y), atol=1e-12)
        np.testing.assert_allclose(ours.logpdf(y), theirs.logpdf(y), atol=1e-6)
        np.testing.assert_allclose(ours.sf(y), theirs.sf(y), atol=1e-12)
        np.testing.assert_allclose(ours.pdf(y), theirs.pdf(y), rtol=1e-5)
    grid = theirs.median()[None]
    np.testing.assert_allclose(ours.cdf(grid), theirs.cdf(grid.T).T, atol=1e-12)
    np.testing.assert_allclose(ours.pdf(grid), theirs.pdf(grid.T).T, rtol=1e-5)
    np.testing.assert_allclose(ours.ppf(LEVELS[:3, None])[:, 0], theirs.ppf(LEVELS[:3]))
    np.testing.assert_allclose(ours.var(), theirs.var(), rtol=1e-6)


def test_decisions_match_closed_forms():
    law, levels = normal(), np.array([0.1, 0.975])
    shortfall = stats.norm.pdf(stats.norm.ppf(levels)) / (1 - levels)
    np.testing.assert_allclose(law.tail_mean(levels), np.c_[MEAN] + np.c_[STD] * shortfall)
    np.testing.assert_allclose(law.expect(np.cos), np.cos(MEAN) * np.exp(-(STD**2) / 2), atol=1e-7)
    stock = MEAN + STD * np.array([0.33, -1.17, 0.01])
    z = (stock - MEAN) / STD
    unsold = STD * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    np.testing.assert_allclose(law.expect(lambda y: (np.c_[stock] - y).clip(0)), unsold, rtol=1e-3)


@pytest.mark.parametrize("rows", [1, -1, slice(1, None), [2, 0, 2], MEAN > 0, MEAN > 9])
def test_rows_are_selected_as_in_numpy(rows):
    np.testing.assert_allclose(normal()[rows].median(), np.atleast_1d(MEAN[rows]))
    np.testing.assert_allclose(normal()[rows].std(), np.atleast_1d(STD[rows]))
    assert [len(one) for one in normal()] == [1, 1, 1]


def test_a_bound_holds_an_atom():
    ours, ratio = normal(MEAN, STD, Clip(0, np.inf)), MEAN / STD
    np.testing.assert_allclose(ours.cdf(0), stats.norm.cdf(-ratio))
    np.testing.assert_allclose(ours.logpdf(0), stats.norm.logcdf(-ratio), atol=1e-15)
    assert (ours.cdf(-1e-9) == 0).all()
    assert (ours.logpdf(-1) == -np.inf).all()
    expected = MEAN * stats.norm.cdf(ratio) + STD * stats.norm.pdf(ratio)
    np.testing.assert_allclose(ours.mean(), expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_moments_and_cdf_match_draws_from_a_random_chain(seed):
    rng = np.random.default_rng(seed)
    knots = np.linspace(-3, 3, 9)
    levels, rows = (PiecewiseLinear(knots, rng.random((n, 9)).cumsum(axis=1) - 2) for n in (1, 3))
    ties = PiecewiseLinear(np.array([-1.0, 0, 0.5, 2]), np.array([[-1.0, 0, 0, 1]]))
    ours = PredictiveDistribution(
        3, Chain((levels, rows, ties)), Chain((Exp(0, 1, 0),)), 1, np.empty(0)
    )
    draws = ours.rvs(200_000, random_state=seed)
    np.testing.assert_allclose(ours.mean(), draws.mean(axis=1), rtol=0.01)
    np.testing.assert_allclose(ours.std(), draws.std(axis=1), rtol=0.03)
    np.testing.assert_allclose(ours.cdf(1), (draws <= 1).mean(axis=1), atol=0.005)
    np.testing.assert_allclose(np.exp(ours.logpdf(1)), (draws == 1).mean(axis=1), atol=0.005)
    assert ours.rvs(random_state=0).shape == (3,)


@pytest.mark.parametrize(
    ("function", "inverse"), [(np.sqrt, np.square), (np.reciprocal, np.reciprocal)]
)
def test_an_inverse_that_folds_or_jumps_is_refused(function, inverse):
    ours = through(function, inverse, normal([1.0], [0.5]))
    assert ours.median() == 1
    for ask in [lambda: ours.interval(0.999), ours.mean, ours.std]:
        with pytest.raises(UndefinedValueError, match="FunctionTransformer"):
            ask()


def test_bounds_mend_a_folding_inverse():
    ours = through(np.sqrt, np.square, normal([1.0], [0.5]), bounds=(0, np.inf))
    assert ours.ppf(0.001) == 0
    expected = stats.norm(1, 0.5).expect(np.square, lb=0)
    assert ours.mean() == pytest.approx(expected)


def test_a_moment_that_does_not_exist_is_refused():
    cauchy = through(
        lambda y: stats.norm.ppf(stats.cauchy.cdf(y)),
        lambda v: np.sign(v) / np.tan(np.pi * stats.norm.sf(np.abs(v))),
        normal([0.0], [1.0]),
    )
    with pytest.raises(UndefinedValueError, match="mean is undefined"):
        cauchy.mean()


def test_overflow_warns_by_name_and_spares_the_other_rows():
    ours = normal([0.0, 800.0], [1.0, 1.0], Exp(0, 1, 0))
    for ask, first in [(ours.median, 1), (ours.mean, np.exp(0.5))]:
        with pytest.warns(TargetOverflowWarning, match="log"):
            np.testing.assert_allclose(ask(), [first, np.inf])


def test_cdf_takes_one_value_a_row():
    for wrong in [np.zeros(2), np.zeros((2, 1)), np.zeros((3, 1, 1)), np.nan]:
        with pytest.raises(ValueError, match="each of the 3 rows"):
            normal().cdf(wrong)
