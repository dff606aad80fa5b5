"""The Tour: the idea as a talk, told from measured results. The page and the report show it.

Its α, frame and weather are picked from the results, and depend on no slider.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cpviz.analysis import tour_trust
from cpviz.analysis.tour_study import UNGUARDED_ALPHA, Evaluate, Study, in_words, typical_frame
from cpviz.analysis.tour_trust import Table, Trust, but, price
from cpviz.conformal.metrics import percent
from cpviz.core.choices import Shift, Task
from cpviz.core.progress import Progress, no_progress
from cpviz.data.dataset import Entry
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.results import Attainment, Result
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.verdicts import Standing
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import SEVERITIES

MOST_STEPS = 6
_ERRS, _WEATHER, _ADAPTS = "The model errs", "Weather tests it", "Calibration adapts"
_OBJECTS, _CLOSE = "Objects too", "Where to trust it"
_GUARDS = {Task.SEGMENTATION: "Abstention catches it", Task.DETECTION: "More boxes catch it"}
_LAYERS = {
    Task.SEGMENTATION: ("prediction", "abstained", "silent-errors"),
    Task.DETECTION: ("boxes", "missed"),
}
_ERRS_STORY = {
    Task.SEGMENTATION: "A model names every pixel, and gives no sign of where it is wrong. "
    "Red marks its mistakes.",
    Task.DETECTION: "A detector boxes what it is sure of, and gives no sign of what it overlooks. "
    "Red marks a missed object.",
}
_GUARDS_STORY = {
    Task.SEGMENTATION: "Labelled examples show how sure it must be. Where it is not, it abstains: "
    "the stripes.",
    Task.DETECTION: "Labelled examples show how faint a box it must keep, to miss few objects.",
}
_OBJECTS_STORY = "A detector keeps fainter boxes, until it misses few enough objects."


@dataclass(frozen=True)
class Side:
    """A picture to draw, as a `Scene` of its inspection."""

    evaluation: Evaluation
    shot: Shot
    caption: str
    bare: bool = False
    """The model's own answer, shown with no slider and no promise."""

    @property
    def scorer(self) -> Scorer:
        return self.evaluation.sample.scorers[0]

    def inspection(self) -> Inspection:
        """Runs the model, unless the scorer has the shot's prediction."""
        return Inspection.of(self.scorer.scored(self.shot), self.evaluation.calibration)


@dataclass(frozen=True)
class Step:
    title: str
    story: str
    finding: Callable[[float], str]
    """What was measured at an α. The first and last steps have no slider, and ignore it."""
    note: str
    """What the Tour picked, and why."""
    alpha: float
    layers: tuple[str, ...] = ()
    """Values of `render.layers.Layer`."""
    sides: tuple[Side, ...] = ()
    """One, or the left and right of a wipe. The closing step has a table instead."""
    table: Table | None = None


@dataclass(frozen=True)
class Tour:
    steps: tuple[Step, ...]

    @property
    def conclusion(self) -> str:
        """In which weathers the models can be trusted, and at what price, as one sentence."""
        return self.steps[-1].story if self.steps else ""


def plan_tour(experiments: Sequence[Experiment], progress: Progress = no_progress) -> Tour:
    """From one experiment a task. Their weather, rule and shift method are set aside.

    Classification has no tour, and gives no steps.
    """
    return Tour(tuple(tour_steps(experiments, progress)))


def tour_key(experiments: Sequence[Experiment]) -> Hashable:
    """Under which a front end keeps the steps."""
    return "tour", *experiments


def tour_titles(experiments: Sequence[Experiment]) -> tuple[str, ...]:
    """Of the steps that there will be. Nothing is read or scored."""
    if not (studies := _studies(experiments)):
        return ()
    lead, *others = studies
    weather = (_WEATHER, _ADAPTS) * lead.has_weather
    return _ERRS, _GUARDS[lead.task], *weather, *[_OBJECTS] * len(others), _CLOSE


def tour_shots(experiment: Experiment, progress: Progress = no_progress) -> list[Shot]:
    """All that a tour may need the records of, for this experiment's model. No model is run."""
    return [shot for study in _studies([experiment], progress) for shot in study.shots()]


def tour_steps(
    experiments: Sequence[Experiment],
    progress: Progress = no_progress,
    evaluate_clear: Evaluate = evaluate,
) -> Iterator[Step]:
    """Each step as soon as it is measured. `evaluate_clear` may hand over a finished evaluation."""
    if not (studies := _studies(experiments, progress, evaluate_clear)):
        return
    lead, *others = studies
    frame = typical_frame(studies)
    guards = _in_the_clear(lead, frame)
    yield replace(
        guards,
        title=_ERRS,
        story=_ERRS_STORY[lead.task],
        finding=lambda _: _mistakes(lead.clear.at(UNGUARDED_ALPHA)),
        note=f"The Tour picked {frame.name}, a test frame that the model was not trained on.",
        alpha=UNGUARDED_ALPHA,
        sides=(replace(guards.sides[0], bare=True),),
    )
    yield guards
    if lead.has_weather:
        yield from _in_weather(lead, frame)
    for study in others:
        step = _in_the_clear(study, frame if frame in study.test_frames else typical_frame([study]))
        yield replace(step, title=_OBJECTS, story=_OBJECTS_STORY)
    trusts = [Trust.of(study) for study in studies]
    yield Step(
        _CLOSE,
        tour_trust.conclusion(trusts),
        lambda _: tour_trust.caveats(trusts),
        tour_trust.KEY,
        lead.alpha,
        table=tour_trust.table(trusts),
    )


def _studies(
    experiments: Sequence[Experiment],
    progress: Progress = no_progress,
    evaluate_clear: Evaluate = evaluate,
) -> list[Study]:
    asked = {each.task: each for each in experiments}
    return [Study(asked[task], progress, evaluate_clear) for task in _GUARDS if task in asked]


def _in_the_clear(study: Study, frame: Entry) -> Step:
    task, alpha, own = study.task, study.alpha, study.test_frames[frame]
    note = (
        f"The Tour picked {frame.name}, {'a typical' if own.ordinary else 'a'} test frame that "
        f"neither trained nor calibrated the model. At α = {alpha:g} its coverage is "
        f"{own.coverage:.0%}, and the median frame's {own.median:.0%}."
    )
    side = Side(study.clear, Shot(frame), "Generated scene" * study.experiment.data.generated)
    finding = partial(_priced, study.clear)
    return Step(_GUARDS[task], _GUARDS_STORY[task], finding, note, alpha, _LAYERS[task], (side,))


def _in_weather(study: Study, frame: Entry) -> Iterator[Step]:
    (weather, breaks), alpha = study.breaking_weather(), study.alpha
    plain, name, shot = (
        study.in_weather(weather, Shift.NONE),
        in_words(weather),
        Shot(frame, weather),
    )
    aim = "promise" if study.clear.at(alpha).promise.holds else "aim"
    if breaks:
        outcome, why = f"In {name}, it breaks.", f"as one in which the {aim} does break"
    else:
        outcome, why = "No weather is shown to break it here.", "as the hardest that it tried"
    note = (
        f"The Tour picked simulated {weather.describe()} (severity {weather.severity:g} of "
        f"{SEVERITIES[-1]}) from measured results at α = {alpha:g}, {why}."
    ) + " The scene is generated." * study.experiment.data.generated
    story, side = (
        f"The {aim} was set in clear weather. {outcome}",
        Side(plain, shot, name.capitalize()),
    )
    step = Step(
        _WEATHER, story, partial(_measured, plain), note, alpha, _LAYERS[study.task], (side,)
    )
    yield step
    adaptive = study.in_weather(weather, Shift.ADAPTIVE)
    outcome = {
        Attainment.MET: "That repairs it, at a price." if breaks else "Here that only adds margin.",
        Attainment.WITHIN_CHANCE: "That comes close.",
        Attainment.MISSED: "Here that is not enough.",
    }.get(adaptive.at(alpha).attainment or Attainment.TRIVIAL, "Here that rules nothing out.")
    yield replace(
        step,
        title=_ADAPTS,
        story=f"Calibrated in weather too, it takes more care in hard frames. {outcome}",
        finding=partial(_priced, adaptive, before=plain),
        sides=(Side(plain, shot, "Calibrated in clear weather"), Side(adaptive, shot, "Adaptive")),
    )


def _mistakes(result: Result) -> str:
    where = f"On {result.n_test} test frames"
    if result.attainment in (None, Attainment.TRIVIAL):
        return f"{where}, its mistakes cannot be singled out: too few frames, or too weak a model."
    if result.experiment.task is Task.DETECTION:
        missed = 1 - result["coverage"]
        return f"{where}, its surest {price([result])} miss {missed:.1%} of objects."
    return f"{where}, it labels {result['silent_errors']:.1%} of pixels wrongly, with no warning."


def _measured(evaluation: Evaluation, alpha: float, before: Evaluation | None = None) -> str:
    result = evaluation.at(alpha)
    if result.attainment is None:
        return result.verdict()
    if result.promise.standing is Standing.TOO_FEW:
        return result.promise.reason
    boxes = result.experiment.task is Task.DETECTION
    covered = "objects are found" if boxes else "pixels include the right class"
    earlier = f" ({before.at(alpha)['coverage']:.1%} before)" if before else ""
    return (
        f"On {result.n_test} test frames, {result['coverage']:.1%} of {covered}{earlier}"
        f"{but([result])}, where "
        f"{percent(1 - alpha)} was asked for: {result.attainment}."
    )


def _priced(evaluation: Evaluation, alpha: float, before: Evaluation | None = None) -> str:
    return f"{_measured(evaluation, alpha, before)} The price: {price([evaluation.at(alpha)])}."
