"""The view of Failures that looks for wrong labels."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from cpviz.analysis.audit import ADVICE, Audit, Suspect, as_labelled, audit_labels
from cpviz.analysis.marks import Mark, Marks
from cpviz.analysis.mistakes import CORNERS
from cpviz.analysis.suspects import Kind
from cpviz.core.choices import Task
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.server.visitor import current_visitor
from cpviz.dashboard.state.background import PATIENCE_SECONDS, start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.gallery import Card, show_gallery
from cpviz.dashboard.widgets.messages import caption, empty_state, notice, reporting
from cpviz.dashboard.widgets.panels import csv_button, needs_labels, passing_choice
from cpviz.data.dataset import Image
from cpviz.render.disputes import crop_doubt
from cpviz.scoring.scorer import Shot

_SETTERS = "threshold"
_LISTS = {
    "all": "All suspects",
    Kind.MISSING: "Missing",
    Kind.SWAPPED: "Swapped",
    Kind.MISPLACED: "Misplaced",
    _SETTERS: "Set the threshold",
}


def show_audit(choices: Choices, task: Task) -> None:
    if needs_labels(choices, task):
        return
    experiment = as_labelled(choices.experiment(task))

    def work(job: Job[Audit]) -> None:
        job.value = audit_labels(experiment, job.progress)

    marks = Marks(current_visitor().folder / "marks", choices.dataset)
    toolbar, shown = st.container(horizontal=True, vertical_alignment="center"), "all"
    if task is Task.DETECTION:
        with toolbar:
            shown = passing_choice(
                st.segmented_control,
                "Suspects",
                "suspects",
                list(_LISTS),
                resets=["page"],
                format_func=_LISTS.get,
                required=True,
                label_visibility="collapsed",
                help="Labels that the model disputes, or the objects that cost the most boxes.",
            )
    if unreadable := marks.unreadable():
        notice(f"Marks that cannot be read are left as they are: {unreadable[0]}.", "warning")
    audit = _awaited("audit", ("audit", experiment), work)
    if (found := audit) and shown == _SETTERS:

        def price(job: Job[Audit]) -> None:
            job.value = found.priced(choices.alpha, job.progress)

        audit = _awaited("prices", ("prices", found, choices.alpha), price)
    if audit is None:
        return
    suspects = [each for each in audit.suspects if shown in ("all", each.doubt.kind)]
    suspects = [*audit.setters] if shown == _SETTERS else suspects
    with toolbar:
        st.space("stretch")
        csv_button(lambda: _table([_row(each, marks) for each in suspects]), "suspects")
        csv_button(lambda: _table(marks.rows()), "marks", "Save your marks as CSV")
    if shown == _SETTERS:
        caption(
            f"If all frames calibrate at α = {choices.alpha:g}, {audit.boxes_per_frame:.1f} boxes "
            "a frame are kept. An object costs those that would go if the model found it. Some "
            "cost only together, so each also shows what is left after it and those before."
        )
    else:
        blue = ", and blue is the model's box" * (task is Task.DETECTION)
        caption(f"{len(suspects)} suspects, the likeliest first. Red is in doubt{blue}.")
    if suspects:
        _gallery(choices, audit, suspects, marks)
    else:
        empty_state("Nothing is suspect", "The model disputes no label in this way.")
    frames = f"{len(audit.scales)} frames, without simulated weather."
    caption(" ".join([frames, "cpviz never changes your files.", ADVICE, *audit.notes()]))


def _awaited(slot: str, key: Hashable, work: Callable[[Job[Audit]], None]) -> Audit | None:
    run = start(slot, "Auditing", key, work)
    run.job.wait(PATIENCE_SECONDS)
    watch([run])
    if run.job.value is None and run.running:
        empty_state("Checking the labels", "The suspects appear once every frame is scored.")
    return run.job.value


def _gallery(choices: Choices, audit: Audit, suspects: Sequence[Suspect], marks: Marks) -> None:
    cards = [Card(Shot(each.entry), str(each), _detail(each), each.doubt.xyxy) for each in suspects]
    number = {id(card): at for at, card in enumerate(cards)}

    def draw(card: Card) -> Image:
        return crop_doubt(audit.scorer, card.shot, suspects[number[id(card)]].doubt)

    def ask(card: Card) -> None:
        # Named after the suspect, so that a late click never marks the one that took its place.
        suspect = suspects[number[id(card)]]
        key = f"mark-{number[id(card)]}-{suspect.frame}-{hash(card.xyxy)}"

        def store() -> None:
            with reporting():
                marks.set(suspect, st.session_state[key])

        st.session_state[key] = marks.of(suspect)
        st.segmented_control(
            "Whose error is it?",
            list(Mark),
            key=key,
            on_change=store,
            format_func=str.capitalize,
            size="small",
            label_visibility="collapsed",
            help="Your mark is kept. Press it again to take it back.",
        )

    show_gallery(choices, audit.scorer.task, cards, draw, audit, columns=5, below=ask)


def _detail(suspect: Suspect) -> str:
    if suspect.cost:
        return f"costs {suspect.cost.alone:z.1f} boxes, leaving {suspect.cost.left:.1f}"
    return f"score {suspect.doubt.score:.2f}"


def _row(suspect: Suspect, marks: Marks) -> dict[str, Any]:
    return suspect.row() | {"mark": marks.of(suspect)}


def _table(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """With a column for each corner."""
    flat = [
        {name: value for name, value in row.items() if not name.endswith("xyxy")}
        | dict(zip(CORNERS, row.get("xyxy", ()), strict=False))
        for row in rows
    ]
    return pd.DataFrame(flat, columns=None if flat else ["frame", "kind", "mark"])
