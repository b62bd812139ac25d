"""A Dask table whose partitions stay on the workers. Only a sample of its rows comes to `fit`."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import as_table, raw_columns, take_rows
from sqr_oc._data.labels import label_of, sorted_labels
from sqr_oc._support.chunks import sample_rows

_SAMPLE = 100_000
_SECONDS_A_CHECK = 0.5


def is_partitioned(X: Any) -> bool:
    """Whether X is a Dask frame or array."""
    return hasattr(X, "npartitions")


@dataclass
class Partitions:
    """Each partition that has rows, the worker that keeps it, and its rows' numbers."""

    client: Any
    futures: list[Any]
    workers: list[str]
    rows: list[slice]

    @classmethod
    def of(cls, X: Any) -> "Partitions":
        """Compute the partitions, and deal them out to the workers."""
        from distributed import get_client

        try:
            client = get_client()
        except ValueError:
            raise TypeError(
                "X is a lazy Dask table, and there is no cluster to fit it on. Start a "
                "dask.distributed.Client first, or pass X.compute()."
            ) from None
        client.wait_for_workers(1)
        blocks = (
            X.rechunk({1: -1}).to_delayed().ravel() if hasattr(X, "rechunk") else X.to_delayed()
        )
        workers, futures = sorted(client.nthreads()), client.compute(list(blocks))
        lengths = client.gather(client.map(len, futures))
        ends, full = np.cumsum(lengths).tolist(), np.flatnonzero(lengths)
        if not len(full):
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        rows = [slice(ends[i] - lengths[i], ends[i]) for i in full]
        found = cls(
            client, [futures[i] for i in full], np.resize(workers, len(full)).tolist(), rows
        )
        return found.mapped(as_table)

    def __len__(self) -> int:
        return self.rows[-1].stop

    def mapped(self, function: Callable[..., Any], *arguments: list[Any]) -> "Partitions":
        """`function(partition, *its own arguments)`, kept on each partition's worker."""
        futures = [
            self.submit(worker, function, *own)
            for worker, *own in zip(self.workers, self.futures, *arguments, strict=True)
        ]
        self.wait(futures)
        return replace(self, futures=futures)

    def collect(self, function: Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        """The same, brought here."""
        return self.client.gather(self.mapped(function, *arguments).futures)

    def submit(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Start a task on one worker."""
        return self.client.submit(function, *arguments, workers=[worker], pure=False)

    def wait(self, futures: list[Any]) -> None:
        """Dask would wait without end for a worker that is gone, so this looks for one."""
        from distributed import wait

        while True:
            failed = [future for future in futures if future.status == "error"]
            if lost := set(self.workers) - set(self.client.nthreads()):
                self.client.cancel(futures)
                raise RuntimeError(
                    f"The Dask worker {min(lost)} died during the fit, and its rows are lost. The "
                    "estimator is as it was before. Check the workers' memory, and fit again."
                )
            if failed:
                error = failed[0].exception()
                self.client.cancel(futures)
                raise error
            if not (running := [future for future in futures if not future.done()]):
                return
            with suppress(TimeoutError):
                wait(running, _SECONDS_A_CHECK, return_when="FIRST_COMPLETED")

    def sample(self, among: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        """Some of the flagged rows, drawn evenly from all partitions, and their table."""
        rows = np.flatnonzero(among)
        rows = rows[sample_rows(len(rows), _SAMPLE, rng)]
        own = [rows[(part.start <= rows) & (rows < part.stop)] - part.start for part in self.rows]
        parts = self.collect(take_rows, own)
        if isinstance(parts[0], np.ndarray):
            return rows, np.concatenate(parts)
        import pandas as pd

        # Partitions can have different categories, which pandas would join as plain objects.
        labelled = dict.fromkeys(parts[0].select_dtypes("category"), "category")
        return rows, pd.concat(parts).astype(labelled)

    def with_all_labels(self, columns: Columns, fewest: int) -> Columns:
        """The sample's records, with each label that has the `fewest` rows in all partitions."""
        found = self.collect(_count_labels, [columns] * len(self.rows))
        records = list(columns)
        for j, parts in zip(columns.categorical, zip(*found, strict=True), strict=True):
            counts: Counter[str] = sum(parts, Counter())
            labels = sorted_labels(label for label, count in counts.items() if count >= fewest)
            records[j] = replace(records[j], categories=labels)
        return replace(columns, records=records)


def _count_labels(table: Any, columns: Columns) -> list[Counter[str]]:
    """Each under the sample's spelling, if the sample had it."""
    found = []
    for column, raw in zip(columns, raw_columns(table), strict=True):
        if column.categories is not None:
            found.append(counts := Counter[str]())
            for value, count in Counter(raw.cells).items():
                if not np.isnan(code := column.code_of(value)):
                    counts[column.categories[int(code)] if code >= 0 else label_of(value)] += count
    return found
