"""Running the calibration that applies to the frames on screen, and following it as it grows."""

from dataclasses import dataclass, replace

from cpviz.core.choices import Difficulty, Task
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.state import datasets
from cpviz.dashboard.state.background import Run, start_evaluation
from cpviz.dashboard.state.choices import Choices
from cpviz.data.dataset import Dataset
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.calibration_file import load_calibration
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.selection import Selection, borrowing, origin_of
from cpviz.evaluation.setting import Setting
from cpviz.models.training.vae import SHIPPED
from cpviz.scoring.scorer import Scored, Scorer


@dataclass(frozen=True)
class Applied:
    """What one run of a page draws a task with."""

    scorer: Scorer
    calibration: Calibration | None
    """None while the first frames are being scored: show the prediction and its entropy."""
    origin: str
    """Where it came from, in words. Always show it."""
    run: Run[Evaluation] | None = None
    """Pass it to `background.watch`, with `is_stale`."""
    evaluation: Evaluation | None = None
    """The one that gave the calibration."""
    passed_over: Evaluation | None = None
    """The run's own, if it had too few frames to draw with."""

    def inspect(self, scored: Scored) -> Scored:
        return Inspection.of(scored, self.calibration) if self.calibration else scored

    def is_stale(self) -> bool:
        """Whether the run has a better calibration by now."""
        return self.run is not None and _settled(self.run) is not (
            self.evaluation or self.passed_over
        )


def opened(name: str, difficulty: Difficulty) -> Calibration | Dataset:
    """What the address names to calibrate on, if this visitor may open it."""
    if not datasets.is_calibration_file(name):
        return datasets.open_source(name, difficulty)
    file = load_calibration(datasets.locate(name))
    if file.origin.vae not in SHIPPED:
        Hosting.current().reach(file.origin.vae)
    return file


def setting_for(choices: Choices, task: Task) -> Setting:
    name = choices.calibrate_on.get(task)
    chosen = opened(name, choices.difficulty) if name else None
    return replace(choices.setting(task), calibrate_on=chosen)


def selection_for(choices: Choices, task: Task) -> Selection:
    selection = setting_for(choices, task).selection(datasets.open_source(datasets.SCENES))
    return replace(selection, alpha=choices.alpha)


def apply_selection(selection: Selection, slot: str = "calibration") -> Applied:
    scorer, experiment, remarks = selection.scorer, selection.experiment, [*selection.remarks]
    calibration, origin, run, evaluation = selection.ready, selection.origin, None, None
    if experiment:
        run = start_evaluation(f"{slot}-{scorer.task}", scorer.task.capitalize(), experiment)
        # Read before the value, so that a run that ends in between is not taken for an empty one.
        error, name = run.job.error, experiment.data.name
        if evaluation := _settled(run):
            if larger := selection.instead_of(evaluation):
                other = apply_selection(larger, f"{slot}-larger")
                return other if other.run else replace(other, run=run, passed_over=evaluation)
            calibration, origin = evaluation.calibration, origin_of(evaluation)
        elif error and not scorer.source.is_fetched:
            origin = origin or "Calibrating needs the model."
        elif error:
            scenes = datasets.open_source(datasets.SCENES)
            remarks.append(f"{name} cannot calibrate. {error}")
            if not (calibration or experiment.data is scenes or experiment.source.fixed):
                lent = borrowing(replace(experiment, test_data=None), scenes, tested=False)
                borrowed = replace(selection, experiment=lent, remarks=tuple(remarks))
                return apply_selection(borrowed, f"{slot}-borrowed")
        elif calibration:
            origin += " It stands in until these frames have calibrated."
        else:
            origin = f"Calibrating on {name}."
    return Applied(scorer, calibration, " ".join([*remarks, origin]).strip(), run, evaluation)


def calibration_for(choices: Choices, task: Task) -> Applied:
    return apply_selection(selection_for(choices, task))


def _settled(run: Run[Evaluation]) -> Evaluation | None:
    return run.job.value and run.job.value.settled
