"""The report: one HTML file that works offline."""

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from cpviz.analysis.notes import Note
from cpviz.conformal.metrics import METRICS
from cpviz.core.choices import DEFAULT_ALPHAS
from cpviz.core.errors import FrameError
from cpviz.core.progress import Progress, no_progress
from cpviz.core.storage import write_atomically
from cpviz.data.dataset import Entry
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.results import Result
from cpviz.render import palette
from cpviz.render.charts import risk as charts
from cpviz.render.export.report_frames import Pick, scene_of, telling_frames
from cpviz.render.layers import ALPHAS, ViewState
from cpviz.render.overlays import draw_overlay, to_jpeg
from cpviz.render.viewer.blob import deflate, pack
from cpviz.render.viewer.bundle import script, source
from cpviz.render.viewer.payload import design, scene_payload
from cpviz.render.viewer.readouts import columns_of, marker_places
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather

MOST_PICTURES = 20
"""Each adds about a megabyte. Further bookmarks are listed with their notes."""
_THUMBNAIL_WIDTH = 320
_MOST_POINTS = 12
_DEFAULT_STATE = ViewState()


def build_report(
    evaluations: Sequence[Evaluation],
    bookmarks: Sequence[tuple[Entry, Note]] = (),
    state: ViewState = _DEFAULT_STATE,
    progress: Progress = no_progress,
) -> str:
    """The page for finished `evaluations`, at most one a task, opening at `state`.

    `bookmarks` are `Notebook.notes()`. Without any, a few typical and hard frames are shown.
    """
    sections = [_section(each, state.alpha) for each in evaluations]
    picks = [
        Pick(Shot(entry, Weather.parse(note.weather)), "Bookmark", note.text)
        for entry, note in bookmarks
    ] or telling_frames(evaluations, state.alpha)
    frames: list[dict[str, Any]] = []
    unshown = []
    for done, pick in enumerate(picks):
        progress("Drawing frames", done, len(picks))
        if len(frames) == MOST_PICTURES:
            unshown.append((pick, f"A report holds up to {MOST_PICTURES} pictures."))
            continue
        try:
            frames.append(_frame(evaluations, pick, state))
        except FrameError as error:
            unshown.append((pick, str(error)))
    tested = (each.experiment.test_data or each.experiment.data for each in evaluations)
    template = jinja2.Template(source("report.html"), autoescape=True, trim_blocks=True)
    return template.render(
        title=" and ".join(dict.fromkeys(each.name for each in tested)),
        today=date.today(),
        alpha=state.alpha,
        frames=frames,
        unshown=unshown,
        sections=sections,
        content={
            "design": design(),
            "state": asdict(state),
            "viewerStyle": source("viewer.css"),
        },
        style=source("report.css"),
        script=script("report.js"),
        plotly=_deflated(get_plotlyjs().encode()),
    )


def write_report(
    path: Path,
    evaluations: Sequence[Evaluation],
    bookmarks: Sequence[tuple[Entry, Note]] = (),
    state: ViewState = _DEFAULT_STATE,
    progress: Progress = no_progress,
) -> None:
    write_atomically(path, build_report(evaluations, bookmarks, state, progress).encode())


def _frame(evaluations: Sequence[Evaluation], pick: Pick, state: ViewState) -> dict[str, Any]:
    scene, inspections = scene_of(evaluations, pick.shot)
    if not inspections:
        raise FrameError("It is not part of the data of this report.")
    thumbnail = draw_overlay(
        inspections, state.alpha, state.layers, _THUMBNAIL_WIDTH, state.opacity_by_layer
    )
    return {
        "pick": pick,
        "thumbnail": base64.b64encode(to_jpeg(thumbnail)).decode(),
        "blob": _deflated(pack(scene_payload(scene))),
    }


def _deflated(content: bytes) -> str:
    return base64.b64encode(deflate(content)).decode()


def _section(evaluation: Evaluation, alpha: float) -> dict[str, Any]:
    results, task = evaluation.results(ALPHAS), evaluation.experiment.task
    result = evaluation.at(alpha)
    columns = [name for name in columns_of(task) if name in result.figures]
    stops = [(each, [_cell(each, name) for name in columns]) for each in results]
    return {
        "title": task.capitalize(),
        "result": result,
        "columns": [METRICS[name] for name in columns],
        "stops": stops,
        "rows": [stops[ALPHAS.index(each)] for each in sorted(DEFAULT_ALPHAS)],
        "charts": _charts(evaluation, result),
        "facts": _facts(evaluation, result),
    }


def _cell(result: Result, name: str) -> tuple[str, str]:
    """A figure, and its interval."""
    if (estimate := result.figures.get(name)) is None:
        return "–", ""
    text = METRICS[name].text
    return text(estimate.value), " to ".join(map(text, estimate.interval or ()))


def _charts(evaluation: Evaluation, result: Result) -> dict[str, dict[str, Any]]:
    """By title and then by theme. A chart with `places` has a marker, last, that follows α."""
    curves = {Path(result.experiment.source.identity.model).name: evaluation.curve}
    results, at = evaluation.results(ALPHAS), f"at α = {result.alpha:g}"
    drawn: dict[str, dict[str, Any]] = {}
    for name, theme in palette.THEMES.items():
        risk = _spec(charts.risk_coverage_chart(curves, result, theme))
        asked = _spec(charts.promised_against_measured_chart(results, theme))
        if evaluation.curve.x_name in result.figures:
            line, marker = asked["data"][0], risk["data"][-1]
            risk["places"] = marker_places(evaluation)
            asked["places"] = list(zip(line["x"], line["y"], strict=True))
            for each in asked["data"]:
                each.setdefault("marker", {})["maxdisplayed"] = _MOST_POINTS
            asked["data"].append(marker | {"hovertemplate": None, "hoverinfo": "skip"})
        specs = {
            "Risk against coverage": risk,
            "Asked for against measured": asked,
            f"Coverage of each class {at}": _spec(charts.class_coverage_chart(result, theme)),
        }
        if result.splits > 1 and result.attainment:
            specs[f"Spread over splits {at}"] = _spec(charts.split_spread_chart(result, theme))
        if {"coverage_dynamic", "coverage_people"} & result.figures.keys():
            groups = charts.group_coverage_chart(result, theme)
            specs[f"Groups of classes {at}"] = _spec(groups)
        for title, spec in specs.items():
            drawn.setdefault(title, {})[name] = spec
    return drawn


def _spec(figure: go.Figure) -> dict[str, Any]:
    return dict(json.loads(figure.to_json()))


def _facts(evaluation: Evaluation, result: Result) -> dict[str, str]:
    """How it was calibrated. A local model is named without its folder, as reports are shared."""
    experiment, model, splits = result.experiment, evaluation.calibration.identity, result.splits
    tested = f"{result.n_test} frames of {(experiment.test_data or experiment.data).name}"
    tiles = " in tiles" if model.tiled else ""
    facts = {
        "Model": f"{Path(model.model).name} (revision {model.revision[:12]})",
        "Prompts": ", ".join(model.classes) if model.prompted else "",
        "Mode": f"{model.mode}{tiles}",
        "Method": experiment.method,
        "Shift method": experiment.chosen_shift,
        "Confidence": f"{experiment.confidence:g}" if experiment.confidence else "",
        "Calibrated on": str(evaluation.calibration.origin),
        "Tested on": tested + (f" in {experiment.weather}" if experiment.weather else ""),
        "Splits": f"the mean of {splits}; pictures use the first" if splits > 1 else "",
        "Seed": str(experiment.seed),
    }
    return {name: fact for name, fact in facts.items() if fact}
