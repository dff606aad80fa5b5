"""The Failures page: the frames, classes and objects that go wrong."""

from collections.abc import Iterator

import pandas as pd
import streamlit as st

from cpviz.analysis.failures import Failures, hunt_failures
from cpviz.core.choices import Task
from cpviz.dashboard.pages import failures_kinds, failures_views
from cpviz.dashboard.pages.audit import show_audit
from cpviz.dashboard.pages.failures_cards import PICTURE_WIDTH, Page
from cpviz.dashboard.pages.failures_filter import NARROWING, filter_row, follow_cell_link
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.shell import one_task
from cpviz.dashboard.state import address
from cpviz.dashboard.state.background import Run, patience, start, watch
from cpviz.dashboard.state.calibrations import calibration_for
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.bookmarks import notebook_of
from cpviz.dashboard.widgets.gallery import Card, show_gallery
from cpviz.dashboard.widgets.messages import caption, empty_state, notice, show_promise
from cpviz.dashboard.widgets.panels import choose_view, csv_button, heading, latest, title_row
from cpviz.data.dataset import Image
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.verdicts import Standing
from cpviz.render.overlays import resized
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import Weather

_VIEWS = {
    "frames": "Worst frames",
    "slices": "Weak spots",
    "kinds": "Kinds",
    "confusion": "Confusions",
    "missed": "Missed objects",
    "false": "False boxes",
    "audit": "Audit the labels",
    "bookmarks": "Bookmarks",
}
_LABELLED_VIEWS = {
    "slices": failures_views.weak_spots,
    "kinds": failures_kinds.kinds,
    "confusion": failures_views.confusions,
    "missed": failures_views.missed,
    "false": failures_views.false_boxes,
}


def show_failures(choices: Choices) -> None:
    follow_cell_link()
    with title_row("Where does it fail?"):
        task = one_task(choices)
    offered = dict(_VIEWS)
    if task is not Task.DETECTION:
        offered["missed"] = "Wrong regions"
        del offered["false"]
    view = choose_view(offered, "Ways to look for failures.", NARROWING)
    if view == "audit":
        return show_audit(choices, task)
    if view == "bookmarks":
        return _bookmarks(choices, task)
    applied = calibration_for(choices, task)
    calibrating = [applied.run] if applied.run else []
    if (calibration := applied.calibration) is None:
        watch(calibrating, stale=applied.is_stale)
        return empty_state("No thresholds yet", f"Failures are judged by them. {applied.origin}")
    run = _start_hunt(choices, applied.scorer, calibration)
    run.job.wait(patience(applied.evaluation.experiment if applied.evaluation else None))
    failures = run.job.value

    def stale() -> bool:
        # The ranking is renewed as the frames double, so that it does not shuffle under the hand.
        now, shown = (each.scored if each else 0 for each in (run.job.value, failures))
        return applied.is_stale() or now.bit_length() != shown.bit_length()

    watch([run, *calibrating], stale=stale, seconds=1)
    if (promise := calibration.promise(choices.alpha)).rules_nothing_out:
        show_promise(promise)
        # Confusions between classes need no threshold, nor do objects that no box reaches.
        unreachable = promise.standing is Standing.UNREACHABLE
        if not unreachable and (view, task) != ("confusion", Task.SEGMENTATION):
            return empty_state(
                "These thresholds rule nothing out",
                "Every class or box is kept, so this view would hide the failures. Raise α, or "
                f"score more frames. {applied.origin}",
            )
    if failures:
        chosen = failures.where(filter_row(failures))
        _show_view(Page(choices, applied.scorer, calibration, failures, chosen), view)
        scored = f"{failures.scored} frames at α = {choices.alpha:g}."
        caption(" ".join([scored, applied.origin, *failures.omissions.notes()]))
    elif run.running:
        empty_state("Looking through the frames", "The worst ones appear here as they are found.")
    return None


def _start_hunt(choices: Choices, scorer: Scorer, calibration: Calibration) -> Run[Failures]:
    frames = (scorer, choices.dataset, choices.limit, choices.weather)
    key = (frames, calibration.key, choices.alpha)

    def hunt(job: Job[Failures]) -> Iterator[Failures]:
        return hunt_failures(*frames, calibration, choices.alpha, job.progress)

    return start("failures", "Looking for failures", ("failures", key), latest(hunt))


def _show_view(page: Page, view: str) -> None:
    if address.read("like"):
        failures_kinds.similar(page)
    elif view == "frames":
        failures_views.worst_frames(page)
    elif page.whole.labelled:
        _LABELLED_VIEWS[view](page)
    else:
        empty_state(
            "This view needs labels",
            f"No {page.task} labels were found, so right cannot be told from wrong. "
            "The worst frames can still be ranked by abstention and by weather damage.",
        )


def _bookmarks(choices: Choices, task: Task) -> None:
    """Plain pictures, so that they wait for no model and no calibration."""
    notebook = notebook_of(choices)
    for problem in notebook.problems():
        notice(problem, "warning")
    if not (notes := notebook.notes()):
        empty_state(
            "No bookmarks yet", "Press Note under a frame to keep it here, with your words."
        )
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        heading("Your bookmarks", "Each in the weather it was made in.")
        csv_button(lambda: pd.DataFrame(notebook.rows()), "bookmarks", "Save the notes as CSV")
    cards = [
        Card(
            Shot(entry, Weather.parse(note.weather)),
            note.text or "No note",
            note.weather,
            note=note,
        )
        for entry, note in notes
    ]

    def draw(card: Card) -> Image:
        return resized(card.shot.load().image, PICTURE_WIDTH)

    show_gallery(choices, task, cards, draw, "bookmarks")
