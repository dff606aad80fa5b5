"""Charts of where a model fails."""

import pandas as pd
import plotly.graph_objects as go

from cpviz.analysis.failures import Failures
from cpviz.analysis.shortfalls import FEWEST_FRAMES
from cpviz.core.choices import Task
from cpviz.render.charts.style import (
    cell_axis,
    chart,
    click_targets,
    guide,
    literal,
    name_axis,
    outline,
    share_axis,
)
from cpviz.render.palette import LIGHT, Theme, translucent

_MOST_CLASSES = 24


def slices_chart(slices: pd.DataFrame, alpha: float, task: Task, theme: Theme = LIGHT) -> go.Figure:
    """From `Failures.slices`. Those seen in few frames are hatched. A clicked bar's customdata
    starts with its slice."""
    boxes = task is Task.DETECTION
    pooled = "" if boxes else "<br>%{customdata[2]:.1%} of all its pixels, pooled"
    if (slices["by"] == "class").all():
        slices = slices.nsmallest(_MOST_CLASSES, "coverage")
    few, short = slices["frames"] < FEWEST_FRAMES, slices["coverage"] < 1 - alpha
    colours = pd.Series(theme.series[0], slices.index).mask(short, theme.series[1])
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": slices["coverage"],
        "y": [f"{literal(row.slice)} ({row.items})" for row in slices.itertuples()],
        "marker": {
            "color": colours.mask(few, theme.muted),
            "pattern": {"shape": ["/" if each else "" for each in few]},
        },
        "texttemplate": "%{x:.0%}",
        "textposition": "outside",
        "cliponaxis": False,
        "customdata": slices[["slice", "frames", "pooled"]].astype(object).to_numpy().tolist(),
        "hovertemplate": f"%{{y}}: %{{x}}, in %{{customdata[1]}} frames{pooled}<extra></extra>",
    }
    return chart(
        theme,
        [bars],
        height=76 + 23 * len(slices),
        xaxis=share_axis(
            "Objects covered" if boxes else "Coverage, as a mean over frames",
            range=[0, 1.14],
            dtick=0.25,
            fixedrange=True,
        ),
        yaxis=name_axis(autorange="reversed", dtick=1, fixedrange=True),
        shapes=[guide(theme, "x", 1 - alpha)],
        margin={"l": 8, "r": 8, "t": 8, "b": 8},
        hovermode="y",
    )


def confusion_chart(
    failures: Failures, chosen: tuple[str, str] | None = None, theme: Theme = LIGHT
) -> go.Figure:
    """Each row adds up to 100%. A clicked point's customdata is its true class and what was said.

    Of many classes, those with the most errors are shown.
    """
    cells = failures.confusion
    errors = cells["count"].where(~cells["right"], 0).groupby(cells["class"]).sum()
    shown = errors.nlargest(_MOST_CLASSES).index
    cells = cells[cells["class"].isin(shown)]
    most_said = cells.groupby("said")["share"].sum().nlargest(2 * _MOST_CLASSES).index
    cells = cells[cells["said"].isin(most_said)]
    rows = [name for name in dict.fromkeys(failures.classes) if name in shown]
    columns = [name for name in dict.fromkeys(failures.said) if name in most_said]
    places = [
        (columns.index(said), rows.index(name))
        for name, said in zip(cells["class"], cells["said"], strict=True)
    ]
    # The root lets small but telling confusions show beside the diagonal.
    shade = cells.assign(shade=cells["share"] ** 0.5 * (2 * cells["right"] - 1))
    heat = {
        "type": "heatmap",
        "z": shade.pivot(index="class", columns="said", values="shade")
        .loc[rows, columns]
        .fillna(0)
        .to_numpy(),
        "zmin": -1,
        "zmax": 1,
        "colorscale": [
            (0, translucent(theme.bad, 0.8)),
            (0.499, translucent(theme.bad, 0.04)),
            (0.5, translucent(theme.muted, 0.05)),
            (0.501, translucent(theme.accent, 0.04)),
            (1, translucent(theme.accent, 0.5)),
        ],
        "showscale": False,
        "xgap": 1,
        "ygap": 1,
        "hoverinfo": "skip",
    }
    boxes = failures.task is Task.DETECTION
    records = cells.to_dict("records")
    targets = click_targets(
        places,
        [
            str(each["count"]) if boxes else f"{100 * each['share']:.0f}".lstrip("0")
            for each in records
        ],
        [
            f"{literal(each['class'])} → {literal(each['said'])}<br>{each['share']:.1%}: "
            f"{each['count']:,} in {each['frames']} frames"
            for each in records
        ],
        [(each["class"], each["said"]) for each in records],
        theme,
    )
    targets["textfont"] = {"size": 14 if boxes else 11}
    shapes = []
    if chosen and chosen[0] in rows and chosen[1] in columns:
        row = rows.index(chosen[0])
        shapes = [outline(theme, columns.index(chosen[1]), row, row)]
    said = (
        "What became of the object"
        if boxes
        else "The model's first choice, in % of pixels pooled over frames"
    )
    return chart(
        theme,
        [heat, targets],
        height=120 + len(rows) * (56 if len(rows) < 8 else 23),
        xaxis=cell_axis(columns, said, side="top", range=[-0.55, len(columns) - 0.45]),
        yaxis=cell_axis(rows, "True class", range=[len(rows) - 0.45, -0.55]),
        shapes=shapes,
        margin={"l": 8, "r": 4, "t": 8, "b": 4},
        hoverdistance=60 if boxes else 12,
        showlegend=False,
    )
