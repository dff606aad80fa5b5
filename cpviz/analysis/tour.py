"""The Tour: the idea as a talk, told from measured results. The page and the report show it.

Its α, frame and weather are picked from the results, and depend on no slider.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cpviz.analysis import tour_trust
from cpviz.analysis.tour_study import TRIED, UNGUARDED_ALPHA, Evaluate, Study, in_words
from cpviz.analysis.tour_trust import Table, Trust, price
from cpviz.conformal.metrics import percent
from cpviz.core.choices import Shift, Task
from cpviz.core.progress import Progress, no_progress
from cpviz.data.dataset import Entry
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.results import Attainment, Result
from cpviz.evaluation.running import evaluate
from cpviz.scoring.scorer import Scorer, Shot

MOST_STEPS = 6
_ERRS, _WEATHER, _ADAPTS = "The model errs", "Weather tests the promise", "Calibration adapts"
_OBJECTS, _CLOSE = "The same for objects", "Where to trust it"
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
    Task.SEGMENTATION: "Labelled examples show how sure the model must be. Where it is less sure, "
    "it abstains and offers several answers: the stripes.",
    Task.DETECTION: "Labelled examples show how faint a box must still be kept, so that few "
    "objects are missed. The price is more boxes.",
}


@dataclass(frozen=True)
class Side:
    """A picture to draw: `Scene([side.inspection()], side.caption, [side.evaluation])`."""

    evaluation: Evaluation
    shot: Shot
    caption: str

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
    """What was measured at an α. The closing step has no slider, and ignores it."""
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
        return self.steps[-1].finding(self.steps[-1].alpha) if self.steps else ""


def plan_tour(experiments: Sequence[Experiment], progress: Progress = no_progress) -> Tour:
    """From one experiment a task. Their weather, rule and shift method are set aside.

    Classification has no tour, and gives no steps.
    """
    return Tour(tuple(tour_steps(experiments, progress)))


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
    frame, picked = _pick_frame(lead, others)
    guards = _in_the_clear(lead, frame, picked)
    yield replace(
        guards,
        title=_ERRS,
        story=_ERRS_STORY[lead.task],
        finding=partial(_mistakes, lead.clear),
        alpha=UNGUARDED_ALPHA,
    )
    yield guards
    if lead.has_weather:
        yield from _in_weather(lead, frame)
    for study in others:
        own = (frame, picked) if frame in study.test_frames else _pick_frame(study, [])
        step = _in_the_clear(study, *own)
        yield replace(step, title=_OBJECTS, story=f"The same works for a detector. {step.story}")
    trusts = [Trust.of(study) for study in studies]
    yield Step(
        _CLOSE,
        "So where can it be trusted, and at what price?",
        lambda _: tour_trust.conclusion(trusts),
        tour_trust.caveats(trusts),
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


def _pick_frame(study: Study, others: Sequence[Study]) -> tuple[Entry, str]:
    frame, own, median = study.typical_frame({at for each in others for at in each.test_frames})
    items = "objects" if study.task is Task.DETECTION else "pixels"
    return frame, (
        f"The Tour picked {frame.name} as a typical test frame: {own:.0%} of its {items} are "
        f"covered, and {median:.0%} in the median one. It neither trained nor calibrated the model."
    )


def _side(evaluation: Evaluation, frame: Entry, *words: str) -> Side:
    experiment = evaluation.experiment
    parts = [*words, *["Generated scene"] * (experiment.data.generated and not words)]
    return Side(evaluation, Shot(frame, experiment.weather), " · ".join(parts))


def _in_the_clear(study: Study, frame: Entry, picked: str) -> Step:
    task, sides = study.task, (_side(study.clear, frame),)
    finding = partial(_measured, study.clear)
    return Step(
        _GUARDS[task], _GUARDS_STORY[task], finding, picked, study.alpha, _LAYERS[task], sides
    )


def _in_weather(study: Study, frame: Entry) -> Iterator[Step]:
    (weather, breaks), alpha = study.breaking_weather(), study.alpha
    plain, name = study.in_weather(weather, Shift.NONE), in_words(weather)
    aim = "promise" if study.clear.at(alpha).promise.holds else "target"
    if breaks:
        outcome = f"In {name} the model is surer than it should be, and the {aim} breaks."
        why = f"as one in which the {aim} does break"
    else:
        outcome = f"Nothing backs that in {name}, though no weather is shown to break it here."
        why = "as the hardest that it tried"
    note = (
        f"The Tour picked simulated {weather.describe()} (severity {weather.severity:g} of "
        f"{TRIED[-1].severity:g}) from measured results at α = {alpha:g}, {why}."
    )
    story = f"The {aim} was set in clear weather. {outcome}"
    labels = [f"Simulated {name}", *["Generated scene"] * study.experiment.data.generated]
    sides = (_side(plain, frame, *labels),)
    step = Step(_WEATHER, story, partial(_measured, plain), note, alpha, _LAYERS[study.task], sides)
    yield step
    adaptive = study.in_weather(weather, Shift.ADAPTIVE)
    story = {
        Attainment.MET: "That repairs it, at a price." if breaks else "Here that only adds margin.",
        Attainment.WITHIN_CHANCE: "That brings it close to the target.",
        Attainment.MISSED: "Here even that is not enough.",
    }.get(adaptive.at(alpha).attainment or Attainment.TRIVIAL, "Here it rules too little out.")
    yield replace(
        step,
        title=_ADAPTS,
        story=f"Calibrated in simulated weather too, it grows more careful as a frame gets harder. "
        f"{story}",
        finding=partial(_measured, adaptive, before=plain),
        sides=(
            _side(plain, frame, "Calibrated in clear weather"),
            _side(adaptive, frame, "Adaptive calibration"),
        ),
    )


def _mistakes(evaluation: Evaluation, alpha: float) -> str:
    result = evaluation.at(alpha)
    if result.attainment in (None, Attainment.TRIVIAL):
        return _measured(evaluation, alpha)
    if result.experiment.task is Task.DETECTION:
        return f"{_where(result)}, {1 - result['coverage']:.1%} of objects are missed."
    return f"{_where(result)}, {result['silent_errors']:.1%} of pixels get one answer, a wrong one."


def _measured(evaluation: Evaluation, alpha: float, before: Evaluation | None = None) -> str:
    result = evaluation.at(alpha)
    if result.attainment is None:
        return result.verdict()
    covered = f"{result['coverage']:.1%} of "
    if result.experiment.task is Task.DETECTION:
        covered += "objects are found"
    else:
        covered += "pixels keep the right answer"
    earlier = f" ({before.at(alpha)['coverage']:.1%} before)" if before else ""
    return (
        f"{_where(result)}, {covered}{earlier}, where {percent(1 - alpha)} was asked for: "
        f"{result.attainment}. The price: {price([result])}."
    )


def _where(result: Result) -> str:
    return f"On {result.n_test} test frames"
