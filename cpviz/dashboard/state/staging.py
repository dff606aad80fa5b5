"""From the choices to a scene in the viewer."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.state import address
from cpviz.dashboard.state.background import Run, do_ahead, start
from cpviz.dashboard.state.calibrations import Applied, apply_selection, selection_for
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.demo import is_prepared, one_click_from, prepared_evaluation
from cpviz.data.dataset import Entry
from cpviz.evaluation.setting import Setting
from cpviz.render.viewer.payload import scene_payload
from cpviz.render.viewer.scene import Scene
from cpviz.scoring.scorer import Scored, Scorer, Shot
from cpviz.scoring.sources import open_model

_QUICK_MODEL_SECONDS = 0.15
_DRAWING_SECONDS = 0.2


@dataclass(frozen=True)
class Staged:
    scene: Scene
    calibrations: Mapping[Task, Applied]
    """For each task whose model is known, also if its prediction is still awaited."""
    awaited: Sequence[Run[Any]]
    """The models that have yet to see this frame."""


def stage(choices: Choices, caption: str = "", slot: str = "calibration") -> Staged:
    """Wait for the first task's model only, and for no download: the scene may have no part yet."""
    shot, selections, ready, awaited = choices.shot, {}, set(), []
    for task in choices.tasks:
        is_first = task is choices.tasks[0]
        if not is_first and not _ends_soon(run := _fetch_model(choices, task, slot)):
            awaited.append(run)
            continue
        selections[task] = selection_for(choices, task)
        if waiting := await_frame(selections[task].scorer, shot, slot, patient=is_first):
            awaited.append(waiting)
        else:
            ready.add(task)
    calibrations = {task: apply_selection(each, slot) for task, each in selections.items()}
    shown = [each for task, each in calibrations.items() if task in ready]
    measured = [each.evaluation for each in shown if each.evaluation]
    pending = [f"{run.title} is on its way…" for run in awaited if run.was_running]
    caption = " · ".join(filter(None, (caption, *pending)))
    scene = Scene([_drawn(each, shot) for each in shown], caption, measured)
    return Staged(scene, calibrations, awaited)


def await_frame(scorer: Scorer, shot: Shot, slot: str, patient: bool = True) -> Run[None] | None:
    """The job that the page must watch before it can draw the shot, if there is one."""
    if patient and not scorer.needs_download(shot):
        recently_scored(scorer, shot)
    elif not scorer.has_prediction(shot):
        run = _score_ahead(scorer, shot, slot)
        return None if _ends_soon(run) else run
    return None


def prefetch(choices: Choices, sides: Sequence[Staged]) -> None:
    """Have the next and the previous frame ready before an arrow key asks for them.

    The prepared scenes also get the weathers and modes that one click reaches.
    """

    def prepare(entry: Entry) -> None:
        # A frame's problem is shown once the frame is.
        with suppress(CpvizError):
            for side in sides:
                shot = Shot(entry, side.scene.parts[0].shot.weather)
                if any(each.scorer.needs_download(shot) for each in side.calibrations.values()):
                    return
                for each in side.calibrations.values():
                    if not each.scorer.has_prediction(shot):
                        each.scorer.scored(shot, urgent=False)
                scene_payload(Scene([_drawn(each, shot) for each in side.calibrations.values()]))

    entries = choices.dataset.entries
    near = [entries[at] for at in (choices.frame + 1, choices.frame - 1) if 0 <= at < len(entries)]
    chores = [partial(prepare, each) for each in near]
    if choices.dataset.costly_frames:
        clicks = zip(
            *(one_click_from(choices.setting(task)) for task in choices.tasks), strict=True
        )
        chores = [
            *(partial(_evaluate_if_prepared, one) for each in clicks for one in each),
            *chores,
        ]
    # Drawing the frame that was asked for comes first.
    do_ahead(partial(time.sleep, _DRAWING_SECONDS), *chores)


def _evaluate_if_prepared(setting: Setting) -> None:
    with suppress(CpvizError):
        if is_prepared(experiment := setting.experiment()):
            prepared_evaluation(experiment)


def step_frames(choices: Choices, steps: int) -> None:
    """From the frame in the address, which is ahead of `choices` while keys come quickly."""
    names = [entry.name for entry in choices.dataset.entries]
    frame = address.parsed("frame", 0, names.index) + steps
    address.write(frame=names[min(max(frame, 0), len(names) - 1)])


def _ends_soon(run: Run[None]) -> bool:
    run.job.wait(_QUICK_MODEL_SECONDS)
    return run.job.finished


def _fetch_model(choices: Choices, task: Task, slot: str) -> Run[None]:
    wanted = (task, choices.models[task], choices.dataset, choices.prompts[task])

    def work(job: Job[None]) -> None:
        job.progress("Fetching the model", 0, 1)
        open_model(*wanted)

    return start(f"{slot}-model-{task}", task.capitalize(), ("model", wanted), work)


def _score_ahead(scorer: Scorer, shot: Shot, slot: str) -> Run[None]:
    def work(job: Job[None]) -> None:
        job.progress("Looking at this frame", 0, 1)
        scorer.scored(shot)

    task = scorer.task
    return start(f"{slot}-frame-{task}", task.capitalize(), ("view", scorer.key(shot)), work)


def _drawn(applied: Applied, shot: Shot) -> Scored:
    return applied.inspect(recently_scored(applied.scorer, shot))


def recently_scored(scorer: Scorer, shot: Shot) -> Scored:
    """`scorer.scored`, without reading and weathering the frame again at each run of a page."""
    return _scored_by_content(scorer, shot, scorer.key(shot))


@lru_cache(maxsize=16)
def _scored_by_content(scorer: Scorer, shot: Shot, content_key: str) -> Scored:
    return scorer.scored(shot)
