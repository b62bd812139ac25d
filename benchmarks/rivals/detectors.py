"""The rivals of the paper's Table 2. Each scores the test rows: higher means out of domain."""

import numpy as np
import torch
from pyod.models.deep_svdd import DeepSVDD
from pytorch_ood import detector as ood
from scipy.special import entr, softmax
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks.common.activations import Task


def _features(task: Task) -> tuple[np.ndarray, np.ndarray]:
    return task.train["features"], task.test["features"]


def _on_features(detector, task: Task) -> np.ndarray:
    train, test = map(torch.tensor, _features(task))
    return detector.fit_features(train, torch.tensor(task.labels)).predict_features(test).numpy()


def covariance(task: Task) -> np.ndarray:
    """The predictive variance of Bayesian linear regression."""
    train, test = (part.astype(float) for part in _features(task))
    return np.sum(test @ np.linalg.inv(train.T @ train + np.eye(train.shape[1])) * test, axis=1)


def distillation(task: Task) -> np.ndarray:
    """The error of a network that was taught to copy a random one."""
    (train, test), rng = _features(task), np.random.default_rng(0)
    first = rng.normal(size=(train.shape[1], 128)) / np.sqrt(train.shape[1])
    second = rng.normal(size=(128, 32)) / np.sqrt(128)
    taught, asked = (np.maximum(part @ first, 0) @ second for part in (train, test))
    student = MLPRegressor(hidden_layer_sizes=(256,), max_iter=10, random_state=0).fit(
        train, taught
    )
    return np.sum((student.predict(test) - asked) ** 2, axis=1)


def functional(task: Task) -> np.ndarray:
    """Minus the gap between the two largest probabilities."""
    second, first = np.sort(softmax(task.test["logits"].astype(float), axis=1))[:, -2:].T
    return second - first


def geometrical(task: Task) -> np.ndarray:
    """Minus the distance, in the last layer, to the boundary between the two likeliest classes."""
    logits, weight = task.test["logits"], task.network.logits.weight.detach().numpy()
    second, first = np.argsort(logits)[:, -2:].T
    gap = np.diff(np.sort(logits)[:, -2:])[:, 0]
    return -gap / np.linalg.norm(weight[first] - weight[second], axis=1)


@torch.no_grad()
def bald(task: Task) -> np.ndarray:
    """The mutual information between the class and the network's own dropout mask."""
    features, dropout = torch.tensor(task.test["features"]), task.network.dropout.p
    passes = [task.network.logits(torch.dropout(features, dropout, True)) for _ in range(30)]
    p = torch.stack(passes).double().softmax(2).numpy()
    return entr(p.mean(axis=0)).sum(axis=1) - entr(p).sum(axis=2).mean(axis=0)


def odin(task: Task) -> np.ndarray:
    detector = ood.ODIN(task.network)
    return torch.cat([detector.predict(x) for x in task.test_images.split(128)]).detach().numpy()


def svdd(task: Task) -> np.ndarray:
    train, test = _features(task)
    model = DeepSVDD(train.shape[1], epochs=10, batch_size=256, verbose=0, random_state=0)
    return model.fit(train).decision_function(test)


def pca(task: Task) -> np.ndarray:
    """The reconstruction error. PyOD's PCA has another score, which is below chance here."""
    train, test = _features(task)
    model = PCA(0.99).fit(train)
    return np.sum((model.inverse_transform(model.transform(test)) - test) ** 2, axis=1)


def oracle(task: Task) -> np.ndarray:
    """A classifier that is shown out-of-domain rows, scored across two folds."""
    model = MLPClassifier(max_iter=30, random_state=0)
    return cross_val_predict(
        model, task.test["features"], task.outside, cv=2, method="predict_proba"
    )[:, 1]


def _on_logits(detector, task: Task) -> np.ndarray:
    return detector.predict_logits(torch.tensor(task.test["logits"]).double()).numpy()


RIVALS = {
    "covariance": covariance,
    "distance": lambda task: _on_features(ood.KNN(None, k=1, normalize=False), task),
    "distillation": distillation,
    "entropy": lambda task: _on_logits(ood.Entropy(None), task),
    "functional": functional,
    "geometrical": geometrical,
    "largest": lambda task: _on_logits(ood.MaxSoftmax(None), task),
    "ODIN": odin,
    "PCA": pca,
    "SVDD": svdd,
    "BALD": bald,
    "Mahalanobis": lambda task: _on_features(ood.Mahalanobis(None), task),
    "kNN": lambda task: _on_features(ood.KNN(None), task),
    "random": lambda task: np.random.default_rng(0).random(len(task.outside)),
    "oracle": oracle,
}
