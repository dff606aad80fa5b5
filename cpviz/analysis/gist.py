"""The verdict in three sentences: what is promised, what was measured, and where it holds."""

from collections.abc import Sequence

from cpviz.analysis.tour import Tour
from cpviz.analysis.tour_trust import but, price
from cpviz.conformal.metrics import percent
from cpviz.core.choices import DEFAULT_METHOD, Task
from cpviz.evaluation.results import Attainment
from cpviz.evaluation.setting import Settled

_MODELS = {
    Task.SEGMENTATION: ("the segmenter", "pixels"),
    Task.DETECTION: ("the detector", "objects"),
    Task.CLASSIFICATION: ("the classifier", "pictures"),
}


def verdict(parts: Sequence[Settled], alpha: float, tour: Tour) -> tuple[str, str, str]:
    """`parts` are one a task, on the same data and in the same weather."""
    weather = parts[0].setting.weather
    where = f" in simulated {weather.describe()}" if weather else ", with no weather added"
    promised = "; ".join(_promised(each, alpha) for each in parts)
    if counts := [each.measured.at(alpha).n_test for each in parts if each.measured]:
        frames = " and ".join(map(str, dict.fromkeys(counts)))
        measured = f"On {frames} test frames, {'; '.join(_measured(x, alpha) for x in parts)}."
    else:
        origins = "; and from ".join({str(each.calibration.origin): 0 for each in parts})
        measured = f"Nothing was measured on these frames, and the thresholds come from {origins}."
    reach = "That says nothing about other weather, other cameras or other places."
    if tour.steps and all(map(_is_as_toured, parts)):
        own = any(step.alpha != alpha for step in tour.steps[1:])
        reach = tour.conclusion[:-1] + " (the Tour sets its own targets)" * own + "."
    return f"On new frames like these{where}, {promised}.", measured, reach


def _is_as_toured(part: Settled) -> bool:
    """The Tour speaks of the default rule, calibrated on the data's own labels."""
    own = part.measured is not None and part.measured.experiment.test_data is None
    return own and part.setting.method == DEFAULT_METHOD


def _promised(part: Settled, alpha: float) -> str:
    headline = part.promise(alpha).headline.removesuffix(".")
    return f"{_MODELS[part.setting.task][0]} {headline[0].lower()}{headline[1:]}"


def _measured(part: Settled, alpha: float) -> str:
    model, items = _MODELS[part.setting.task]
    if part.measured is None or (result := part.measured.at(alpha)).attainment is None:
        return f"{model} was not measured on these frames"
    target = result.experiment.rule.target
    did = f"{'covered' if target == 'coverage' else target} {result[target]:.1%} of {items}"
    paid = (
        f"{result['set_size']:.1f} answers a picture"
        if part.setting.task is Task.CLASSIFICATION
        else price([result])
    )
    short = f" ({result.attainment})" * (result.attainment is not Attainment.MET)
    return f"{model} {did} for the {percent(1 - alpha)} asked, with {paid}{short}{but([result])}"
