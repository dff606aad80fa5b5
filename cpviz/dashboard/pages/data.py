"""The Data page: what the chosen data holds, and the ways to add more."""

from itertools import islice

import streamlit as st

from cpviz.core.choices import Task
from cpviz.core.errors import FrameError
from cpviz.dashboard.pages.data_adding import add_data, list_uploads
from cpviz.dashboard.pages.data_classes import ask_about_labels, map_classes, offer_reset
from cpviz.dashboard.pages.data_fitting import offer_fitting
from cpviz.dashboard.pages.data_preparing import offer_preparing
from cpviz.dashboard.shell import link
from cpviz.dashboard.state import datasets
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption, heading, notice, reporting
from cpviz.data.class_file import ClassQuestion
from cpviz.data.dataset import Dataset
from cpviz.render.overlays import to_jpeg
from cpviz.scoring.stamps import StampedDataset

_THUMBNAILS = 3
_THUMBNAIL_WIDTH = 480


def show_data(choices: Choices) -> None:
    current, adding = st.columns([3, 2], gap="large")
    with adding, reporting():
        st.subheader("Add data", anchor=False)
        add_data()
        list_uploads()
    with current:
        heading(datasets.label(choices.data))
        with reporting("This data cannot be opened."):
            try:
                dataset = choices.dataset
            except ClassQuestion as question:
                ask_about_labels(choices.data, question)
            else:
                _recognised(dataset)
                map_classes(choices)
                offer_fitting(choices)
                offer_preparing(choices)
        offer_reset(choices.data)


def _recognised(dataset: StampedDataset) -> None:
    sequences = len({entry.sequence for entry in dataset.entries} - {None})
    caption(f"Recognised as: {dataset.layout}. {' '.join(dataset.notes)}")
    counts = {
        "Frames": len(dataset),
        "With masks": len(dataset.labelled(Task.SEGMENTATION)),
        "With boxes": len(dataset.labelled(Task.DETECTION)),
        "Sequences": sequences,
    }
    for column, (name, count) in zip(st.columns(len(counts)), counts.items(), strict=True):
        column.metric(name, f"{count:,}")
    thumbnails = _thumbnails(dataset, hash(dataset))
    for column, thumbnail in zip(st.columns(_THUMBNAILS), thumbnails, strict=False):
        with column:
            if isinstance(thumbnail, bytes):
                st.image(thumbnail, width="stretch")
            else:
                notice(thumbnail, "warning")
    if not counts["With masks"] and not counts["With boxes"]:
        notice(
            "Without masks or boxes, overlays use a calibration made on other frames, and its "
            "guarantee cannot be checked on these."
        )
    link("inspect", "Inspect these frames :material/arrow_forward:")


@st.cache_data(max_entries=16, show_spinner=False)
def _thumbnails(_dataset: Dataset, stamp: int) -> list[bytes | str]:
    """A picture, or why it cannot be read."""
    found: list[bytes | str] = []
    spread = _dataset.entries[:: max(1, len(_dataset) // _THUMBNAILS)]
    for entry in islice(spread, _THUMBNAILS):
        try:
            image = entry.load().image
            step = max(1, max(image.shape) // _THUMBNAIL_WIDTH)
            found.append(to_jpeg(image[::step, ::step]))
        except FrameError as error:
            found.append(str(error))
    return found
