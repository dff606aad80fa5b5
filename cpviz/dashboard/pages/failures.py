"""The Failures page: the frames, classes and objects that go wrong."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from cpviz.analysis.failures import FEWEST_FRAMES, Failures, Ranking, hunt_failures
from cpviz.analysis.mistakes import CORNERS, FOUND_OUTCOMES, OUTCOMES
from cpviz.conformal.metrics import percent
from cpviz.core.choices import Task
from cpviz.core.classes import VOID
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.shell import one_task
from cpviz.dashboard.state import address
from cpviz.dashboard.state.background import PATIENCE_SECONDS, Run, start, watch
from cpviz.dashboard.state.calibrations import calibration_for
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.bookmarks import notebook_of
from cpviz.dashboard.widgets.gallery import Card, show_gallery
from cpviz.dashboard.widgets.messages import caption, empty_state, notice, show_promise
from cpviz.dashboard.widgets.panels import (
    choose_view,
    csv_button,
    current_theme,
    heading,
    latest,
    passing_choice,
    show_chart,
    title_row,
)
from cpviz.data.dataset import Image
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.verdicts import Standing
from cpviz.render.charts.failures import confusion_chart, slices_chart
from cpviz.render.crops import crop_object, mark_confusion
from cpviz.render.layers import Layer
from cpviz.render.overlays import draw_overlay, resized
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import Weather

_PICTURE_WIDTH = 560
_ALL_CLASSES = "*"
_VIEWS = {
    "frames": "Worst frames",
    "slices": "Weak spots",
    "confusion": "Confusions",
    "missed": "Missed objects",
    "bookmarks": "Bookmarks",
}
_ERROR_LAYERS = (Layer.ABSTAINED, Layer.SILENT_ERRORS, Layer.MISSED)
_LEGENDS = {
    Task.SEGMENTATION: "Red pixels are kept and wrong; on striped ones the model abstains.",
    Task.DETECTION: "Red boxes are missed objects.",
}
_RANKINGS = {
    Task.SEGMENTATION: {
        Ranking.SILENT: ("Silent errors", "{:.1%} of pixels kept and wrong"),
        Ranking.MISSED: ("Not covered", "{:.1%} of pixels not covered"),
        Ranking.ABSTAINED: ("Abstention", "{:.1%} of pixels abstained"),
        Ranking.DAMAGE: ("Weather damage", "{:.1%} of pixels lost to the weather"),
    },
    Task.DETECTION: {
        Ranking.MISSED: ("Missed objects", "{:.0f} missed"),
        Ranking.SILENT: ("False boxes", "{:.0f} false"),
        Ranking.ABSTAINED: ("Unsure boxes", "{:.0f} with several classes"),
        Ranking.DAMAGE: ("Weather damage", "{:.0f} lost to the weather"),
    },
}


@dataclass(frozen=True)
class _Page:
    choices: Choices
    task: Task
    scorer: Scorer
    calibration: Calibration

    @property
    def keeps_all(self) -> bool:
        return self.calibration.promise(self.choices.alpha).rules_nothing_out

    def show_none(self, title: str, text: str) -> None:
        if self.keeps_all:
            title, text = "Every box is kept", "That hides failures of this kind. Raise α."
        empty_state(title, text)

    def show_frames(
        self,
        cards: Sequence[Card],
        class_name: str | None = None,
        boxes: bool = False,
        columns: int = 3,
    ) -> None:
        """With `class_name`, only its pixels are marked as wrong. `boxes` adds the model's own."""
        layers = (*_ERROR_LAYERS, Layer.BOXES) if boxes else _ERROR_LAYERS
        scorer, calibration, alpha = self.scorer, self.calibration, self.choices.alpha

        def draw(card: Card) -> Image:
            scored = scorer.scored(card.shot)
            if class_name and (mask := scored.frame.mask) is not None:
                own = np.where(mask == scorer.labelling.classes.index(class_name), mask, VOID)
                scored = replace(scored, frame=replace(scored.frame, mask=own))
            inspection = Inspection.of(scored, calibration)
            return draw_overlay([inspection], alpha, layers, _PICTURE_WIDTH)

        style = (scorer, calibration.key, alpha, class_name, layers)
        show_gallery(self.choices, self.task, cards, draw, style, columns)

    def show_confused(self, cards: Sequence[Card], cell: tuple[str, str]) -> None:
        if self.task is Task.DETECTION:
            return self.show_frames(cards, boxes=cell[1] in OUTCOMES[:FOUND_OUTCOMES], columns=1)
        true, said = map(self.scorer.labelling.classes.index, cell)

        def draw(card: Card) -> Image:
            return mark_confusion(self.scorer.scored(card.shot), true, said, _PICTURE_WIDTH)

        return show_gallery(self.choices, self.task, cards, draw, (self.scorer, cell), columns=1)


def show_failures(choices: Choices) -> None:
    with title_row("Where does it fail?"):
        views = st.container(width="content")
        task = one_task(choices)
    with views:
        offered = [each for each in _VIEWS if each != "missed" or task is Task.DETECTION]
        view = choose_view({each: _VIEWS[each] for each in offered}, "Ways to look for failures.")
    if view == "bookmarks":
        return _bookmarks(choices, task)
    applied = calibration_for(choices, task)
    calibrating = [applied.run] if applied.run else []
    if applied.calibration is None:
        watch(calibrating, stale=applied.is_stale)
        return empty_state("No thresholds yet", f"Failures are judged by them. {applied.origin}")
    page = _Page(choices, task, applied.scorer, applied.calibration)
    run = _start_hunt(page)
    failures = run.job.value

    def stale() -> bool:
        # The ranking is renewed as the frames double, so that it does not shuffle under the hand.
        now, shown = (each.scored if each else 0 for each in (run.job.value, failures))
        return applied.is_stale() or now.bit_length() != shown.bit_length()

    watch([run, *calibrating], stale=stale, seconds=1)
    if (promise := page.calibration.promise(choices.alpha)).rules_nothing_out:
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
        _show_view(page, failures, view)
        scored = f"{failures.scored} frames at α = {choices.alpha:g}."
        caption(" ".join([scored, applied.origin, *failures.omissions.notes()]))
    elif run.running:
        empty_state("Looking through the frames", "The worst ones appear here as they are found.")
    return None


def _start_hunt(page: _Page) -> Run[Failures]:
    choices, scorer, calibration = page.choices, page.scorer, page.calibration
    frames = (scorer, choices.dataset, choices.limit, choices.weather)
    key = (frames, calibration.key, choices.alpha)

    def hunt(job: Job[Failures]) -> Iterator[Failures]:
        return hunt_failures(*frames, calibration, choices.alpha, job.progress)

    run = start("failures", "Looking for failures", ("failures", key), latest(hunt))
    run.job.wait(PATIENCE_SECONDS)
    return run


def _show_view(page: _Page, failures: Failures, view: str) -> None:
    if view == "frames":
        _worst_frames(page, failures)
    elif not failures.labelled:
        empty_state(
            "This view needs labels",
            f"No {page.task} labels were found, so right cannot be told from wrong. "
            "The worst frames can still be ranked by abstention and by weather damage.",
        )
    else:
        {"slices": _slices, "confusion": _confusion, "missed": _missed}[view](page, failures)


def _class_filter(failures: Failures) -> str | None:
    chosen = passing_choice(
        st.selectbox,
        "Class",
        "class",
        [_ALL_CLASSES, *sorted(set(failures.classes))],
        resets=["page"],
        format_func=lambda name: "All classes" if name == _ALL_CLASSES else name,
        width=200,
        help="Count only this true class, or this predicted class where there are no labels.",
    )
    return None if chosen == _ALL_CLASSES else chosen


def _worst_frames(page: _Page, failures: Failures) -> None:
    words = _RANKINGS[page.task]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        ranking = passing_choice(
            st.selectbox,
            "Rank by",
            "rank",
            [each for each in words if each in failures.rankings or each is Ranking.DAMAGE],
            resets=["page"],
            format_func=lambda each: words[each][0],
            width=200,
            help="Weather damage is what the model gets in clear weather and loses in the chosen "
            "one. Errors need labels.",
        )
        class_name = _class_filter(failures)
        ranked = failures.ranked(ranking, class_name)
        caption(_LEGENDS[page.task])
        rows = [(entry.name, value) for entry, value in ranked]
        csv_button(lambda: pd.DataFrame(rows, columns=["frame", str(ranking)]), "worst frames")
    if ranking not in failures.rankings:
        empty_state("Choose a weather", "Pick fog, rain, snow or night in the sidebar.")
    elif not ranked:
        page.show_none("Nothing found", "No scored frame has this failure. Try another class or α.")
    else:
        weather, spell = page.choices.weather, words[ranking][1].format
        cards = [Card(Shot(entry, weather), spell(value)) for entry, value in ranked]
        page.show_frames(cards, class_name, boxes=ranking is not Ranking.MISSED)


def _slices(page: _Page, failures: Failures) -> None:
    boxes, alpha = page.task is Task.DETECTION, page.choices.alpha
    worst = [
        f"{row.by} “{row.slice}”, {row.coverage:.0%} covered "
        f"({f'{row.items} objects in ' * boxes}{row.frames} frames)"
        for row in failures.worst_slices.itertuples()
    ]
    if worst:
        short = page.keeps_all or failures.worst_slices["coverage"].min() < 1 - alpha
        notice(f"{'; '.join(worst)}.", "warning" if short else "good", "Weakest:")
    caption(
        f"The promise of {percent(1 - alpha)} (dashed) is an average, so a slice may fall below "
        f"it. Brackets count {'objects' if boxes else 'regions: a class in a frame, of any size'}. "
        f"Hatched bars come from fewer than {FEWEST_FRAMES} frames: read little into them."
    )
    groups = failures.slices.groupby("by", sort=False)
    left, right = st.columns(2, gap="medium")
    for by, rows in groups:
        with left if by == "class" else right:
            st.markdown(f"**By {by}**")
            show_chart(slices_chart(rows, alpha, current_theme()), f"Coverage by {by}")
    csv_button(lambda: failures.slices, "slices")


def _confusion(page: _Page, failures: Failures) -> None:
    cells, boxes = failures.confusion, page.task is Task.DETECTION
    cell = address.read("true"), address.read("said")
    if not failures.confused(*cell):
        commonest = cells.sort_values(["right", "count"], ascending=[True, False]).iloc[0]
        cell = commonest["class"], commonest["said"]

    def choose(point: Mapping[str, Any]) -> None:
        true, said = (point["customdata"][index] for index in (0, 1))
        address.write(true=true, said=said, page=None)

    left, right = st.columns([2, 1], gap="medium")
    with left:
        heading(
            "What is taken for what",
            "Objects of each class, by what became of them. Click a cell to see its frames."
            if boxes
            else "Each row splits a class's pixels, in percent. Click a cell to see its frames.",
        )
        show_chart(confusion_chart(failures, cell, current_theme()), "Confusion matrix", choose)
        csv_button(lambda: cells, "confusion")
    with right:
        unit, weather = "in this frame" if boxes else "pixels", page.choices.weather
        confused = failures.confused(*cell)
        notice(f"in {len(confused)} frames", title=" → ".join(cell))
        cards = [Card(Shot(entry, weather), f"{count:,.0f} {unit}") for entry, count in confused]
        page.show_confused(cards, cell)


def _missed(page: _Page, failures: Failures) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        missed = failures.missed_objects(_class_filter(failures))
        caption(f"{len(missed)} without a box of their class, largest first.")
        table = missed[[*CORNERS]].assign(
            frame=[failures.entries[index].name for index in missed["frame"]],
            name=[failures.classes[index] for index in missed["class"]],
        )
        csv_button(lambda: table[["frame", "name", *CORNERS]], "missed objects")
    if missed.empty:
        page.show_none("No object was missed", "Raise α or add weather to see the first ones go.")
        return
    cards = [
        Card(
            Shot(failures.entries[row["frame"]], page.choices.weather),
            f"{failures.classes[row['class']]}, {row['size']:.0f} px",
            xyxy=tuple(row[corner] for corner in CORNERS),
        )
        for row in missed.to_dict("records")
    ]

    def draw(card: Card) -> Image:
        return crop_object(card.shot.load().image, card.xyxy)

    show_gallery(page.choices, page.task, cards, draw, "crops", columns=6)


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
        return resized(card.shot.load().image, _PICTURE_WIDTH)

    show_gallery(choices, task, cards, draw, "bookmarks")
