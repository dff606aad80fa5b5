"""The report: one page, as a file that works offline or as a static site that loads on demand."""

import math
from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from cpviz.analysis.gist import verdict
from cpviz.analysis.noted import Bookmark
from cpviz.analysis.notes import Note
from cpviz.analysis.switches import (
    ONE_OF_EACH_KIND,
    Position,
    Switch,
    has_scored_tour,
    positions_beside,
)
from cpviz.analysis.tour import Tour, tour_key, tour_steps
from cpviz.analysis.weather_grid import CELLS
from cpviz.core.choices import DEFAULT_METHOD
from cpviz.core.errors import CpvizError, DownloadError, FrameError
from cpviz.core.progress import Progress, no_progress
from cpviz.core.storage import write_atomically
from cpviz.data.dataset import Dataset, Entry
from cpviz.evaluation.evaluation import Evaluation
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.setting import Setting, Settled
from cpviz.render.export.report_assets import FOLDER, write_site
from cpviz.render.export.report_findings import findings
from cpviz.render.export.report_frames import Pick, opening_frames
from cpviz.render.export.report_views import View, Views, position_name, setting_in_words
from cpviz.render.layers import ViewState
from cpviz.render.trust_table import trust_table
from cpviz.render.viewer.bundle import script, source
from cpviz.render.viewer.payload import design

MOST_BOOKMARKS = {"file": 20, "site": 200}
"""That get a picture, of about a megabyte. Further ones are listed with their notes."""
_ROOM_IN_A_FILE = 6e6
"""Past so many bytes, only bookmarks keep all their layers."""
_EVALUATIONS_KEPT = 8


@dataclass(frozen=True)
class Contents:
    opening: Sequence[Settled]
    """One a task, on the same data and in the same weather and mode."""
    scenes: Dataset
    """The generated ones, which stand in for labels that the data lacks."""
    state: ViewState = ViewState()  # noqa: RUF009
    bookmarks: Sequence[Bookmark] = ()
    switches: Collection[Switch] = ()
    """To offer even if they must be scored first."""
    tour: bool | None = None
    """None includes it if it is scored. So does True, unless the data calibrates itself."""
    finished: Callable[[Hashable], Any] = lambda _: None
    """What the front end has worked out already: by experiment, or by `tour_key`."""


class Report:
    """Making one draws it all. As a file, it offers one severity of each weather."""

    def __init__(
        self, contents: Contents, site: bool = False, progress: Progress = no_progress
    ) -> None:
        self._contents, self._site, self._progress = contents, site, progress
        self._opening, self._setting = contents.opening, contents.opening[0].setting
        self._evaluations = [each.evaluation for each in self._opening if each.evaluation]
        self._recent = deque[Evaluation](maxlen=_EVALUATIONS_KEPT)
        self._views = Views(math.inf if site else _ROOM_IN_A_FILE)
        self.remarks: list[str] = []
        """For whoever makes the report: what is left out, and why. They may name folders."""
        self.page = self._draw()

    def write(self, path: Path) -> None:
        if self._site:
            assets = self._views.assets.items()
            write_site(path, self.page, {at: x for at, x in assets if not self._is_embedded(at)})
        else:
            write_atomically(path, self.page.encode())

    def _is_embedded(self, asset: str) -> bool:
        """A site's page holds its first picture, which spares a slow network a round trip."""
        return not self._site or asset in next(iter(self._views.by_name.values()))["scenes"]

    def _draw(self) -> str:
        state, views, assets = self._contents.state, self._views, self._views.assets
        sections = [findings(each, state.alpha, assets) for each in self._opening]
        tour = self._tour()
        positions = self._positions()
        frames = self._frames(tour, positions)
        self._add_positions(positions, frames[0][1].shot.entry)
        bookmarks = self._bookmarks()
        for number, step in enumerate(tour.steps, 1):
            self._progress("Drawing the Tour", number - 1, len(tour.steps))
            views.add_step(f"tour-{number}", step)
        has_charts = any("charts" in each for each in sections)
        plotly = assets.add(get_plotlyjs().encode()) if has_charts else None
        template = jinja2.Template(source("report.html"), autoescape=True, trim_blocks=True)
        return template.render(
            data=self._setting.data,
            today=date.today(),
            verdict=verdict(self._opening, state.alpha, tour),
            alpha=state.alpha,
            setting=setting_in_words(self._setting),
            **views.switches(),
            frames=frames,
            bookmarks=bookmarks,
            steps=tour.steps,
            trust_table=trust_table,
            sections=sections,
            content={
                "design": design(),
                "state": asdict(state),
                "views": list(views.by_name.items()),
                "plotly": plotly,
                "folder": FOLDER if self._site else None,
                "viewerStyle": source("viewer.css"),
            },
            embedded={key: text for key, text in assets.items() if self._is_embedded(key)},
            site=self._site,
            style=source("report.css"),
            script=script("report.js"),
        )

    def _evaluate(self, experiment: Experiment, progress: Progress | None = None) -> Evaluation:
        for each in (*self._evaluations, *self._recent):
            if each.experiment == experiment:
                return each
        known = self._contents.finished(experiment)
        self._recent.append(known or evaluate(experiment, progress or self._progress))
        return self._recent[-1]

    def _settled(self, settings: Sequence[Setting], alpha: float) -> list[Settled]:
        return [Settled.of(each, alpha, self._contents.scenes, self._evaluate) for each in settings]

    def _tour(self) -> Tour:
        if self._contents.tour is False:
            return Tour(())
        plain: dict[str, Any] = {"method": DEFAULT_METHOD, "shift": None, "weather": None}
        settings = [replace(each.setting, **plain) for each in self._opening]
        labelled = [each for each in settings if each.data.labelled(each.task)]
        stand_ins = [replace(each, data=self._contents.scenes, limit=None) for each in settings]
        scores = self._contents.tour and any(each.calibrate_on is None for each in labelled)
        if scores and not any(each.measured for each in self._opening):
            self.remarks.append("The Tour is left out, as these frames are too few to calibrate.")
            return Tour(())
        try:
            experiments = [each.experiment() for each in labelled or stand_ins]
            if steps := self._contents.finished(tour_key(experiments)):
                return Tour(steps)
            if scores or has_scored_tour(experiments):
                return Tour(tuple(tour_steps(experiments, self._progress, self._evaluate)))
            on = "DATA" if labelled else "generated"
            reason = f"It is not scored yet: run `cpviz prepare {on}` with this model."
        except CpvizError as error:
            reason = str(error)
        self.remarks.append(f"The Tour is left out. {reason}")
        return Tour(())

    def _positions(self) -> list[Position]:
        found, remarks = positions_beside(
            [each.setting for each in self._opening],
            CELLS if self._site else ONE_OF_EACH_KIND,
            self._contents.switches,
            self._contents.scenes,
        )
        self.remarks += remarks
        return found

    def _frames(self, tour: Tour, positions: Sequence[Position]) -> list[tuple[str, Pick]]:
        """With their views' names. The first is the switches'; bookmarks replace the others."""
        state, drawn = self._contents.state, list[tuple[str, Pick]]()
        picks = opening_frames(self._opening, state.alpha, tour, positions)
        for done, pick in enumerate(picks):
            if drawn and self._contents.bookmarks:
                break
            self._progress("Drawing frames", done, len(picks))
            name = f"frame-{len(drawn) + 1}" if drawn else position_name(self._setting)
            try:
                self._views.add_frame(name, self._opening, pick.shot.entry, state)
                drawn.append((name, pick))
            except FrameError as error:
                self.remarks.append(str(error))
        if not drawn:
            raise CpvizError(f"No frame can be drawn. {self.remarks[-1]}")
        return drawn

    def _add_positions(self, positions: Sequence[Position], entry: Entry) -> None:
        for done, position in enumerate(positions):
            name = position_name(position.settings[0])
            try:
                parts = self._settled(position.settings, self._contents.state.alpha)
                self._views.add_frame(name, parts, entry)
            except CpvizError as error:
                self.remarks.append(f"The switches leave out {name}. {error}")
            self._progress("Drawing weathers and modes", done + 1, len(positions))

    def _bookmarks(self) -> list[tuple[str, View | None, Note, str]]:
        """Each one's name, view, note and remark."""
        bookmarks, rows, drawn = self._contents.bookmarks, [], 0
        most = MOST_BOOKMARKS["site" if self._site else "file"]
        for number, bookmark in enumerate(bookmarks, 1):
            name, remark = f"bookmark-{number}", bookmark.remark
            if drawn == most:
                remark = f"This report pictures up to {most} bookmarks."
            elif bookmark.settings:
                try:
                    self._views.add_bookmark(name, bookmark, self._settled)
                    drawn += 1
                except CpvizError as error:
                    remark = "Its frame, model or calibration is no longer as it was noted."
                    if isinstance(error, DownloadError):
                        remark = "Its model could not be downloaded."
                    self.remarks.append(f"The bookmark on {bookmark.entry.name}: {error}")
            rows.append((name, self._views.by_name.get(name), bookmark.note, remark))
            self._progress("Drawing bookmarks", number, len(bookmarks))
        return rows
