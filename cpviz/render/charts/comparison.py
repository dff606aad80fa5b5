"""How two models differ."""

import plotly.graph_objects as go

from cpviz.analysis.comparison import Comparison, Outcome
from cpviz.render.charts.style import chart, guide, literal, name_axis, share_axis
from cpviz.render.palette import LIGHT, Theme


def differences_chart(comparison: Comparison, theme: Theme = LIGHT) -> go.Figure:
    """The metrics that are shares, with their paired intervals."""
    shares = [each for each in comparison.differences.values() if each.metric.is_share]
    styles = {
        Outcome.BETTER: ("B is better", theme.good, "triangle-up"),
        Outcome.WORSE: ("B is worse", theme.bad, "triangle-down"),
        Outcome.UNDECIDED: ("No difference shown", theme.muted, "circle-open"),
    }
    traces = [
        {
            "x": [each.mean for each in own],
            "y": [each.metric.label for each in own],
            "name": name,
            "mode": "markers",
            "marker": {"size": 12, "color": colour, "symbol": symbol},
            "error_x": {"array": [each.half_width for each in own], "color": colour, "width": 5},
            "hovertext": list(map(str, own)),
            "hoverinfo": "text",
        }
        for outcome, (name, colour, symbol) in styles.items()
        if (own := [each for each in shares if each.outcome is outcome])
    ]
    return chart(
        theme,
        traces,
        xaxis=share_axis(literal(f"{comparison.b.name} − {comparison.a.name}")),
        yaxis=name_axis(categoryarray=[each.metric.label for each in shares][::-1], dtick=1),
        shapes=[guide(theme, "x", 0)],
        showlegend=True,
    )
