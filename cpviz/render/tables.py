"""The papers' tables, from rows of results, and their export."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from tabulate import tabulate

from cpviz.core.choices import Task
from cpviz.evaluation.verdicts import MARKS

Rows = Sequence[Mapping[str, Any]]
_CONDITION = "tested on"
_UNMET = "not certified"
LEGEND = "† The target is unreachable. ‡ There are too few frames to certify it."


def to_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: object) -> object:
        runs = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if runs else cell

    return table.map(as_text).rename(columns=as_text).to_csv(index=False, lineterminator="\n")


def to_markdown(table: pd.DataFrame) -> str:
    def as_text(cell: object) -> str:
        return re.sub(r"[\\`*|<>\[\]]", r"\\\g<0>", _cell_text(cell))

    cells = table.map(as_text).to_numpy()
    return tabulate(cells, list(map(as_text, table.columns)), "github", disable_numparse=True)


def to_latex(table: pd.DataFrame) -> str:
    cells = table.map(_cell_text).to_numpy()
    latex = tabulate(cells, list(table.columns), "latex_booktabs", disable_numparse=True)
    return (
        latex.replace("α", r"$\alpha$")
        .replace("β", r"$\beta$")
        .replace("†", r"\dag{}")
        .replace("‡", r"\ddag{}")
    )


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if pd.isna(cell) else f"{cell:.3f}" if cell < 10 else f"{cell:.1f}"
    return " ".join(str(cell).split())


def results_table(rows: Rows) -> pd.DataFrame:
    """Every row whole, with an interval's ends as columns."""
    flat = []
    for row in rows:
        cells = {
            name: ", ".join(value) if isinstance(value, list) else value
            for name, value in row.items()
            if not isinstance(value, dict)
        }
        for prefix, key in (
            ("coverage of", "coverage_by_class"),
            ("coverage in", "coverage_by_condition"),
            ("threshold of", "thresholds"),
        ):
            cells |= {f"{prefix} {name}": value for name, value in row[key].items()}
        for name, interval in row["intervals"].items():
            cells |= dict(zip((f"{name}_low", f"{name}_high"), interval or (), strict=False))
        flat.append(cells)
    return pd.DataFrame(flat)


def paper_tables(rows: Rows) -> dict[str, pd.DataFrame]:
    """Liu and Mohanty's Tables 1 to 5, each rule in its own rows. Empty ones are left out."""
    if not rows:
        return {}
    results = _prepared(rows)
    boxes = results[results.task == Task.DETECTION]
    pixels = results[results.task != Task.DETECTION]
    clear, adverse = (
        pixels[(pixels[_CONDITION] == "clear") == is_clear] for is_clear in (True, False)
    )
    who = ["model", "rule", "mode"]
    pixel_figures = ["threshold", "kept_labelled", "coverage"]
    groups = ["kept_static", "kept_dynamic", "coverage_static", "coverage_dynamic"]
    tables = {
        "Table 1. Segmentation in clear weather": _by_target(clear, who, pixel_figures),
        "Table 2. Segmentation, calibrated and tested in adverse weather": _by_target(
            adverse, [_CONDITION, *who], pixel_figures
        ),
        "Table 3. Static and dynamic pixels in clear weather": _by_row(
            clear, who, [*groups, "set_size", "aurc"]
        ),
        "Table 4. Detection coverage": _by_target(
            boxes, [_CONDITION, *who], ["coverage", "boxes_per_frame"]
        ),
        "Table 5. Detection in detail": _by_row(
            boxes, [_CONDITION, *who], ["coverage", "ceiling", "precision", "set_size", "aurc"]
        ),
    }
    return {title: table for title, table in tables.items() if len(table)}


def weather_tables(rows: Rows) -> dict[str, pd.DataFrame]:
    """A table for each model and α: "coverage / cost" by weather and shift method."""
    groups = _prepared(rows).groupby(["model", "mode", "α"], sort=False)
    return {
        f"{model}, {mode}, α = {alpha}": _spread(group, [_CONDITION], "variant", "cell")
        for (model, mode, alpha), group in groups
    }


def slides_tables(rows: Rows) -> dict[str, pd.DataFrame]:
    """Alijani and Najjaran's table of "coverage / set size", and their ablation of β."""
    tables = {}
    for alpha, group in _prepared(rows).groupby("α", sort=False):
        vae = group.vae.fillna("")
        group = group.assign(method=(group.rule + ", " + group["shift"] + " " + vae).str.strip())
        parts = {
            "Coverage and set size": group[~vae.str.contains("β") | vae.str.endswith("β=1.2")],
            "Ablation of β": group[(group["shift"] == "wqlcp") & vae.str.startswith("vit")],
        }
        for title, part in parts.items():
            tables[f"{title}, α = {alpha}"] = _spread(part, ["model", "method"], _CONDITION, "cell")
    return tables


def _mark(row: Mapping[str, Any]) -> str:
    return f" {MARKS[row['standing']]}" if row["standing"] in MARKS else ""


def _prepared(rows: Rows) -> pd.DataFrame:
    def extra(row: Mapping[str, Any]) -> dict[str, str]:
        cost = row.get("boxes_per_frame", row.get("set_size", float("nan")))
        coverage = row.get("coverage", float("nan"))
        mark = _mark(row)
        variant = row["shift"]
        if row["calibration_weather"] == row["weather"] != "clear":
            variant = "recalibrated"
        elif row["weather"].split(":")[0] not in ("clear", *row["bank"]) and row["bank"]:
            variant += ", kind left out"
        return {
            _CONDITION: row["test_data"] or row["weather"],
            "rule": row["method"] + ", no tiles" * (row["tiled"] is False),
            "α": f"{row['alpha']:g}",
            "target": f"{100 * (1 - row['alpha']):g}%",
            "variant": variant,
            "mark": mark.strip(),
            "cell": f"{coverage:.3f} / {cost:.{2 if cost < 10 else 1}f}{mark}",
        }

    return pd.DataFrame([{**row, **extra(row)} for row in rows])


def _spread(results: pd.DataFrame, index: list[str], column: str, value: str) -> pd.DataFrame:
    table = results.pivot_table(value, index, column, aggfunc="first", sort=False)
    return table.rename_axis(columns=None).reset_index()


def _by_target(results: pd.DataFrame, index: list[str], figures: list[str]) -> pd.DataFrame:
    present = [name for name in figures if name in results]
    long = results.melt([*index, "target"], present)
    if not len(long):
        return long
    long["column"] = long.variable.astype(str).str.replace("_", " ") + " at " + long.target
    marked = results.assign(
        note=(results.target + " " + results.mark).where(results.mark != "", "")
    )
    notes = marked.groupby(index, sort=False).note.agg(lambda each: ", ".join(filter(None, each)))
    table = _spread(long, index, "column", "value").merge(notes.rename(_UNMET).reset_index())
    return _by_rule(table, index)


def _by_row(results: pd.DataFrame, index: list[str], figures: list[str]) -> pd.DataFrame:
    table = results[[*index, "α", *(name for name in figures if name in results), "mark"]]
    table = table.rename(columns={"mark": _UNMET})
    table = table.dropna(axis="columns", how="all") if len(table) else table
    return _by_rule(table, index).rename(columns=lambda name: name.replace("_", " "))


def _by_rule(table: pd.DataFrame, index: list[str]) -> pd.DataFrame:
    """Keep each rule's modes together, in their given order."""
    if len(table) and not table[_UNMET].any():
        table = table.drop(columns=_UNMET)
    return table.sort_values(index[:-1], kind="stable").reset_index(drop=True)
