"""The report's figures, charts and facts for one task, in the setting that it opens on."""

import json
from pathlib import Path
from typing import Any

import plotly.graph_objects as go

from cpviz.conformal.metrics import METRICS
from cpviz.core.choices import DEFAULT_ALPHAS
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.results import Result
from cpviz.evaluation.setting import Settled
from cpviz.render import palette
from cpviz.render.charts import risk as charts
from cpviz.render.export.report_assets import Assets
from cpviz.render.layers import ALPHAS
from cpviz.render.viewer.readouts import columns_of, marker_places

_MOST_POINTS = 12


def findings(part: Settled, alpha: float, assets: Assets) -> dict[str, Any]:
    task, evaluation = part.setting.task, part.measured
    common = {"title": task.capitalize(), "facts": _facts(part, alpha)}
    if evaluation is None:
        notes = part.scorer.source.notes()
        return common | {"stops": {at: (part.promise(at), [], notes) for at in ALPHAS}}
    results, opening = evaluation.results(ALPHAS), evaluation.at(alpha)
    columns = [name for name in columns_of(task) if name in opening.figures]
    drawn = _charts(evaluation, opening)
    return common | {
        "tested": opening.n_test,
        "columns": [METRICS[name] for name in columns],
        "stops": {
            each.alpha: (each.promise, [_cell(each, name) for name in columns], each.notes())
            for each in results
        },
        "rows": sorted(DEFAULT_ALPHAS),
        "charts": {title: assets.add(json.dumps(each).encode()) for title, each in drawn.items()},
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


def _facts(part: Settled, alpha: float) -> dict[str, str]:
    """How it was calibrated. A local model is named without its folder, as reports are shared."""
    calibration, setting = part.calibration, part.setting
    model, confidence = calibration.identity, calibration.thresholds.confidence
    tested, splits = "No frames: nothing was measured across this data", 0
    if part.measured:
        result, weather = part.measured.at(alpha), setting.weather
        tested = f"{result.n_test} frames of {setting.data.name}" + f" in {weather}" * bool(weather)
        splits = result.splits
    facts = {
        "Model": f"{Path(model.model).name} (revision {model.revision[:12]})",
        "Prompts": ", ".join(model.classes) if model.prompted else "",
        "Mode": f"{model.mode}{' in tiles' * model.tiled}",
        "Method": calibration.method,
        "Shift method": calibration.thresholds.shift,
        "Confidence": f"{confidence:g}" if confidence else "",
        "Calibrated on": str(calibration.origin),
        "Credit": calibration.origin.credit,
        "Tested on": tested,
        "Splits": f"the mean of {splits}; pictures use the first" if splits > 1 else "",
        "Seed": str(setting.seed),
    }
    return {name: fact for name, fact in facts.items() if fact}
