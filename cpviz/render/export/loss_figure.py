"""Whether a VAE's loss rises as a shift takes coverage away, which RLSCP and WQLCP rely on."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from cpviz.analysis.sweep import Finished
from cpviz.weather import BANK


def _condition(row: dict[str, Any]) -> tuple[str, str]:
    return row["model"], row["test_data"] or row["weather"]


def loss_figure(finished: Sequence[Finished]) -> Figure:
    """A panel for each model and a point for each shift, at the first α and with the first VAE."""
    losses: dict[tuple[str, str], float] = {}
    lost = {}
    for each in finished:
        row = each.rows[0]
        if each.vae_loss is not None:
            losses.setdefault(_condition(row), each.vae_loss)
        if (row["method"], row["shift"]) == ("sets", "none"):
            lost[_condition(row)] = 100 * (1 - row["alpha"] - row["coverage"])
    models = list(dict.fromkeys(model for model, _ in lost))
    figure = Figure((5 * len(models), 3.6), layout="constrained")
    panels = figure.subplots(1, len(models), squeeze=False, sharex=True, sharey=True)[0]
    for (model, shift), points in lost.items():
        axes, place = panels[models.index(model)], (losses[model, shift], points)
        style = "k*" if shift == "clear" else "C0s" if shift.split(":")[0] in BANK else "C1o"
        axes.plot(*place, style)
        axes.annotate(shift, place, (5, 4), textcoords="offset points", parse_math=False)
    for model, axes in zip(models, panels, strict=True):
        axes.axhline(0, color="grey", linestyle="--", linewidth=1)
        axes.set_title(model, parse_math=False)
        axes.set(xscale="log", xlabel="median VAE loss (summed squared error)")
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.margins(0.2, 0.12)
    panels[0].set_ylabel("coverage lost: points below the target")
    return figure
