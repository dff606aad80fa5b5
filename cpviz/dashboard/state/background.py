"""Long work behind a page, with progress, cancel and resume."""

import uuid
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

import streamlit as st

from cpviz.core.errors import CpvizError
from cpviz.dashboard.server.jobs import JOBS, Job
from cpviz.dashboard.state.demo import is_prepared, prepared_evaluation, worked_out
from cpviz.dashboard.widgets.messages import caption, notice, reporting
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import growing
from cpviz.models.downloads import under_way
from cpviz.scoring.hardware import DEVICE

Value = TypeVar("Value")

PATIENCE_SECONDS = 0.1
"""How long a page waits for a job that may need nothing but the cache."""
_PREPARED_SECONDS = 3
"""Results that ship take less, and a page that waits for them is drawn once."""
_PREFETCHER = ThreadPoolExecutor(1, "cpviz-prefetch")


@dataclass
class Run(Generic[Value]):
    """One tab's claim on a job."""

    tab: str
    slot: str
    title: str
    key: Hashable
    work: Callable[[Job[Value]], object]
    lasting: bool
    job: Job[Value] = field(init=False)
    was_running: bool = field(init=False)
    """When the page asked. If it ends while the page is drawn, the page may have missed it."""

    def __post_init__(self) -> None:
        self.renew()
        self.was_running = self.running

    def renew(self) -> None:
        self.job = JOBS.ensure(self.tab, self.slot, self.key, self.work)

    @property
    def paused(self) -> bool:
        return JOBS.is_cancelled(self.tab, self.slot) and not self.job.finished

    @property
    def running(self) -> bool:
        return self.job.running and not self.paused


@dataclass
class _Tab:
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    runs: dict[str, Run[Any]] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)
    """The slot that shows each. A model that cannot be had fails several jobs alike."""
    chores: list[Future[object]] = field(default_factory=list)

    def drop_chores(self) -> None:
        for chore in self.chores:
            chore.cancel()

    def close(self) -> None:
        self.drop_chores()
        for slot in self.runs:
            JOBS.release(self.name, slot)

    def add(self, run: Run[Any]) -> None:
        self.runs[run.slot] = run
        self.asked.add(run.slot)


@st.cache_resource(scope="session", on_release=_Tab.close, show_spinner=False)
def _session_tab(name: str) -> _Tab:
    return _Tab(name)


def _tab() -> _Tab:
    return _session_tab(st.session_state.setdefault("tab", uuid.uuid4().hex))


def start(
    slot: str,
    title: str,
    key: Hashable,
    work: Callable[[Job[Value]], object],
    *,
    lasting: bool = False,
) -> Run[Value]:
    """Run `work` unless somebody has already. Call this on every run of the page.

    `key` must hold all that the result depends on: `choices.dataset`, an experiment on it and a
    scorer are hashable, and change with their files. `work` must not call Streamlit. The job
    stops once the page no longer asks for it, unless it is `lasting`.
    """
    run = Run(_tab().name, slot, title, key, work, lasting)
    _tab().add(run)
    return run


def start_evaluation(slot: str, title: str, experiment: Experiment) -> Run[Evaluation]:
    """Visitors and pages that ask for the same share the work."""

    run = start(slot, title, experiment, partial(grow, experiment))
    if run.job.value is None:
        run.job.wait(patience(experiment))
    return run


def grow(experiment: Experiment, job: Job[Evaluation]) -> None:
    if is_prepared(experiment):
        job.value = prepared_evaluation(experiment)
        return
    # Reading all the frames would slow the model that is busy with the one on screen.
    with DEVICE.take():
        pass
    for evaluation in growing(experiment, job.progress):
        job.value = worked_out(evaluation) if evaluation.settled is evaluation else evaluation


def patience(experiment: Experiment | None) -> float:
    """How long a page waits for work on this experiment's records."""
    if experiment and experiment.data.costly_frames:
        # The job reports what is wrong with the experiment.
        with suppress(CpvizError):
            return _PREPARED_SECONDS if is_prepared(experiment) else PATIENCE_SECONDS
    return PATIENCE_SECONDS


def do_ahead(*chores: Callable[[], object]) -> None:
    """Queue work that nobody waits for, in place of this tab's earlier chores."""
    tab = _tab()
    tab.drop_chores()
    tab.chores = [_PREFETCHER.submit(chore) for chore in chores]


def stop_unasked() -> None:
    """Give the processor to the page that is on screen. What was scored stays in the cache."""
    tab = _tab()
    for slot, run in list(tab.runs.items()):
        if slot not in tab.asked and run.running and not run.lasting:
            JOBS.release(tab.name, slot)
            del tab.runs[slot]
    tab.asked.clear()
    tab.errors.clear()


def watch(
    runs: Sequence[Run[Any]],
    draw: Callable[[], object] = lambda: None,
    *,
    stale: Callable[[], bool] = lambda: False,
    seconds: float = 1.5,
) -> None:
    """Show the runs' progress above `draw()`, and redraw only these while any is running.

    The whole page reruns when a run ends, and once what it drew is `stale()`.
    """
    seen = [run.was_running for run in runs]
    page_is_drawing = True

    @st.fragment(run_every=seconds if any(seen) else None)
    def live() -> None:
        with reporting():
            if not page_is_drawing:
                for run in runs:
                    run.renew()
                if [run.running for run in runs] != seen or stale():
                    st.rerun()
            with st.container(gap="xsmall"):
                for run in runs:
                    _progress(run)
            draw()

    live()
    page_is_drawing = False


def _progress(run: Run[Any]) -> None:
    job = run.job
    if job.finished or (job.error and _tab().errors.setdefault(job.error, run.slot) != run.slot):
        return
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if job.error:
            notice(job.error, "error")
        else:
            with st.container(gap=None):
                count = f" {job.done:,} of {job.total:,}" if job.total > 1 else ""
                download = None if run.paused else under_way()
                stage = download or f"{'Paused at' if run.paused else job.stage}{count}"
                caption(f"{run.title} · {stage}")
                st.progress(min((download or job).done / max((download or job).total, 1), 1.0))
        button = partial(st.button, key=f"job-{run.slot}", args=(run.tab, run.slot), size="small")
        if run.running:
            button("Cancel", on_click=JOBS.cancel, help="Stop. What is done so far is kept.")
        else:
            label = "Try again" if job.error else "Resume"
            button(label, on_click=_carry_on, help="Carry on from where it stopped.")


def _carry_on(tab: str, slot: str) -> None:
    runs = _tab().runs
    error = slot in runs and runs[slot].job.error
    for each in {slot, *(at for at, run in runs.items() if error and run.job.error == error)}:
        JOBS.release(tab, each)
