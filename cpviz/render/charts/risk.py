"""Charts of what an experiment measured."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from cpviz.conformal.curves import RiskCurve, x_name_of
from cpviz.conformal.metrics import METRICS, Estimate, percent
from cpviz.conformal.rules.rule import GROUPS
from cpviz.core.choices import Task
from cpviz.evaluation.results import Result
from cpviz.render.charts.style import (
    DASHES,
    SYMBOLS,
    Spec,
    axis,
    chart,
    guide,
    literal,
    name_axis,
    share_axis,
)
from cpviz.render.palette import LIGHT, Theme

_GROUPS = {"coverage": "All"} | {
    name: METRICS[name].label for name in map("coverage_{}".format, GROUPS)
}
_MOST_CLASSES = 30


def risk_coverage_chart(
    curves: Mapping[str, RiskCurve], result: Result, theme: Theme = LIGHT
) -> go.Figure:
    """A line for each named curve, and a marker where `result` operates."""
    traces = [
        {
            "x": curve.x.numpy(),
            "y": curve.risk.numpy(),
            "name": f"{literal(name)} (AURC {curve.aurc:.3f})",
            "mode": "lines",
            "line": {"color": theme.series[index], "width": 2.5, "dash": DASHES[index]},
            "hovertemplate": "%{x}, of which %{y} wrong<extra></extra>",
        }
        for index, (name, curve) in enumerate(curves.items())
    ]
    task = result.experiment.task
    if (x_name := x_name_of(task)) in result.figures:
        traces.append(
            {
                "x": [result[x_name]],
                "y": [result["risk"] if "risk" in result.figures else 0],
                "name": f"α = {result.alpha:g}",
                "mode": "markers",
                "marker": {
                    "size": 14,
                    "color": theme.text,
                    "line": {"color": theme.background, "width": 2},
                },
                "hovertemplate": "At this α: %{x}, of which %{y} wrong<extra></extra>",
            }
        )
    x_title, y_title = {
        Task.SEGMENTATION: ("Labelled pixels kept, surest first", "Risk: wrong among those kept"),
        Task.CLASSIFICATION: ("Images kept, surest first", "Risk: wrong among those kept"),
        Task.DETECTION: ("Objects covered, surest boxes first", "Risk: false among boxes kept"),
    }[task]
    return chart(
        theme,
        traces,
        xaxis=share_axis(x_title, range=[0, 1.02]),
        yaxis=share_axis(y_title, rangemode="tozero"),
        showlegend=True,
    )


def promised_against_measured_chart(results: Sequence[Result], theme: Theme = LIGHT) -> go.Figure:
    """Results of one experiment at several α. A point that was not promised is hollow."""
    names = {name: label for name, label in _GROUPS.items() if name in results[0].figures}
    if results[0].experiment.rule.target == "kept_labelled":
        names = {"kept_labelled": "Kept", "coverage": "Kept and right"}
    elif "coverage_people" in names:
        names.pop("coverage_dynamic", None)
    targets = [1 - result.alpha for result in results]

    def hollow(name: str) -> list[str]:
        group, promises = name.removeprefix("coverage_"), (each.promise for each in results)
        return ["" if each.holds and group not in each.uncovered else "-open" for each in promises]

    diagonal = {
        "x": [min(targets), 1],
        "y": [min(targets), 1],
        "name": "As asked",
        "mode": "lines",
        "line": {"color": theme.muted, "width": 1.5, "dash": "dash"},
        "hoverinfo": "skip",
    }
    measured = [
        {
            "x": targets,
            "y": [result[name] for result in results],
            "name": label,
            "mode": "lines+markers",
            "line": {"color": theme.series[index], "width": 2},
            "marker": {"size": 9, "symbol": [SYMBOLS[index] + each for each in hollow(name)]},
            "text": [str(result.promise.standing) for result in results],
            "hovertemplate": "Asked for %{x}, measured %{y}<br>%{text}",
        }
        for index, (name, label) in enumerate(names.items())
    ]
    return chart(
        theme,
        [*measured, diagonal],
        xaxis=share_axis("Coverage asked for, 1 − α"),
        yaxis=share_axis("Measured on test frames"),
    )


def group_coverage_chart(result: Result, theme: Theme = LIGHT) -> go.Figure:
    """Coverage overall and in each group of classes, with 95% intervals."""
    traces = [
        {
            "x": [figure.value],
            "y": [label],
            "mode": "markers+text",
            "text": [f"{figure.value:.1%}"],
            "textposition": "top center",
            "marker": {"size": 12, "color": theme.series[index], "symbol": SYMBOLS[index]},
            "error_x": _error_bar(figure, theme.series[index]),
            "showlegend": False,
            "hoverinfo": "skip",
        }
        for index, (name, label) in enumerate(_GROUPS.items())
        if (figure := result.figures.get(name))
    ]
    return chart(
        theme,
        traces,
        xaxis=share_axis("Coverage, with its 95% interval"),
        height=110 + 40 * len(traces),
        yaxis=name_axis(range=[len(traces) - 0.5, -0.7]),
        shapes=[_target(theme, result.alpha)],
        showlegend=True,
    )


def class_coverage_chart(result: Result, theme: Theme = LIGHT) -> go.Figure:
    """The worst-covered classes. Those that lack a threshold of their own are hatched."""
    coverage, alpha, fallback = result.by_class, result.alpha, result.promise.fallback
    worst = sorted(coverage, key=lambda name: coverage[name])[:_MOST_CLASSES]
    labels = {name: f"{literal(name)} ({coverage[name][1]})" for name in worst}
    trivial = result.promise.rules_nothing_out
    reached = ("Nothing is ruled out", theme.muted) if trivial else ("On target", theme.series[0])
    kinds = (
        (*reached, "", lambda name: coverage[name][0] >= 1 - alpha),
        ("Below target", theme.series[1], "", lambda name: coverage[name][0] < 1 - alpha),
    )
    groups = [
        (label, colour, pattern, [name for name in worst if fits(name) and name not in fallback])
        for label, colour, pattern, fits in kinds
    ]
    groups.append(
        ("No threshold of its own in some split", theme.muted, "/", [*filter(labels.get, fallback)])
    )
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "x": [coverage[name][0] for name in names],
            "y": [labels[name] for name in names],
            "name": label,
            "marker": {"color": colour, "pattern": {"shape": pattern}},
            "texttemplate": "%{x:.0%}",
            "textposition": "outside",
            "cliponaxis": False,
            "hovertemplate": "%{y}: %{x}<extra></extra>",
        }
        for label, colour, pattern, names in groups
        if names
    ]
    return chart(
        theme,
        traces,
        height=max(230, 100 + 23 * len(worst)),
        xaxis=share_axis("Coverage (in brackets: test frames with the class)", range=[0, 1.08]),
        yaxis=name_axis(categoryarray=[*labels.values()][::-1], dtick=1),
        shapes=[_target(theme, alpha)],
        barmode="overlay",
        showlegend=True,
    )


def split_spread_chart(result: Result, theme: Theme = LIGHT) -> go.Figure:
    """How the figure that the rule aims at varies with the choice of calibration frames."""
    name = result.experiment.rule.target
    figure = result.figures[name]
    histogram = {
        "type": "histogram",
        "x": figure.by_split,
        "nbinsx": 24,
        "name": f"Mean {figure.value:.1%}",
        "marker": {"color": theme.series[0]},
        "hovertemplate": "%{x}: %{y} splits<extra></extra>",
    }
    return chart(
        theme,
        [histogram],
        xaxis=share_axis(f"{name.capitalize()} in one random split"),
        yaxis=axis("Splits"),
        shapes=[_target(theme, result.alpha)],
        height=230,
        bargap=0.08,
        showlegend=True,
    )


def _target(theme: Theme, alpha: float) -> Spec:
    return guide(theme, "x", 1 - alpha, f"Target {percent(1 - alpha)}")


def _error_bar(figure: Estimate, colour: str) -> Spec:
    low, high = figure.interval or (figure.value, figure.value)
    return {
        "array": [high - figure.value],
        "arrayminus": [figure.value - low],
        "color": colour,
        "thickness": 2,
        "width": 6,
    }
