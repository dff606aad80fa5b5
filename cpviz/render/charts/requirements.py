"""What one requirement misses against what it costs, at every threshold."""

import numpy as np
import plotly.graph_objects as go

from cpviz.analysis.requirements.checking import CUTOFFS, Outcome
from cpviz.conformal.learn_then_test import Verdict
from cpviz.core.choices import Task
from cpviz.render.charts.style import Spec, axis, chart, share_axis
from cpviz.render.palette import Theme, translucent

_MARGIN = 1.4


def tradeoff_chart(outcome: Outcome, theme: Theme) -> go.Figure:
    asked, boxes = outcome.requirement, outcome.task is Task.DETECTION
    misses, cost, (tight, loose) = outcome.judged.misses, outcome.judged.cost, outcome.span
    bound = cost.high[loose] if np.isfinite(cost.high[loose]) else outcome.cost
    width = min(_MARGIN * max(asked.max_cost or 0, bound, 0.01), np.inf if boxes else 1)
    most_missed = 1 - (asked.coverage or 0)
    reach = max(most_missed, misses.value[tight], min(misses.high[tight], 1), 0.05)
    colours = {Verdict.MET: theme.good, Verdict.UNDECIDED: theme.warning}

    def line(name: str, across: np.ndarray, up: np.ndarray, dash: str) -> Spec:
        # Of the thresholds that give one point, the tightest stands for all.
        new = np.append(True, (across[1:] != across[:-1]) | (up[1:] != up[:-1]))
        return {
            "name": name,
            "x": across[new].tolist(),
            "y": up[new].tolist(),
            "customdata": CUTOFFS[new].tolist(),
            "hovertemplate": "%{x} for %{y} missed, at a threshold of %{customdata:.3g}",
            "mode": "lines",
            "line": {"color": theme.accent, "dash": dash, "width": 2.5 if dash == "solid" else 1.5},
        }

    traces = [line("Measured", cost.value, misses.value, "solid")]
    if np.isfinite(misses.high).all():
        traces.append(line("Proven at worst", cost.high, misses.high, "dot"))
    point = {"x": [outcome.cost], "y": [float(misses.value[tight])], "mode": "markers"}
    marker = {"size": 12, "color": colours.get(outcome.verdict, theme.bad)}
    allowed = {
        "type": "rect",
        **{"x0": 0, "x1": width if asked.max_cost is None else asked.max_cost},
        **{"y0": 0, "y1": most_missed},
        "fillcolor": translucent(theme.good, 0.18),
        "line": {"color": theme.good, "width": 1},
        "layer": "below",
        "name": "Allowed",
        "showlegend": True,
    }
    across = axis("False boxes a frame", hoverformat=".2f") if boxes else share_axis("Abstained")
    return chart(
        theme,
        [*traces, {"name": f"Threshold {CUTOFFS[loose]:.3g}", **point, "marker": marker}],
        height=360,
        shapes=[allowed],
        xaxis=across | {"range": [-width / 50, width]},
        yaxis=share_axis("Missed", range=[-reach / 30, min(_MARGIN * reach, 1.02)]),
    )
