"""Charts of the weather grid."""

import math
from collections.abc import Sequence

import pandas as pd
import plotly.graph_objects as go

from cpviz.analysis.weather_grid import CELLS, WeatherGrid
from cpviz.core.choices import Shift
from cpviz.evaluation.results import Attainment, Result
from cpviz.evaluation.verdicts import MARKS
from cpviz.render.charts.style import (
    SYMBOLS,
    Spec,
    axis,
    cell_axis,
    chart,
    click_targets,
    outline,
    share_axis,
)
from cpviz.render.palette import LIGHT, Theme, translucent
from cpviz.weather import BANK, KINDS, Weather

SHIFT_NAMES = {
    Shift.NONE: "Clear-weather calibration",
    Shift.ADAPTIVE: "Adaptive (ours)",
    Shift.RLSCP: "RLSCP",
    Shift.WQLCP: "WQLCP",
    Shift.WEIGHTED: "Weighted",
}

_DARKEST_SHORTFALL = 0.1
_DOUBTFUL = 0.7
"""The shade of a cell that is on target, but perhaps by luck or by sheer caution."""
_COVERAGE_LINE, _DOUBT_LINE, _COST_LINE, _COST_BAR = -0.3, -0.05, 0.2, 0.4
"""From the middle of a cell, in rows."""


def weather_grid_chart(
    grid: WeatherGrid,
    alpha: float,
    chosen: tuple[Weather | None, Shift],
    kinds: Sequence[str] = BANK,
    theme: Theme = LIGHT,
) -> go.Figure:
    """A row for each shift method. A clicked point's customdata is its weather and its method."""
    columns = [each for each in CELLS if each is None or each.kind in kinds]
    shifts, cautious = list(grid.variants), grid.is_cautious(alpha)
    by_shift = [grid.results(shift, alpha) for shift in grid.variants]
    rows = [[results.get(weather) for weather in columns] for results in by_shift]
    heat = {
        "type": "heatmap",
        "z": [[_shade(result, cautious) for result in row] for row in rows],
        "zmin": -1,
        "zmax": 1,
        "colorscale": [
            (0, translucent(theme.bad, 0.7)),
            (0.5, translucent(theme.series[1], 0.16)),
            (0.75, translucent(theme.muted, 0.08)),
            ((1 + _DOUBTFUL) / 2, translucent(theme.good, 0.09)),
            (1, translucent(theme.good, 0.3)),
        ],
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "hoverinfo": "skip",
    }
    cells = [(x, y, each) for y, row in enumerate(rows) for x, each in enumerate(row) if each]
    targets = click_targets(
        [(x, y) for x, y, _ in cells],
        [_marked_coverage(result) for *_, result in cells],
        [_cell_hover(result) for *_, result in cells],
        [[str(columns[x] or "clear"), str(shifts[y])] for x, y, _ in cells],
        theme,
    )
    # Plain traces, since markup in a hundred texts would double the time to draw them.
    targets["y"] = [y + _COVERAGE_LINE for _, y, _ in cells]
    targets["textfont"]["weight"] = "bold"
    lines = [
        {
            "x": targets["x"],
            "y": [y + line for _, y, _ in cells],
            "mode": "text",
            "text": [spell(result) for *_, result in cells],
            "textfont": {"size": size},
            "hoverinfo": "skip",
        }
        for line, spell, size in ((_COST_LINE, _cost, 12), (_DOUBT_LINE, _doubt, 10))
    ]
    dearest = max((each.cost for results in by_shift for each in results.values()), default=1)
    places = {kind: [x for x, at in enumerate(columns) if at and at.kind == kind] for kind in kinds}
    places = {kind: own for kind, own in places.items() if own}
    heading = {"y": 1, "yref": "paper", "yanchor": "bottom", "yshift": 24, "showarrow": False}
    divider = {"type": "line", "y0": 0, "y1": 1, "yref": "paper"}
    divider["line"] = {"color": theme.muted, "width": 1}
    return chart(
        theme,
        [heat, targets, *lines, _cost_bars(cells, dearest, theme)],
        height=56 + 58 * len(rows),
        xaxis=cell_axis([f"{each.severity:g}" if each else "Clear" for each in columns])
        | {"side": "top", "tickangle": 0, "range": [-0.6, len(columns) - 0.4]},
        yaxis=cell_axis([SHIFT_NAMES[shift] for shift in grid.variants])
        | {"range": [len(rows) - 0.45, -0.55]},
        annotations=[
            {"x": (own[0] + own[-1]) / 2, "text": f"<b>{kind.capitalize()}</b>", **heading}
            for kind, own in places.items()
        ],
        shapes=[
            *({"x0": own[0] - 0.5, "x1": own[0] - 0.5, **divider} for own in places.values()),
            outline(theme, columns.index(chosen[0]), *[shifts.index(chosen[1])] * 2),
        ],
        margin={"l": 140, "r": 4, "t": 46, "b": 4},
        hoverdistance=30,
        showlegend=False,
    )


def summary_table(grid: WeatherGrid, alpha: float) -> pd.DataFrame:
    rows = []
    for shift in grid.variants:
        if None in (results := grid.results(shift, alpha)):
            coverages = [result["coverage"] for result in results.values()]
            on_target = sum(each.attainment is Attainment.MET for each in results.values())
            rows.append(
                {
                    "Method": SHIFT_NAMES[shift],
                    "Cells on target": f"{on_target} of {len(results)}",
                    "Lowest coverage": min(coverages),
                    "Cost in clear weather": results[None].cost,
                    "Highest cost": max(each.cost for each in results.values()),
                }
            )
    return pd.DataFrame(rows)


def signals_table(grid: WeatherGrid, alpha: float) -> pd.DataFrame:
    """For each weather, the coverage that it takes without correction, and each signal."""
    results = grid.results(Shift.NONE, alpha)
    return pd.DataFrame(
        {
            "weather": weather.kind if weather else "clear",
            "severity": weather.severity if weather else 0,
            "coverage lost": results[None]["coverage"] - results[weather]["coverage"],
            **grid.cells[weather].signals,
        }
        for weather in CELLS
        if weather in results
    )


def shift_signals_chart(signals: pd.DataFrame, theme: Theme = LIGHT) -> go.Figure:
    """From `signals_table`. A useful signal rises as coverage is lost."""
    names = signals.columns[3:]
    colours = dict(zip(("clear", *KINDS), (theme.muted, *theme.series), strict=False))
    symbols = dict(zip(("clear", *KINDS), ("star", *SYMBOLS, "cross"), strict=False))
    traces, layout, titles = [], {}, []
    # Apart, since a signal can serve one family of shifts and mislead on the other.
    families = {
        "weather": signals.weather.isin(("clear", *BANK)),
        "others": ~signals.weather.isin(BANK),
    }
    agreement = {
        family: signals.loc[own, signals.columns[2:]].corr("spearman")["coverage lost"]
        for family, own in families.items()
    }
    for panel, name in enumerate(names, 1):
        for kind, rows in signals.groupby("weather", sort=False):
            traces.append(
                {
                    "x": rows[name],
                    "y": rows["coverage lost"],
                    "xaxis": f"x{panel}",
                    "mode": "markers",
                    "name": str(kind).capitalize(),
                    "legendgroup": kind,
                    "showlegend": panel == 1,
                    "marker": {
                        "color": colours[str(kind)],
                        "symbol": symbols[str(kind)],
                        "size": 6 + 1.6 * rows["severity"].replace(0, 4),
                    },
                    "customdata": rows["severity"],
                    "hovertemplate": "Severity %{customdata}: signal %{x:.3g}, lost %{y}",
                }
            )
        left, right = (panel - 1) / len(names), (panel - 0.12) / len(names)
        layout[f"xaxis{panel}"] = axis(name, domain=[left, right], anchor="y", nticks=4)
        if known := {family: own[name] for family, own in agreement.items() if pd.notna(own[name])}:
            place = {"x": (left + right) / 2, "y": 1, "xref": "paper", "yref": "paper"}
            text = ", ".join(f"{family} <b>{value:+.2f}</b>" for family, value in known.items())
            anchors = {"xanchor": "center", "yanchor": "bottom"}
            titles.append({**place, **anchors, "text": text, "showarrow": False})
    return chart(
        theme,
        traces,
        height=340,
        yaxis=share_axis("Coverage lost, uncorrected"),
        annotations=titles,
        legend={"orientation": "h", "x": 0, "y": 1.1, "yanchor": "bottom"},
        **layout,
    )


def _cost_bars(cells: Sequence[tuple[int, int, Result]], dearest: float, theme: Theme) -> Spec:
    """One broken line. Costs run from one class to all, so lengths are logarithmic."""
    across: list[float | None] = []
    down: list[float | None] = []
    for x, y, result in cells:
        length = 0.04 + 0.8 * math.log(max(result.cost, 1)) / math.log(max(dearest, 2))
        across += [x - 0.42, x - 0.42 + length, None]
        down += [y + _COST_BAR, y + _COST_BAR, None]
    line = {"color": theme.series[0], "width": 5}
    return {"x": across, "y": down, "mode": "lines", "line": line, "hoverinfo": "skip"}


def _cost(result: Result) -> str:
    return f"{result.cost:.0f}" if result.cost >= 99.5 else f"{result.cost:#.3g}"


def _doubt(result: Result) -> str:
    figure = result.figures["coverage"]
    return f"±{100 * (figure.value - figure.interval[0]):.1f}" if figure.interval else "±?"


def _shade(result: Result | None, cautious: bool = False) -> float:
    """1 on target, and from 0 down to -1 as a promise is broken. 0.5 is no success to show."""
    if result is None or result.attainment in (None, Attainment.TRIVIAL):
        return 0.5
    if result.attainment is Attainment.MET:
        interval = result.figures["coverage"].interval
        return 1 if interval and interval[0] >= 1 - result.alpha and not cautious else _DOUBTFUL
    return -min(1, (1 - result.alpha - result["coverage"]) / _DARKEST_SHORTFALL) * result.broken


def _marked_coverage(result: Result) -> str:
    coverage = f"{100 * result['coverage']:.1f}".replace("100.0", "100")
    return coverage + MARKS.get(result.promise.standing, "▾" if _shade(result) <= 0 else "")


def _cell_hover(result: Result) -> str:
    experiment, figure = result.experiment, result.figures["coverage"]
    weather = experiment.weather.describe() if experiment.weather else "clear"
    lines = [
        f"<b>{SHIFT_NAMES[experiment.chosen_shift]}</b>, {weather}",
        f"Coverage {figure.value:.1%}"
        + (" ({:.1%} to {:.1%})".format(*figure.interval) if figure.interval else ""),
        f"Cost {result.cost:.3g}, on {result.n_test} test frames a split",
        result.promise.standing,
    ]
    if "coverage_people" in result.figures:
        lines.insert(2, f"On people {result['coverage_people']:.1%}")
    return "<br>".join(lines)
