"""The Weather page: coverage in every weather, for each shift method."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import streamlit as st

from cpviz.analysis.weather_grid import WEATHERS, WeatherGrid
from cpviz.conformal.rules import make_rule
from cpviz.core.choices import Method, Shift, Task
from cpviz.dashboard import words
from cpviz.dashboard.shell import one_task
from cpviz.dashboard.state import address
from cpviz.dashboard.state.background import Run, start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import recent_view
from cpviz.dashboard.state.view_address import remember_view, view_state
from cpviz.dashboard.widgets.messages import caption, empty_state
from cpviz.dashboard.widgets.panels import (
    PATIENCE_SECONDS,
    Request,
    choose_view,
    csv_button,
    current_theme,
    heading,
    needs_labels,
    number_in_address,
    show_chart,
    show_table,
    title_row,
)
from cpviz.dashboard.widgets.viewer import viewer
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.verdicts import percent
from cpviz.models.registry import Weights
from cpviz.render.charts.weather import (
    MARKS,
    SHIFT_NAMES,
    shift_signals_chart,
    signals_table,
    summary_table,
    weather_grid_chart,
)
from cpviz.render.tables import results_table
from cpviz.render.viewer.scene import Scene
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather

_SPLITS = 20
_ALPHAS = (0.1, 0.05, 0.2)
_FRAME_LIMITS = (40, 120, 400)
_FIRST_CELL = Weather("fog", 3)
_VIEWS = {"frame": "One frame", "methods": "The methods in sum", "signals": "Shift signals"}
_COSTS = {"boxes_per_frame": "boxes in a frame", "set_size": "classes in a set"}


def show_weather(choices: Choices) -> None:
    with title_row("Does the promise survive bad weather?"):
        limit = address.choice(
            st.selectbox,
            "Frames",
            "grid_frames",
            sorted({*_FRAME_LIMITS, choices.limit or _FRAME_LIMITS[1]}),
            default=choices.limit or _FRAME_LIMITS[1],
            format_func="Up to {} frames".format,
            label_visibility="collapsed",
            width=170,
            help="Fewer frames are quicker, but calibrate more cautiously.",
        )
        task = one_task(choices)
    if needs_labels(choices, task):
        return
    experiment = _experiment(choices, task, limit)
    grid = _grid(experiment, experiment.setup.card())
    request = Request("weather", grid)
    asked = request.made
    alphas = tuple(dict.fromkeys((choices.alpha, *_ALPHAS)))
    run: Run[None] = start(
        "weather",
        "Weather grid",
        (request.key, frozenset(alphas)),
        lambda job: grid.fill(alphas, job.progress, cached_only=not asked),
    )
    run.job.wait(PATIENCE_SECONDS)
    # The page reruns for each new cell, so that a click on the grid reaches the viewer too.
    watch([run], milestone=lambda: grid.missing(choices.alpha), seconds=2)
    if not grid.cells and not run.job.error:
        empty_state(
            "Fog, rain, snow and night, at five severities",
            "Each method is calibrated on clear frames and tested in all twenty weathers. "
            "The grid fills in as the frames are scored.",
        )
    if run.job.finished and grid.missing(choices.alpha):
        frames = min(limit, len(choices.dataset.labelled(task)))
        with st.container(horizontal=True, vertical_alignment="center"):
            request.button(
                "Fill in the grid",
                type="primary",
                icon=":material/play_arrow:",
                help="It runs in the background, and can be cancelled and resumed.",
            )
            caption(f"This runs the model on up to {frames * len(WEATHERS):,} pictures.")
    if grid.cells:
        _show_grid(choices, grid)


@functools.lru_cache(maxsize=6)
def _grid(experiment: Experiment, card: Weights) -> WeatherGrid:
    """Shared by all visitors. The card tells when the model's files have changed."""
    return WeatherGrid(experiment)


def _experiment(choices: Choices, task: Task, limit: int) -> Experiment:
    method = choices.methods[task]
    if not make_rule(task, method, ("",), (False,)).guaranteed:
        caption("A paper's rule takes no shift method, so this page uses prediction sets.")
        method = Method.SETS
    return replace(choices, weather=None, shift=Shift.NONE, confidence=None).experiment(
        task, method=method, splits=_SPLITS, limit=limit
    )


def _show_grid(choices: Choices, grid: WeatherGrid) -> None:
    alpha, theme = choices.alpha, current_theme()
    cells = {str(weather or "clear"): weather for weather in WEATHERS}
    usual = choices.weather or _FIRST_CELL
    chosen = cells[address.parsed("cell", str(usual), address.one_of(list(cells)))]
    clear = next(iter(grid.cells[None].results.values()))
    results = [each for shift in grid.variants for each in grid.results(shift, alpha).values()]
    cost = next((_COSTS[name] for name in _COSTS if name in clear.figures), "the share abstained")
    marks = {each.promise.standing for each in results}
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        caption(
            f"Each cell shows coverage in percent, and its cost: {cost}. Green reaches the target "
            f"of {percent(1 - alpha)}; ▾ falls short; grey rules nothing out. "
            "Click a cell to see a frame."
            + "".join(f" {mark} {name}." for name, mark in MARKS.items() if name in marks)
        )
        csv_button(lambda: results_table([each.row() for each in results]), "weather grid")

    def choose(point: Mapping[str, Any]) -> None:
        address.write(cell=point["customdata"], cell_frame=None)

    with st.container(key="scrolling"):
        show_chart(weather_grid_chart(grid, alpha, chosen, theme), "Coverage by weather", choose)
    view = choose_view(_VIEWS, "What to show under the grid.")
    if view == "frame":
        _side_by_side(choices, grid, chosen)
    elif view == "methods" and results:
        heading(
            "The methods in sum",
            "Adaptive is more careful on frames that look hard. RLSCP and WQLCP go by how well a "
            "VAE redraws them. Weighted favours calibration frames that resemble them.",
        )
        show_table(summary_table(grid, alpha), "Methods in sum")
    elif view == "signals" and len(grid.results(Shift.NONE, alpha)) > 2:
        heading(
            "Can the damage be seen without labels?",
            "Each point is one weather. A useful signal rises as coverage is lost: a correlation "
            "near +1. One that falls cannot tell a method to be more careful.",
        )
        signals = signals_table(grid, alpha)
        show_chart(shift_signals_chart(signals, theme), "Shift signals")
        csv_button(lambda: signals, "shift signals")
    else:
        empty_state("Nothing to show yet", "This appears as the grid fills in.")
    caption(
        f"Calibrated on {clear.n_calibration} frames and tested on {clear.n_test} others, averaged "
        f"over {_SPLITS} random splits. Rule: {words.METHODS[clear.experiment.method]}. Adaptive "
        "also calibrates on simulated weather; no method is told which weather is on. "
        + " ".join(clear.notes())
    )


def _side_by_side(choices: Choices, grid: WeatherGrid, weather: Weather | None) -> None:
    if Shift.ADAPTIVE not in grid.calibrations or weather not in grid.cells:
        empty_state("A frame will show here", "Once the chosen column is filled in.")
        return
    frames = grid.cells[weather].frames
    number = number_in_address("cell_frame", len(frames) // 2 + 1, len(frames))
    shot = Shot(frames[number - 1], weather)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        heading(
            f"One frame in {weather.describe() if weather else 'clear weather'}",
            f"{shot.entry.name}: number {number} of {len(frames)} test frames, from the worst "
            "covered to the best. Drag the wipe; the arrow keys step.",
        )
        address.choice(
            st.selectbox,
            "Weather shown",
            "cell",
            [str(each or "clear") for each in (None, *sorted(filter(None, WEATHERS)))],
            default=str(choices.weather or _FIRST_CELL),
            resets=["cell_frame"],
            format_func=lambda each: each.replace(":", " ").capitalize(),
            label_visibility="collapsed",
            width=130,
            help="The same as clicking a cell.",
        )
    scorer = choices.scorer(grid.variants[Shift.NONE].setup.task)
    view = recent_view(scorer, shot)
    ceiling = next(iter(grid.cells[weather].results.values())).ceiling
    plain, ours = (
        Scene([Inspection(scorer, shot, view, grid.calibrations[shift], True, ceiling)], name)
        for shift, name in SHIFT_NAMES.items()
        if shift in (Shift.NONE, Shift.ADAPTIVE)
    )
    viewer(
        plain,
        view_state(choices),
        key="weather-viewer",
        other=ours,
        presenting=choices.presenting,
        on_change=remember_view,
        on_step=lambda steps: address.write(cell_frame=number + steps),
    )
