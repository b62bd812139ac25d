"""Command-line options and a results file that lets a stopped benchmark resume."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options that every benchmark takes."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--data-dir", type=Path, default=Path("data"), help="see docs/benchmarks.md"
    )
    options.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parents[1] / "results",
        help="finished runs are kept here and not repeated; delete a file to measure again",
    )
    options.add_argument("--threads", type=int, default=2, help="threads for every method")
    return options


class Records:
    """One JSON line for each finished run."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self._saved = [json.loads(line) for line in lines]
        self._asked: list[dict[str, Any]] = []

    def run(self, measure: Callable[..., dict[str, Any]], **key: Any) -> None:
        """Record `measure(**key)`, unless the file already has it."""
        row = next((row for row in self._saved if key.items() <= row.items()), None)
        if row is None:
            row = key | measure(**key)
            line = json.dumps(row, default=float)
            with self._path.open("a") as file:
                print(line, file=file)
            print(line, flush=True)
        self._asked.append(row)

    def frame(self) -> pd.DataFrame:
        """The runs that this process asked for."""
        return pd.DataFrame(self._asked)


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}")
