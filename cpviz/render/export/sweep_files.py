"""Writing a sweep's tables and figures to a folder."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from cpviz.analysis.sweep import Outcome
from cpviz.core.choices import Mode, Preset
from cpviz.core.storage import replacing, write_atomically
from cpviz.render import tables

_TABLES = {
    Preset.MODES: tables.paper_tables,
    Preset.PAPER: tables.paper_tables,
    Preset.WEATHER: tables.weather_tables,
    Preset.SLIDES: tables.slides_tables,
}


def write_sweep(preset: Preset, outcomes: Sequence[Outcome], folder: Path) -> None:
    rows = [row for outcome in outcomes for row in outcome.rows]
    texts = {
        "results.json": json.dumps(rows, indent=1),
        "results.csv": tables.to_csv(tables.results_table(rows)),
    }
    page = []
    for title, table in _TABLES[preset](rows).items():
        short = title.split(". ")[0].lower().replace("β", "beta")
        name = re.sub(r"[^a-z0-9.]+", "-", short).strip("-.")
        texts[f"{name}.csv"] = tables.to_csv(table)
        texts[f"{name}.md"] = tables.to_markdown(table) + "\n"
        texts[f"{name}.tex"] = tables.to_latex(table) + "\n"
        page.append(f"## {title}\n\n{texts[f'{name}.md']}")
    texts["tables.md"] = "\n".join([*page, tables.LEGEND]) + "\n"
    for name, text in texts.items():
        # The byte-order mark makes spreadsheets read α as α.
        write_atomically(
            folder / name, text.encode("utf-8-sig" if name.endswith(".csv") else "utf-8")
        )
    if preset in (Preset.MODES, Preset.PAPER):
        figure = _risk_coverage_figure(outcomes)
        for suffix in ("png", "pdf"):
            with replacing(folder / f"figure-1.{suffix}") as scratch:
                figure.savefig(scratch, dpi=160)


def _risk_coverage_figure(outcomes: Sequence[Outcome]) -> Figure:
    """A row for each weather and a column for each model; dashed is the paper's detection rule."""
    firsts = [outcome.rows[0] for outcome in outcomes]
    conditions = list(dict.fromkeys(row["test_data"] or row["weather"] for row in firsts))
    models = list(dict.fromkeys(row["model"] for row in firsts))
    figure = Figure((5 * len(models), 3.6 * len(conditions)), layout="constrained")
    grid = figure.subplots(len(conditions), len(models), squeeze=False)
    for row, outcome in zip(firsts, outcomes, strict=True):
        if row["method"] == "entropy":
            continue  # Pixels are ranked by entropy under either rule.
        condition, curve = row["test_data"] or row["weather"], outcome.curve
        axes = grid[conditions.index(condition), models.index(row["model"])]
        published = row["method"] == "best-match"
        axes.plot(
            curve["x"],
            curve["risk"],
            f"C{list(Mode).index(row['mode'])}{'--' if published else '-'}",
            label=f"{row['mode']}{', best-match' * published} (AURC {row['aurc']:.3f})",
        )
        axes.set_title(f"{row['model']}, {condition}", parse_math=False)
        axes.set(xlabel=curve["x_name"], ylabel="risk", xlim=(0, 1))
        axes.legend(fontsize="x-small")
    return figure
