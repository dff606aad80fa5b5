"""The Failures page's one filter, which lives in the address."""

import streamlit as st

from cpviz.analysis.facets import Facet, Filter
from cpviz.analysis.failures import Failures
from cpviz.core.choices import Task
from cpviz.dashboard.state import address
from cpviz.dashboard.widgets.panels import passing_choice

NARROWING = ("page", "kind", "like", "item")
"""What a change of the filter or the view forgets."""
_ANY = "*"
_HELP = {
    Facet.CLASS: "The true class. For a false box, or without labels, the predicted one.",
    Facet.SIZE: "An object's height, or the share of the frame that a class takes.",
    Facet.OCCLUSION: "As the labels give it. A false box has that of the object that it lies on.",
    Facet.DISTANCE: "From the camera. A false box has that of the object that it lies on.",
    Facet.OUTCOME: "What became of an object or a box, or what pixels were taken for.",
    Facet.CONDITION: "The real weather or light of the frame. The sidebar's is simulated.",
}


def follow_cell_link() -> None:
    """A link may name a cell of the confusion matrix as `true` and `said`."""
    true, said = address.read("true"), address.read("said")
    if true or said:
        cell = {"class": true, "outcome": said} if address.read("view") == "confusion" else {}
        address.write(true=None, said=None, **cell)
        st.rerun()


def filter_row(failures: Failures) -> Filter:
    labels = {facet: facet.capitalize() for facet in Facet} | {Facet.CONDITION: "Real weather"}
    if failures.task is not Task.DETECTION:
        labels[Facet.OUTCOME] = "Taken for"
    with st.container(key="filter", horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        shown = {
            facet: passing_choice(
                st.selectbox,
                labels[facet],
                str(facet),
                [_ANY, *names],
                resets=NARROWING[:2],
                format_func=lambda name: "Any" if name == _ANY else name,
                width=150 if failures.task is Task.DETECTION else 200,
                help=_HELP[facet],
            )
            for facet, names in failures.options.items()
        }
        if chosen := {facet: name for facet, name in shown.items() if name != _ANY}:
            st.button(
                "Clear",
                on_click=narrow_to,
                args=(dict.fromkeys(Facet, ""),),
                type="tertiary",
                icon=":material/filter_alt_off:",
                help="Show everything again.",
            )
    return chosen


def narrow_to(changes: Filter, **more: object) -> None:
    """From a callback. An empty value lifts that part of the filter."""
    facets = {str(facet): name for facet, name in changes.items()}
    address.write(**dict.fromkeys(NARROWING) | facets | more)
