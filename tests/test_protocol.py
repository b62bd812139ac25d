"""A new kind of model is one file. This one is least squares with normal errors."""

from dataclasses import dataclass

import numpy as np
import pytest

from sqr_oc import SQRRegressor, predict_frame
from sqr_oc._models.protocol import HeldOut, History, Learned
from sqr_oc.metrics import coverage
from tests.helpers import mixed


@dataclass
class Line:
    weights: np.ndarray
    knots = np.array([-1.0, 0, 1])
    row_cost = 3

    def values(self, features):
        # The spread is wrong on purpose, for calibration to mend.
        return features @ self.weights[:, None] + 5 * self.knots


class LeastSquares:
    def fit(self, rows, splits, rng, start=None):
        def line(train):
            return Line(
                np.linalg.lstsq(rows.features(train), rows.targets().middle[train, 0], rcond=1e-6)[
                    0
                ]
            )

        held_out = [
            HeldOut(line(split.train).values(held.features(slice(None))), np.zeros(len(held)))
            for split in splits.held_out
            for held in [rows.held_out(split, splits)]
        ]
        return [Learned(line(splits.learned), held_out, History())]


class LinearRegressor(SQRRegressor):
    def _learner(self, *_):
        return LeastSquares()


def test_it_gets_columns_calibration_and_familiarity():
    model, (X, y) = LinearRegressor(random_state=0).fit(*mixed(2000)), mixed(2000, seed=1)
    assert model.score(X, y) > 0.97
    assert coverage(y, model.predict_interval(X, 0.9)) == pytest.approx(0.9, abs=0.025)
    assert not predict_frame(model, X.assign(town="Derby"))["familiar"].any()
