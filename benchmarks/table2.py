"""The paper's Table 2: telling five unseen classes of images from the five trained on."""

import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from benchmarks.common import activations, images
from benchmarks.common.activations import PAPER_SPLIT, SPLITS, Task
from benchmarks.common.records import Records, parser, show
from sqr_oc import OrthonormalCertificateDetector

LAST = ("features",)
PAPER_RECIPE = {"method": "trained", "loss": "cross_entropy", "n_certificates": 100}
# name: (layers, settings). The first was chosen on the two splits that are not the paper's.
OURS = {
    "OCs, ReLU features": (LAST, {"featurizer": "auto", "per_class": True}),
    "OCs, per class": (LAST, {"per_class": True}),
    "OCs, two layers": (("stage3", "features"), {"normalize": True, "per_class": True}),
    "OCs, whitened": (LAST, {"normalize": True}),
    "OCs, bottom 100": (LAST, {"method": "bottom"}),
    "OCs, paper's recipe": (LAST, PAPER_RECIPE),
    "OCs, unregularised": (LAST, PAPER_RECIPE | {"penalty": 0}),
}
prepare = cache(activations.prepare)


def certify(method: str, task: Task, test: dict[str, np.ndarray]) -> np.ndarray:
    """The detector's decisions on cached activations, joined as it joins a module's layers."""
    layers, settings = OURS[method]
    # The random ReLU features, too, are made from rows of unit length.
    scale = normalize if {"normalize", "featurizer"} & set(settings) else np.asarray
    train, rows = (np.hstack([scale(part[name]) for name in layers]) for part in (task.train, test))
    detector = OrthonormalCertificateDetector(
        "passthrough", store_rows=True, random_state=0
    ).set_params(**settings)
    return detector.fit(train, task.labels).decision_function(rows)


def measure(data_dir: Path, results: Path, data: str, split: int, method: str) -> dict[str, float]:
    task = prepare(data, SPLITS[split], data_dir, results)
    if method in OURS:
        scores = -certify(method, task, task.test)
    else:
        from benchmarks.rivals.detectors import RIVALS

        torch.manual_seed(0)
        with warnings.catch_warnings(action="ignore"):
            scores = RIVALS[method](task)
    return {"auc": roc_auc_score(task.outside, scores), "accuracy": task.accuracy}


def reject_fashion(data_dir: Path, results: Path) -> None:
    task = prepare("mnist", PAPER_SPLIT, data_dir, results)
    path = Path(activations.cache_stem("mnist", PAPER_SPLIT, results) + "-fashion.npz")
    clothes, _ = activations.load_pixels("fashion", data_dir, "test")
    other = activations.activations(task.network, clothes, path)
    rejected, alarms = (certify("OCs, per class", task, rows) < 0 for rows in (other, task.test))
    print(
        f"\nThe MNIST network rejects {rejected.mean():.2%} of Fashion-MNIST, "
        f"and {alarms[~task.outside].mean():.2%} of its own classes' test images."
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--data", nargs="+", choices=images.READERS, default=["mnist", "fashion"])
    options.add_argument("--no-rivals", action="store_true", help="needs no pytorch-ood or PyOD")
    options.add_argument("--splits", nargs="+", type=int, default=range(len(SPLITS)))
    args = options.parse_args()
    torch.set_num_threads(args.threads)
    methods = list(OURS)
    if not args.no_rivals:
        from benchmarks.rivals.detectors import RIVALS

        methods += RIVALS
    records = Records(args.results / "table2.jsonl")
    run = partial(measure, args.data_dir, args.results)
    for data in args.data:
        for split in args.splits:
            for method in methods:
                records.run(run, data=data, split=split, method=method)
    runs = records.frame()
    show(
        "ROC AUC; split 0 is the paper's",
        runs.pivot_table("auc", "method", ["data", "split"], sort=False),
    )
    show("Accuracy on the five classes", runs.pivot_table("accuracy", "data", "split"))
    if {"mnist", "fashion"} <= set(args.data):
        reject_fashion(args.data_dir, args.results)


if __name__ == "__main__":
    main()
