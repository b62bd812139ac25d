"""Findings as one HTML page. `tag` escapes all text, so no cell can become markup."""

from html import escape
from typing import Any

from scipy.stats import binomtest

from sqr_oc._data.labels import is_missing, label_of
from sqr_oc._inspection.findings import Coverage, Findings, Target
from sqr_oc._inspection.grouping import number

_SIGNIFICANCE, _DRIFT_COLUMNS, _LONGEST = 0.01, 8, 80
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2530; background: white;
  max-width: 60em; margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: .1em } h2 { margin: 1.6em 0 .2em } h3 { margin: .8em 0 .1em; font-size: 1em }
p { margin: .3em 0; color: #4a5563 } h3, td { overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .2em .6em; text-align: right; border-bottom: 1px solid #e3e7ec }
td:first-child, th:first-child { text-align: left; padding-left: 0 }
.cards, .grid { display: flex; flex-wrap: wrap; gap: .6em 2.5em } .cards { margin: 1em 0 }
.cards b { display: block; font-size: 1.5em } .grid table { font-size: .88em }
.off { color: #b4410e; font-weight: 600 } svg { display: block; overflow: visible }
"""


class Html(str):
    """Text that is markup already."""


def tag(name: str, *content: Any, **attributes: Any) -> Html:
    """An element. A trailing underscore is dropped from an attribute's name."""
    opening = "".join(f' {k.rstrip("_")}="{escape(str(v))}"' for k, v in attributes.items())
    inner = "".join(part if isinstance(part, Html) else escape(str(part)) for part in content)
    return Html(f"<{name}{opening}>{inner}</{name}>")


def render(found: Findings) -> str:
    """The whole page."""
    head = tag(
        "head",
        Html('<meta charset="utf-8">'),
        tag("title", "Model report"),
        tag("style", Html(_STYLE)),
    )
    intro = (
        f"{found.model} on {found.n_rows:,} rows, with {100 * found.level:g}% "
        f"{found.targets[0].answer}s. "
        f"{found.flagged:.1%} of the rows are unfamiliar, where {found.false_alarm_rate:.1%} is "
        "normal. The figures hold only if the model did not train on these rows."
    )
    parts = [part for target in found.targets for part in _target(target)]
    notes = [tag("h2", "Notes"), *(tag("p", note) for note in found.notes)] if found.notes else []
    body = tag("body", tag("h1", "Model report"), tag("p", intro), *parts, *_drift(found), *notes)
    return "<!DOCTYPE html>" + tag("html", head, body, lang="en")


def _target(target: Target) -> list[Html]:
    def heading(text: str) -> Html:
        return tag("h2", f"{text}: {target.name}" if target.name else text)

    def panels(by: dict[str, list[Coverage]]) -> Html:
        found = (tag("div", tag("h3", name), _coverage("", parts)) for name, parts in by.items())
        return tag("div", *found, class_="grid")

    cards = (
        tag("div", tag("b", f"{value:.1%}" if name == "Coverage" else number(value)), name)
        for name, value in target.scores.items()
    )
    key = (
        f"A dot is the share of rows inside their {target.answer}, its bar a 95% margin, and the "
        "upright line the goal. Orange is further off than chance explains for independent rows."
    )
    parts = [heading("Scores"), tag("div", *cards, class_="cards"), heading("Coverage by level")]
    parts += [tag("p", key), _coverage(target.answer.title(), target.by_level)]
    size = "Size of the set" if target.answer == "set" else "Predicted median"
    parts += [heading("Coverage by predicted size"), _coverage(size, target.by_size)]
    if target.by_column:
        note = "The columns in which coverage is least even. Among many, some look off by chance."
        parts += [heading("Coverage by column"), tag("p", note), panels(target.by_column)]
    if target.by_time:
        parts += [heading("Coverage over time"), panels(target.by_time)]
    keys = [key for key in target.worst[0] if key[0].isupper()]
    rows = [
        [
            _text(row["row"]),
            *((_text if isinstance(row[key], str) else number)(row[key]) for key in keys),
            _why(row),
        ]
        for row in target.worst
    ]
    names = ["Row", *keys, "Familiar"]
    note = "The rows whose observed value lay furthest out in its own distribution."
    return [*parts, heading("Worst rows"), tag("p", note), _table(names, rows)]


def _why(row: dict[str, Any]) -> Any:
    if row["familiar"]:
        return "yes"
    cause = f": {_text(row['cell'][0])} = {_text(row['cell'][1])}" if row["cell"] else ""
    return tag("span", f"no{cause}", class_="off")


def _drift(found: Findings) -> list[Html]:
    drift = found.drift
    verdict = "differ from" if drift.p_value < _SIGNIFICANCE else "show no sure difference from"
    pairs = [*zip(drift.columns, drift.column_p_values, strict=True)][:_DRIFT_COLUMNS]
    rows = [
        [
            tag("span", _text(name), class_="off" * bool(p * len(drift.columns) < _SIGNIFICANCE)),
            _chance(p),
        ]
        for name, p in pairs
    ]
    text = f"Together, these rows {verdict} the training rows (p-value {_chance(drift.p_value)})."
    return [tag("h2", "Drift"), tag("p", text), _table(["Most changed columns", "p-value"], rows)]


def _coverage(name: str, parts: list[Coverage]) -> Html:
    ends = [binomtest(part.hits, part.n_rows).proportion_ci() for part in parts]
    least = min([0.9, *(low for low, _ in ends), *(part.nominal - 0.05 for part in parts)])
    rows = []
    for part, margin in zip(parts, ends, strict=True):
        share, off = part.hits / part.n_rows, part.chance < _SIGNIFICANCE
        low, high, x, goal = (
            round(150 * (v - least) / (1 - least), 1) for v in (*margin, share, part.nominal)
        )
        colour = "#d9581c" if off else "#1f77b4"
        marks = (
            tag("line", x1=goal, x2=goal, y1=-3, y2=19, stroke="#777"),
            tag("line", x1=low, x2=high, y1=8, y2=8, stroke=colour),
            tag("circle", cx=x, cy=8, r=3.5, fill=colour),
        )
        covered = tag("span", f"{share:.1%}", class_="off" * off)
        rows.append(
            [
                _text(part.name),
                f"{part.n_rows:,}",
                covered,
                *(f"{side:.1%}" for side in part.misses or ()),
                tag("svg", *marks, width=150, height=16),
            ]
        )
    sides = ["Below", "Above"] * any(part.misses for part in parts)
    return _table([name, "Rows", "Covered", *sides, ""], rows)


def _table(names: list[str], rows: list[list[Any]]) -> Html:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("tr", *(tag("th", name) for name in names)), *body)


def _text(cell: Any) -> str:
    text = "missing" if is_missing(cell) else label_of(cell)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def _chance(p: float) -> str:
    return "below 0.0001" if p < 1e-4 else f"{p:.2g}"
