from itertools import islice

import numpy as np
import pytest
import torch

from sqr_oc import SQRRegressor
from sqr_oc._features.rows import Rows
from sqr_oc._sqr.batches import Feed
from sqr_oc._targets.coding import Coded


@pytest.mark.parametrize(("n", "size", "members"), [(5, 128, 1), (101, 16, 3), (700, 9, 1)])
def test_each_epoch_has_every_row_with_its_own_features_and_weights(n, size, members):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(n, 2)), np.arange(n, dtype=float), rng.uniform(1, 2, n)
    encoder = SQRRegressor(max_iter=1, random_state=0).fit(X, y)._fitted.encoder
    rows = Rows(encoder, X, Coded(y[:, None], np.zeros((n, 1)), np.zeros((n, 1))), weights, [])
    held_out = rng.permutation(n)[: members * (n // 5)].reshape(members, -1)
    splits = [~np.isin(np.arange(n), held) for held in held_out]
    batches = Feed(rows, torch.device("cpu"), rng).training_batches(splits, size)
    for _ in range(3):
        seen = set()
        for batch in islice(batches, -(-n // size)):
            index = batch.targets.ravel().long().numpy()
            allowed = [~np.isin(index, fold) for fold in held_out]
            np.testing.assert_allclose(batch.features, rows.features(index), atol=1e-5)
            np.testing.assert_allclose(batch.weights, weights[index] * allowed, rtol=1e-6)
            assert len(index) <= size
            seen.update(index)
        assert seen == set(range(n)) - set(held_out[0] if members == 1 else [])
