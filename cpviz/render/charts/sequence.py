"""The timeline of a drive."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cpviz.analysis.timeline import Moment
from cpviz.core.choices import Task
from cpviz.data.dataset import Entry
from cpviz.render.charts.style import Spec, axis, chart, guide
from cpviz.render.palette import LIGHT, Theme, translucent

_PANELS = {
    "Coverage": ("pixel coverage", "object coverage"),
    "Abstained": ("abstained",),
    "Boxes": ("boxes",),
    "Weather": ("severity",),
}
_PANEL_HEIGHT = 62
_LABELS_WIDTH = 116


def timeline_table(
    entries: Sequence[Entry], moments: Mapping[int, Moment], alpha_index: int
) -> pd.DataFrame:
    """A row for each frame, numbered from 1. Figures that no frame has are left out."""
    rows = []
    for index, moment in moments.items():
        row: dict[str, float] = {"frame": index + 1, "seconds": entries[index].seconds}
        for task, metrics in moment.metrics.items():
            at = {name: float(values[alpha_index]) for name, values in metrics.items()}
            if task is Task.DETECTION:
                row |= {"object coverage": at["coverage"], "boxes": at["boxes_per_frame"]}
            else:
                row |= {"pixel coverage": at["coverage"], "abstained": at["abstained"]}
        severity = moment.weather.severity if moment.weather else 0
        rows.append(row | {"severity": severity, "alarm": moment.alarm})
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def timeline_chart(
    timeline: pd.DataFrame, times: Sequence[float], now: float, alpha: float, theme: Theme = LIGHT
) -> go.Figure:
    """From `timeline_table`, over a film's `times`. A point's custom data is its frame number."""
    panels = {
        title: present
        for title, names in _PANELS.items()
        if (present := [name for name in names if name in timeline])
    }
    if not timeline["severity"].any():
        del panels["Weather"]
    colours = dict(zip(sum(_PANELS.values(), ()), theme.series, strict=False))
    step = 1 / (len(panels) + 0.35)
    traces, layout, shapes, labels = [], {}, [], [_label("Alarm", 0.125 * step)]
    for panel, (title, names) in enumerate(panels.items(), 1):
        shares = {"tickformat": ".0%", "hoverformat": ".1%"}
        domain = [1 - (panel - 0.22) * step, 1 - (panel - 1) * step]
        labels.append(_label(title, sum(domain) / 2))
        layout[f"yaxis{panel}"] = axis(
            domain=domain,
            rangemode="normal" if title == "Coverage" else "tozero",
            fixedrange=True,
            nticks=3,
            tickfont={"size": 10},
            **(shares if title in ("Coverage", "Abstained") else {}),
        )
        traces += [_line(timeline, name, f"y{panel}", colours[name]) for name in names]
        if title == "Coverage":
            shapes.append(guide(theme, "y", 1 - alpha, "Target"))
    strip = len(panels) + 1
    layout[f"yaxis{strip}"] = axis(
        domain=[0, 0.25 * step], range=[0, 1], visible=False, fixedrange=True
    )
    # A frame's bar reaches halfway to each neighbour, which is where a click picks that frame.
    lengths, places = np.diff(times), np.searchsorted(times, timeline["seconds"])
    before, after = lengths[np.maximum(places - 1, 0)], lengths[places]
    alarms = {
        "type": "bar",
        **_points(timeline),
        "offset": (-before / 2).tolist(),
        "width": ((before + after) / 2).tolist(),
        "y": [1] * len(timeline),
        "yaxis": f"y{strip}",
        "marker": {
            "color": [
                theme.warning if each else translucent(theme.muted, 0.2)
                for each in timeline["alarm"]
            ],
            "line": {"width": 0},
        },
        "hovertext": ["alarm: unfamiliar" if each else "no alarm" for each in timeline["alarm"]],
        "hovertemplate": "frame %{customdata}, %{hovertext}<extra></extra>",
        "unselected": {"marker": {"opacity": 1}},
        "showlegend": False,
    }
    cursor = {"type": "line", "x0": now, "x1": now, "y0": 0, "y1": 1}
    shapes.append(cursor | {"yref": "paper", "line": {"color": theme.muted}})
    return chart(
        theme,
        [*traces, alarms],
        height=76 + _PANEL_HEIGHT * len(panels),
        xaxis=axis(
            range=[times[0] - lengths[0] / 2, times[-1] - lengths[-1] / 2],
            anchor=f"y{strip}",
            showgrid=False,
            ticksuffix=" s",
            hoverformat=".2f",
        ),
        shapes=shapes,
        annotations=labels,
        margin={"l": _LABELS_WIDTH, "r": 8, "t": 28, "b": 24},
        bargap=0,
        hovermode="x",
        hoversubplots="axis",
        showlegend=True,
        **layout,
    )


def _label(text: str, height: float) -> Spec:
    place = {"x": 0, "y": height, "xref": "paper", "yref": "paper", "xshift": -_LABELS_WIDTH}
    return {**place, "xanchor": "left", "yanchor": "middle", "text": text, "showarrow": False}


def _points(timeline: pd.DataFrame) -> Spec:
    return {"x": timeline["seconds"], "customdata": timeline["frame"].tolist()}


def _line(timeline: pd.DataFrame, name: str, on: str, colour: str) -> Spec:
    return {
        **_points(timeline),
        "y": timeline[name],
        "yaxis": on,
        "name": name.capitalize(),
        "mode": "lines+markers",
        "line": {"color": colour, "width": 2},
        "marker": {"size": 3},
        "unselected": {"marker": {"opacity": 1}},
        "showlegend": "coverage" in name,
        "hovertemplate": f"{name} %{{y}}<extra></extra>",
    }
