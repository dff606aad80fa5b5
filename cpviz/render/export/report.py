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
from cpviz.conformal.metrics import Figure
from cpviz.core.choices import DEFAULT_ALPHAS, Task
from cpviz.core.errors import FrameError
from cpviz.core.progress import Progress, no_progress
from cpviz.core.storage import write_atomically
from cpviz.data.dataset import Entry
from cpviz.evaluation.findings import Findings
from cpviz.evaluation.results import Result
from cpviz.render import palette
from cpviz.render.charts import risk as charts
from cpviz.render.export.report_frames import Pick, Subject, scene_of, telling_frames
from cpviz.render.layers import ALPHAS, ViewState
from cpviz.render.overlays import draw_overlay, to_jpeg
from cpviz.render.viewer.blob import deflate, pack
from cpviz.render.viewer.bundle import script, source
from cpviz.render.viewer.payload import design, scene_payload
from cpviz.render.viewer.readouts import Column, columns_of, marker_places
from cpviz.render.viewer.scene import Measured
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather

MOST_PICTURES = 20
"""Each adds about a megabyte. Further bookmarks are listed with their notes."""
_THUMBNAIL_WIDTH = 320
_MOST_POINTS = 12
_DEFAULT_STATE = ViewState()


def build_report(
    findings: Sequence[Findings],
    bookmarks: Sequence[tuple[Entry, Note]] = (),
    state: ViewState = _DEFAULT_STATE,
    progress: Progress = no_progress,
) -> str:
    """The page for finished `findings`, at most one a task, opening at `state`.

    `bookmarks` are `Notebook.notes()`. Without any, a few typical and hard frames are shown.
    """
    subjects = [Subject(each) for each in findings]
    sections = [_section(each, state.alpha) for each in subjects]
    picks = [
        Pick(Shot(entry, Weather.parse(note.weather)), "Bookmark", note.text)
        for entry, note in bookmarks
    ] or telling_frames(subjects, state.alpha)
    frames: list[dict[str, Any]] = []
    unshown = []
    for done, pick in enumerate(picks):
        progress("Drawing frames", done, len(picks))
        if len(frames) == MOST_PICTURES:
            unshown.append((pick, f"A report holds up to {MOST_PICTURES} pictures."))
            continue
        try:
            frames.append(_frame(subjects, pick, state))
        except FrameError as error:
            unshown.append((pick, str(error)))
    tested = (each.experiment.test_data or each.experiment.data for each in findings)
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
    findings: Sequence[Findings],
    bookmarks: Sequence[tuple[Entry, Note]] = (),
    state: ViewState = _DEFAULT_STATE,
    progress: Progress = no_progress,
) -> None:
    write_atomically(path, build_report(findings, bookmarks, state, progress).encode())


def _frame(subjects: Sequence[Subject], pick: Pick, state: ViewState) -> dict[str, Any]:
    scene, inspections = scene_of(subjects, pick.shot)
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


def _section(subject: Subject, alpha: float) -> dict[str, Any]:
    measured = Measured.of(subject.findings)
    result = measured.results[ALPHAS.index(alpha)]
    columns = [each for each in columns_of(measured.task) if each.figure in result.figures]
    stops = [(each, [_cell(each, column) for column in columns]) for each in measured.results]
    return {
        "title": measured.task.capitalize(),
        "result": result,
        "columns": columns,
        "stops": stops,
        "rows": [stops[ALPHAS.index(each)] for each in sorted(DEFAULT_ALPHAS)],
        "charts": _charts(subject.findings, measured, result),
        "facts": _facts(subject, result),
    }


def _cell(result: Result, column: Column) -> tuple[str, str]:
    """A figure, and its interval."""
    figure = result.figures.get(column.figure, Figure(float("nan"), None, ()))
    ends = sorted(column.shown(end) for end in figure.interval or ())
    return column.texts([figure.value])[0], " to ".join(map(column.pattern.format, ends))


def _charts(findings: Findings, measured: Measured, result: Result) -> dict[str, dict[str, Any]]:
    """By title and then by theme. A chart with `places` has a marker, last, that follows α."""
    curves = {Path(result.experiment.setup.model).name: measured.curve}
    coverage, at = findings.class_coverage(result.alpha), f"at α = {result.alpha:g}"
    drawn: dict[str, dict[str, Any]] = {}
    for name, theme in palette.THEMES.items():
        risk = _spec(charts.risk_coverage_chart(curves, result, theme))
        asked = _spec(charts.promised_against_measured_chart(measured.results, theme))
        if measured.curve.x_name in result.figures:
            line, marker = asked["data"][0], risk["data"][-1]
            risk["places"] = marker_places(measured)
            asked["places"] = list(zip(line["x"], line["y"], strict=True))
            for each in asked["data"]:
                each.setdefault("marker", {})["maxdisplayed"] = _MOST_POINTS
            asked["data"].append(marker | {"hovertemplate": None, "hoverinfo": "skip"})
        specs = {
            "Risk against coverage": risk,
            "Asked for against measured": asked,
            f"Coverage of each class {at}": _spec(
                charts.class_coverage_chart(coverage, result.alpha, result.fallback, theme)
            ),
        }
        if len(findings.splits) > 1:
            specs[f"Spread over splits {at}"] = _spec(charts.split_spread_chart(result, theme))
        elif "coverage_dynamic" in result.figures:
            groups = charts.group_coverage_chart(result, theme)
            specs[f"Static and dynamic classes {at}"] = _spec(groups)
        for title, spec in specs.items():
            drawn.setdefault(title, {})[name] = spec
    return drawn


def _spec(figure: go.Figure) -> dict[str, Any]:
    return dict(json.loads(figure.to_json()))


def _facts(subject: Subject, result: Result) -> dict[str, str]:
    """How it was calibrated. A local model is named without its folder, as reports are shared."""
    experiment, scope = result.experiment, subject.stored.scope
    splits = len(subject.findings.splits)
    tested = f"{result.n_test} frames of {(experiment.test_data or experiment.data).name}"
    tiles = " in tiles" if scope.task is Task.DETECTION and scope.tiled else ""
    facts = {
        "Model": f"{Path(scope.model).name} (revision {scope.revision[:12]})",
        "Prompts": ", ".join(scope.classes) if scope.prompted else "",
        "Mode": f"{scope.mode}{tiles}",
        "Method": experiment.method,
        "Shift method": experiment.chosen_shift,
        "Confidence": f"{experiment.confidence:g}" if experiment.confidence else "",
        "Calibrated on": str(subject.stored.source),
        "Tested on": tested + (f" in {experiment.weather}" if experiment.weather else ""),
        "Splits": f"the mean of {splits}; pictures use the first" if splits > 1 else "",
        "Seed": str(experiment.setup.seed),
    }
    return {name: fact for name, fact in facts.items() if fact}
