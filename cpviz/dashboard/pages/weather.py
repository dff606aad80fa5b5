"""The Weather page: coverage in every weather, for each shift method."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from cpviz.analysis.weather_grid import CELLS, USUAL_ALPHAS, WeatherGrid
from cpviz.conformal.metrics import METRICS, percent
from cpviz.core.choices import Shift
from cpviz.dashboard.pages.real_weather import show_real_weather
from cpviz.dashboard.shell import one_task
from cpviz.dashboard.state import address
from cpviz.dashboard.state.background import PATIENCE_SECONDS, Run, start, watch
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.staging import await_frame, recently_scored
from cpviz.dashboard.state.view_address import remember_view, view_state
from cpviz.dashboard.widgets.messages import caption, empty_state, notice
from cpviz.dashboard.widgets.panels import (
    OnClick,
    choose_view,
    csv_button,
    current_theme,
    heading,
    needs_labels,
    number_in_address,
    say_ignored,
    show_chart,
    title_row,
)
from cpviz.dashboard.widgets.viewer import plain_picture, viewer
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.inspection import Inspection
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
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import BANK, KINDS, Weather

_FRAME_LIMITS = (40, 120, 400)
_FIRST_SEVERITY = 3
_GROUPS = {"weather": BANK, "unseen": tuple(kind for kind in KINDS if kind not in BANK)}
_GROUP_TITLES = {"weather": "Weather", "unseen": "Drawings and noise"}
_VIEWS = {"frame": "One frame", "methods": "The methods in sum", "signals": "Shift signals"}


def show_weather(choices: Choices) -> None:
    usual = choices.limit or choices.dataset.costly_frames or _FRAME_LIMITS[1]
    with title_row("Does the promise survive bad weather?"):
        limit = address.choice(
            st.selectbox,
            "Frames",
            "grid_frames",
            sorted({*_FRAME_LIMITS, usual}),
            default=usual,
            format_func="Up to {} frames".format,
            label_visibility="collapsed",
            width=170,
            help="Fewer frames are quicker, but calibrate more cautiously.",
        )
        task = one_task(choices)
    if needs_labels(choices, task):
        return
    show_real_weather(choices, task)
    if fixed := choices.source(task).fixed:
        empty_state("Simulated weather is off", fixed)
        return
    # The demo's clear frames all calibrate, as on the other pages.
    own = None if limit == choices.dataset.costly_frames and not choices.limit else limit
    plain = replace(choices, weather=None, shift=None, confidence=None, limit=own)
    grid = _grid(experiment := plain.experiment(task))
    if experiment.rule.published:
        caption("A paper's rule takes no shift method, so this page uses prediction sets.")
    say_ignored(choices, task, confidence=True)
    request = OnClick("weather", grid)
    asked = request.made
    alphas = tuple(dict.fromkeys((choices.alpha, *USUAL_ALPHAS)))
    run: Run[None] = start(
        "weather",
        "Weather grid",
        (request.key, frozenset(alphas)),
        lambda job: grid.fill(alphas, job.progress, cached_only=not asked),
    )
    run.job.wait(PATIENCE_SECONDS)
    # The page reruns for each new cell, so that a click on the grid reaches the viewer too.
    drawn = grid.changes
    watch([run], stale=lambda: grid.changes != drawn, seconds=2)
    # What comes and goes has a container, or the grid would be drawn anew and lose a click.
    with st.container():
        if not grid.cells and not run.job.error:
            empty_state(
                "Fog, rain, snow, night, drawings and noise, at five severities",
                "Each method is calibrated on clear frames and tested in each of these. "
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
                caption(f"This runs the model on up to {frames * len(CELLS):,} pictures.")
    if grid.cells:
        _show_grid(choices, grid)


@functools.lru_cache(maxsize=6)
def _grid(experiment: Experiment) -> WeatherGrid:
    """Shared by all visitors."""
    return WeatherGrid(experiment)


def _choose_kinds(choices: Choices) -> tuple[Sequence[str], str]:
    """The kinds whose columns show, and the cell that is open until one is clicked."""
    kinds = _GROUPS[
        address.choice(
            st.segmented_control,
            "Shifts",
            "shifts",
            list(_GROUPS),
            resets=["cell", "cell_frame"],
            format_func=_GROUP_TITLES.get,
            required=True,
            label_visibility="collapsed",
            help="Adaptive calibrates in the weathers. It has never seen drawings or noise.",
        )
    ]
    own = choices.weather and choices.weather.kind in kinds
    return kinds, str(choices.weather if own else Weather(kinds[0], _FIRST_SEVERITY))


def _show_grid(choices: Choices, grid: WeatherGrid) -> None:
    alpha, theme, adaptive = choices.alpha, current_theme(), grid.variants[Shift.ADAPTIVE]
    clear = next(iter(grid.cells[None].results.values()))
    results = [each for shift in grid.variants for each in grid.results(shift, alpha).values()]
    cost = METRICS[clear.experiment.rule.cost].label.lower()
    marks = {each.promise.standing for each in results}
    with st.container():
        if grid.is_cautious(alpha):
            notice(
                f"To promise {percent(1 - alpha)} from {clear.n_calibration} frames, a threshold "
                f"must cover {percent(grid.aimed_at(alpha))} of them. Cells on target owe that to "
                "caution, and pay for it in cost. Choose more frames.",
                "warning",
                "Few frames calibrate.",
            )
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        kinds, usual = _choose_kinds(choices)
        caption(
            f"Each cell shows coverage in percent, ± its doubt, and its cost ({cost}), also as a "
            f"bar. Green reaches {percent(1 - alpha)}; pale green perhaps by luck or caution; "
            "▾ falls short; grey rules nothing out. Click a cell to see its method on a frame."
            + "".join(f" {mark} {name}." for name, mark in MARKS.items() if name in marks)
            + " Some cells rest on a few frames so far."
            * any(each.sketch for each in grid.cells.values())
        )
        csv_button(lambda: results_table([each.row() for each in results]), "weather grid")
    cells = [str(each or "clear") for each in CELLS if each is None or each.kind in kinds]
    chosen = Weather.parse(address.parsed("cell", usual, address.one_of(cells)))
    shift = address.parsed("cell_method", Shift.ADAPTIVE, address.one_of(list(grid.variants)))

    def choose(point: Mapping[str, Any]) -> None:
        cell, method = point["customdata"]
        address.write(cell=cell, cell_method=method, cell_frame=None, view=None)

    with st.container(key="scrolling"):
        figure = weather_grid_chart(grid, alpha, (chosen, shift), kinds, theme)
        show_chart(figure, "Coverage by weather", choose)
    view = choose_view(_VIEWS, "What to show under the grid.")
    if view == "frame":
        _side_by_side(choices, grid, chosen, shift, cells, usual)
    elif view == "methods" and results:
        heading(
            "The methods in sum",
            "Adaptive is more careful on frames that look hard. RLSCP and WQLCP go by how well a "
            "VAE redraws them. Weighted favours calibration frames that resemble them.",
        )
        summary = summary_table(grid, alpha)
        # A plain table, as the cells of a data frame look as if a click would open them.
        st.table(summary.style.format(precision=3), hide_index=True)
        csv_button(lambda: summary, "Methods in sum")
    elif view == "signals" and len(grid.results(Shift.NONE, alpha)) > 2:
        heading(
            "Can the damage be seen without labels?",
            "Each point is one weather. A useful signal rises as coverage is lost: a rank "
            "correlation near +1. One that falls cannot tell a method to be more careful. "
            "RLSCP and WQLCP were made for shifts like drawings and noise, which a VAE finds "
            "harder to redraw; weather takes detail away, which makes it easier.",
        )
        signals = signals_table(grid, alpha)
        show_chart(shift_signals_chart(signals, theme), "Shift signals")
        csv_button(lambda: signals, "shift signals")
    else:
        empty_state("Nothing to show yet", "This appears as the grid fills in.")
    thrift = [f"{each} Adaptive calibrates on half of those." for each in adaptive.thrift()]
    caption(
        f"Calibrated on {clear.n_calibration} frames and tested on {clear.n_test} others, averaged "
        f"over {clear.splits} random splits. Rule: {clear.experiment.rule.title}. Adaptive "
        "also calibrates on simulated weather, but never on drawings or noise; no method is "
        "told which is on. " + " ".join([*clear.notes(), *thrift])
    )


def _side_by_side(
    choices: Choices,
    grid: WeatherGrid,
    weather: Weather | None,
    method: Shift,
    cells: list[str],
    usual: str,
) -> None:
    """The clear-weather calibration against the chosen method."""
    other = Shift.ADAPTIVE if method is Shift.NONE else method
    shown = {shift: grid.calibration(shift, weather) for shift in (Shift.NONE, other)}
    if not all(shown.values()) or not grid.cells[weather].frames:
        empty_state("A frame will show here", "Once the chosen column is filled in.")
        return
    frames = grid.cells[weather].frames
    scorer = Scorer.of(grid.variants[Shift.NONE].source, choices.dataset)
    from_middle = sorted(range(len(frames)), key=lambda at: abs(at - len(frames) // 2))
    drawn = (at for at in from_middle if scorer.has_prediction(Shot(frames[at], weather)))
    number = number_in_address("cell_frame", next(drawn, from_middle[0]) + 1, len(frames))
    shot = Shot(frames[number - 1], weather)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        heading(
            f"One frame in {weather.describe() if weather else 'clear weather'}: "
            f"{SHIFT_NAMES[Shift.NONE].lower()} against {SHIFT_NAMES[other]}",
            f"{shot.entry.name}: number {number} of {len(frames)} test frames, from the worst "
            "covered to the best. Drag the wipe; the arrow keys step.",
        )
        address.choice(
            st.selectbox,
            "Weather shown",
            "cell",
            cells,
            default=usual,
            resets=["cell_frame"],
            format_func=lambda each: each.replace(":", " ").capitalize(),
            label_visibility="collapsed",
            width=130,
            help="The same as clicking a cell.",
        )
    if run := await_frame(scorer, shot, "cell"):
        watch([run])
        plain_picture(shot)
        return
    scored = recently_scored(scorer, shot)
    plain, corrected = (
        Scene([Inspection.of(scored, calibration)], SHIFT_NAMES[shift])
        for shift, calibration in shown.items()
        if calibration
    )
    viewer(
        plain,
        view_state(choices),
        key="weather-viewer",
        other=corrected,
        presenting=choices.presenting,
        on_change=remember_view,
        on_step=lambda steps: address.write(cell_frame=number + steps),
    )
