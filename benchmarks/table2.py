"""The paper's Table 2: telling five unseen classes of images from the five trained on."""

import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from benchmarks.common import activations, images
from benchmarks.common.activations import PAPER_SPLIT, SPLITS, Task
from benchmarks.common.records import Records, parser, show
from sqr_oc import OrthonormalCertificateDetector

LAST, TWO = ("features",), ("stage3", "features")
PAPER_RECIPE = {"method": "trained", "loss": "cross_entropy", "n_certificates": 100}
PER_CLASS = {"normalize": True, "per_class": True}
# name: (layers, settings). The first, and the epochs, were chosen on splits 1 and 2.
OURS = {
    "OCs and entropy": (TWO, PER_CLASS | {"entropy": True}),
    "OCs, two layers": (TWO, PER_CLASS),
    "OCs, per class": (LAST, PER_CLASS),
    "OCs, whitened": (LAST, {"normalize": True}),
    "OCs, bottom 100": (LAST, {"method": "bottom"}),
    "OCs, paper's recipe": (LAST, PAPER_RECIPE),
    "OCs, unregularised": (LAST, PAPER_RECIPE | {"penalty": 0}),
}
EPOCHS = {"mnist": 5, "fashion": 5, "cifar10": 40, "svhn": 15}
prepare = cache(activations.prepare)


class Replay(nn.ModuleDict):
    """Stands in for the network: its input is the cached activations, side by side."""

    def __init__(self, like: dict[str, np.ndarray]) -> None:
        super().__init__({name: nn.Identity() for name in like})
        self.widths = [rows.shape[1] for rows in like.values()]

    def forward(self, x: Tensor) -> Tensor:
        parts = zip(self.values(), x.split(self.widths, dim=1), strict=True)
        return [layer(part) for layer, part in parts][-1]


def certify(method: str, task: Task, *parts: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The detector's decisions on each part's rows."""
    layers, settings = OURS[method]
    train, held, *asked = (np.hstack([*p.values()]) for p in (task.train, task.validation, *parts))
    detector = OrthonormalCertificateDetector(
        Replay(task.train), layer=layers, random_state=0, **settings
    )
    detector.fit(train, task.labels, X_val=held if detector.entropy else None)
    return [detector.decision_function(rows) for rows in asked]


def measure(
    data_dir: Path, results: Path, data: str, split: int, epochs: int, method: str
) -> dict[str, float]:
    task = prepare(data, SPLITS[split], epochs, data_dir, results)
    found = {"accuracy": task.accuracy}
    if method in OURS:
        scores = -certify(method, task, task.test)[0]
        found["false_alarms"] = np.mean(scores[~task.outside] > 0)
    else:
        from benchmarks.rivals.detectors import RIVALS

        torch.manual_seed(0)
        with warnings.catch_warnings(action="ignore"):
            scores = RIVALS[method](task)
    return found | {"auc": roc_auc_score(task.outside, scores)}


def reject_fashion(data_dir: Path, results: Path, epochs: int) -> None:
    task = prepare("mnist", PAPER_SPLIT, epochs, data_dir, results)
    path = Path(activations.cache_stem("mnist", PAPER_SPLIT, epochs, results) + "-fashion.npz")
    clothes, _ = activations.load_pixels("fashion", data_dir, "test")
    [decisions] = certify(
        next(iter(OURS)), task, activations.activations(task.network, clothes, path)
    )
    print(f"\nThe MNIST network's detector rejects {np.mean(decisions < 0):.2%} of Fashion-MNIST.")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--data", nargs="+", choices=images.READERS, default=["mnist", "fashion"])
    options.add_argument("--no-rivals", action="store_true", help="needs no pytorch-ood or PyOD")
    options.add_argument("--methods", nargs="+", help="these alone")
    options.add_argument("--splits", nargs="+", type=int, default=range(len(SPLITS)))
    options.add_argument("--epochs", type=int, help="in place of each data set's own")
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
            for method in args.methods or methods:
                epochs = args.epochs or EPOCHS[data]
                records.run(run, data=data, split=split, epochs=epochs, method=method)
    runs = records.frame()
    show(
        "ROC AUC; split 0 is the paper's",
        runs.pivot_table("auc", "method", ["data", "split"], sort=False),
    )
    show("False alarms at 5%", runs.pivot_table("false_alarms", "method", "data", sort=False))
    show("Accuracy on the five classes", runs.pivot_table("accuracy", "data", "split"))
    if {"mnist", "fashion"} <= set(args.data):
        reject_fashion(args.data_dir, args.results, args.epochs or EPOCHS["mnist"])


if __name__ == "__main__":
    main()
