"""What all charts share."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

import plotly.graph_objects as go

from cpviz.render.palette import DARK, LIGHT, Theme, rgb

DASHES = ("solid", "dash", "dot", "dashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")

Spec = dict[str, Any]

_CLEAR = "rgba(0,0,0,0)"


def literal(text: str) -> str:
    """Plotly reads tags in any text, and names come from users."""
    return html.escape(text, quote=False)


def axis(title: str = "", **more: Any) -> Spec:
    titled = {"title": {"text": title, "standoff": 16}} if title else {}
    return {"zeroline": False, "automargin": True, **titled, **more}


def share_axis(title: str = "", **more: Any) -> Spec:
    return axis(title, tickformat=".1~%", hoverformat=".1%", **more)


def name_axis(**more: Any) -> Spec:
    """Names stay names even if they look like numbers or dates."""
    return axis(type="category", showgrid=False, **more)


def guide(theme: Theme, along: str, value: float, label: str = "") -> Spec:
    """A dashed line at `value` of the axis `along`, such as "x" or "y2"."""
    own, other = ("x", "y") if along.startswith("x") else ("y", "x")
    return {
        "type": "line",
        **{f"{own}ref": along, f"{own}0": value, f"{own}1": value},
        **{f"{other}ref": f"{other} domain", f"{other}0": 0, f"{other}1": 1},
        "line": {"color": theme.muted, "width": 1.5, "dash": "dash"},
        "name": label,
        "showlegend": bool(label),
    }


def chart(
    theme: Theme, traces: Sequence[Mapping[str, Any]], height: int = 320, **layout: Any
) -> go.Figure:
    lines = {"gridcolor": theme.line, "linecolor": theme.line}
    shared = {
        # In the template, so that the dashboard can follow a change of theme without Python.
        "template": {"layout": {"xaxis": lines, "yaxis": lines, "font": {"color": theme.text}}},
        "height": height,
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        # Plotly draws a chart again for each margin that turns out too narrow.
        "margin": {"l": 72, "r": 16, "t": 40, "b": 60},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    }
    return go.Figure(list(traces), shared | layout)


def paper_colours() -> Spec:
    """For redrawing any chart on white: the light theme, and its colour for each dark one."""
    dark, light = ([*each.series, *astuple(each)[:-1]] for each in (DARK, LIGHT))
    swaps = dict(zip(dark, light, strict=True))
    see_through = "rgba({},{},{},".format
    swaps |= {see_through(*rgb(old)): see_through(*rgb(new)) for old, new in swaps.items()}
    return {"swaps": swaps, "theme": vars(LIGHT)}


def click_targets(
    places: Sequence[tuple[int, int]],
    texts: Sequence[str],
    hovers: Sequence[str],
    values: Sequence[object],
    theme: Theme,
) -> Spec:
    """The text of a heat map's cells. Plotly can select points, but not cells."""
    return {
        "x": [x for x, _ in places],
        "y": [y for _, y in places],
        "mode": "markers+text",
        "text": texts,
        "textfont": {"size": 12},
        "marker": {"size": 24, "symbol": "square", "opacity": 0, "color": theme.surface},
        "hovertext": hovers,
        "hoverinfo": "text",
        "customdata": values,
        "selected": {"marker": {"opacity": 0}, "textfont": {"color": theme.accent}},
        "unselected": {"marker": {"opacity": 0}},
    }


def outline(theme: Theme, column: int, first_row: int, last_row: int) -> Spec:
    """A frame around chosen cells of a heat map."""
    corners = {"x0": column - 0.5, "x1": column + 0.5, "y0": first_row - 0.5, "y1": last_row + 0.5}
    return {"type": "rect", **corners, "line": {"color": theme.accent, "width": 2.5}}


def cell_axis(labels: Sequence[str], title: str = "", **more: Any) -> Spec:
    """The rows or columns of a heat map."""
    ticks = {"tickvals": [*range(len(labels))], "ticktext": [*map(literal, labels)]}
    return axis(title, **ticks, showgrid=False, ticks="", fixedrange=True, **more)
