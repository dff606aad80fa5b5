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
from cpviz.dashboard.state.calibrations import Calibrated, calibration_for
from cpviz.dashboard.state.choices import Choices
from cpviz.data.dataset import Entry
from cpviz.render.viewer.payload import scene_payload
from cpviz.render.viewer.scene import Measured, Preview, Reading, Scene
from cpviz.scoring.scorer import Scorer, Shot, View
from cpviz.scoring.setups import Setup

_QUICK_MODEL_SECONDS = 0.15
_DRAWING_SECONDS = 0.2


@dataclass(frozen=True)
class Staged:
    scene: Scene
    calibrations: Mapping[Task, Calibrated]
    """For each task whose model is on disk, also if its reading is still awaited."""
    awaited: Sequence[Run[Any]]
    """The models that have yet to see this frame."""


def stage(choices: Choices, caption: str = "", slot: str = "calibration") -> Staged:
    """Wait for the first task's model only: the picture should not wait for the detector."""
    shot, (first, *others) = choices.shot, choices.tasks
    recent_view(choices.scorer(first), shot)
    found, ready, awaited = [first], {first}, []
    for task in others:
        run = _fetch_model(choices.setups[task], slot)
        if _ends_soon(run):
            found.append(task)
            scorer = choices.scorer(task)
            if scorer.has_view(shot) or _ends_soon(run := _score_ahead(scorer, shot, slot)):
                ready.add(task)
                continue
        awaited.append(run)
    calibrations = {task: calibration_for(choices, task, slot) for task in found}
    shown = [each for task, each in calibrations.items() if task in ready]
    own = (each.findings for each in shown)
    measured = [Measured.of(findings) for findings in own if findings and findings.has_results]
    waiting = ["Looking for objects…"] * any(run.was_running for run in awaited)
    caption = " · ".join(filter(None, (caption, *waiting)))
    scene = Scene([_reading(each, shot) for each in shown], caption, measured)
    return Staged(scene, calibrations, awaited)


def prefetch(choices: Choices, sides: Sequence[Staged]) -> None:
    """Have the next and the previous frame ready before an arrow key asks for them."""

    def prepare(entry: Entry) -> None:
        # A frame's problem is shown once the frame is.
        with suppress(CpvizError):
            for side in sides:
                shot = Shot(entry, side.scene.readings[0].shot.weather)
                for each in side.calibrations.values():
                    if not each.scorer.has_view(shot):
                        each.scorer.view(shot, urgent=False)
                scene_payload(Scene([_reading(each, shot) for each in side.calibrations.values()]))

    entries = choices.dataset.entries
    near = [entries[at] for at in (choices.frame + 1, choices.frame - 1) if 0 <= at < len(entries)]
    # Drawing the frame that was asked for comes first.
    do_ahead(partial(time.sleep, _DRAWING_SECONDS), *(partial(prepare, each) for each in near))


def step_frames(choices: Choices, steps: int) -> None:
    """From the frame in the address, which is ahead of `choices` while keys come quickly."""
    names = [entry.name for entry in choices.dataset.entries]
    frame = address.parsed("frame", 0, names.index) + steps
    address.write(frame=names[min(max(frame, 0), len(names) - 1)])


def _ends_soon(run: Run[None]) -> bool:
    run.job.wait(_QUICK_MODEL_SECONDS)
    return run.job.finished


def _fetch_model(setup: Setup, slot: str) -> Run[None]:
    def work(job: Job[None]) -> None:
        job.progress("Fetching the model", 0, 1)
        setup.card()

    return start(f"{slot}-model-{setup.task}", setup.task.capitalize(), ("model", setup), work)


def _score_ahead(scorer: Scorer, shot: Shot, slot: str) -> Run[None]:
    def work(job: Job[None]) -> None:
        job.progress("Looking at this frame", 0, 1)
        scorer.view(shot)

    task = scorer.setup.task
    return start(f"{slot}-frame-{task}", task.capitalize(), ("view", scorer.key(shot)), work)


def _reading(calibrated: Calibrated, shot: Shot) -> Reading:
    view = recent_view(calibrated.scorer, shot)
    return calibrated.inspect(shot, view) or Preview(calibrated.scorer, shot, view)


def recent_view(scorer: Scorer, shot: Shot) -> View:
    """`scorer.view`, without reading and weathering the frame again at each run of a page."""
    return _view_by_content(scorer, shot, scorer.key(shot))


@lru_cache(maxsize=16)
def _view_by_content(scorer: Scorer, shot: Shot, content_key: str) -> View:
    return scorer.view(shot)
