"""Certificates on a pretrained backbone, beside nearest neighbours and Mahalanobis.

Half of the classes are in domain. Unlike the paper's networks, the backbone has seen other data.
"""

from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks.common import datasets, images
from benchmarks.common.activations import SPLITS
from benchmarks.common.records import Records, parser, show
from sqr_oc import OrthonormalCertificateDetector

N_TRAIN, N_TEST, SIDE = 8000, 2000, 56
Embedded = tuple[np.ndarray, np.ndarray]


@torch.no_grad()
def clothes(data_dir: Path) -> Embedded:
    """Fashion-MNIST through DINOv2-small."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    parts = [images.load("fashion", data_dir, part) for part in ("train", "test")]
    pixels, labels = (np.r_[a[:N_TRAIN], b[:N_TEST]] for a, b in zip(*parts, strict=True))
    found = []
    for batch in torch.from_numpy(pixels).split(100):
        batch = torch.nn.functional.interpolate(batch / 255, SIDE, mode="bilinear")
        found.append(model((batch.expand(-1, 3, -1, -1) - 0.45) / 0.226).pooler_output)
    return torch.cat(found).numpy(), labels


@torch.no_grad()
def titles(_: Path) -> Embedded:
    """The titles of works in the Tate collection through MiniLM. A class is an artist."""
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenizer = AutoModel.from_pretrained(name).eval(), AutoTokenizer.from_pretrained(name)
    works = datasets.r_table("modeldata", "tate_text").drop_duplicates("title").dropna()
    artists = works["artist"].value_counts().index[:10]
    works = works[works["artist"].isin(artists)].sample(frac=1, random_state=0)
    tokens = tokenizer(
        works["title"].tolist(), padding=True, max_length=24, truncation=True, return_tensors="pt"
    )
    mask = tokens["attention_mask"][..., None]
    found = (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)
    return found.numpy(), artists.get_indexer(works["artist"])


@cache
def embedded(data: str, data_dir: Path, results: Path) -> Embedded:
    if not (path := results / f"{data}.npz").exists():
        np.savez(path, *{"clothes": clothes, "titles": titles}[data](data_dir))
    with np.load(path) as saved:
        return saved["arr_0"], saved["arr_1"]


def scores(method: str, X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Higher is less familiar. Every method gets rows of unit length."""
    X, rows = normalize(X), normalize(rows)
    if method == "nearest neighbour":
        return NearestNeighbors(n_neighbors=1).fit(X).kneighbors(rows)[0][:, 0]
    if method == "Mahalanobis":
        means = {label: X[y == label].mean(axis=0) for label in np.unique(y)}
        shared = EmpiricalCovariance(assume_centered=True).fit(X - [means[label] for label in y])
        return np.min([shared.mahalanobis(rows - mean) for mean in means.values()], axis=0)
    detector = OrthonormalCertificateDetector(
        "passthrough", store_rows=True, per_class=method.endswith("class")
    )
    return -detector.fit(X, y).score_samples(rows)


def measure(data_dir: Path, results: Path, data: str, split: int, method: str) -> dict[str, float]:
    X, y = embedded(data, data_dir, results)
    inside, test = np.isin(y, SPLITS[split]), np.arange(len(y)) >= 0.8 * len(y)
    found = scores(method, X[inside & ~test], y[inside & ~test], X[test])
    return {"auc": roc_auc_score(~inside[test], found)}


def main() -> None:
    args = parser(__doc__).parse_args()
    torch.set_num_threads(args.threads)
    records, run = (
        Records(args.results / "backbones.jsonl"),
        partial(measure, args.data_dir, args.results),
    )
    for data in ["clothes", "titles"]:
        for split in range(len(SPLITS)):
            for method in ["OCs", "OCs, per class", "nearest neighbour", "Mahalanobis"]:
                records.run(run, data=data, split=split, method=method)
    show("ROC AUC", records.frame().pivot_table("auc", "method", ["data", "split"], sort=False))


if __name__ == "__main__":
    main()
