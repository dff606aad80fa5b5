"""Hunting for failures: the worst frames, the weakest slices and the commonest confusions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd

from cpviz.analysis.mistakes import FOUND_OUTCOMES, OUTCOMES, Mistakes
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.progress import Pace, Progress, no_progress
from cpviz.data.dataset import Dataset, Entry
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.results import Omissions
from cpviz.evaluation.sample import gather_pool
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import Weather

FEWEST_FRAMES = 10
"""A slice that is seen in fewer frames is never named as the worst."""

_FRAMES_AT_ONCE = 64
_OCCLUSIONS = ("fully visible", "partly hidden", "largely hidden")
_SIZES = {
    Task.DETECTION: {
        "under 40 px tall": 40,
        "40 to 80 px tall": 80,
        "80 to 160 px tall": 160,
        "over 160 px tall": np.inf,
    },
    Task.SEGMENTATION: {
        "under 0.5% of the frame": 0.005,
        "0.5 to 2% of the frame": 0.02,
        "2 to 10% of the frame": 0.1,
        "over 10% of the frame": np.inf,
    },
}


class Ranking(StrEnum):
    SILENT = "silent"
    MISSED = "missed"
    ABSTAINED = "abstained"
    DAMAGE = "damage"


@dataclass(frozen=True)
class Failures:
    task: Task
    classes: tuple[str, ...]
    entries: Sequence[Entry]
    """What the tables' frame numbers refer to."""
    mistakes: Mistakes
    in_clear: Mistakes | None
    """The same frames without the weather, if there is any."""
    scored: int
    omissions: Omissions

    @property
    def labelled(self) -> bool:
        return not self.mistakes.items.empty

    @property
    def rankings(self) -> list[Ranking]:
        needs_labels = [Ranking.SILENT, Ranking.MISSED] * self.labelled
        return [*needs_labels, Ranking.ABSTAINED, *[Ranking.DAMAGE] * bool(self.in_clear)]

    @property
    def said(self) -> tuple[str, ...]:
        """The names of the confusion matrix's columns."""
        return OUTCOMES if self.task is Task.DETECTION else self.classes

    def ranked(self, ranking: Ranking, class_name: str | None = None) -> list[tuple[Entry, float]]:
        """The frames that have any such failure, worst first, with how much of it."""

        def by_frame(mistakes: Mistakes, column: str) -> pd.Series:
            return self._of_class(mistakes.amounts, class_name).groupby("frame")[column].sum()

        if ranking is not Ranking.DAMAGE:
            return self._worst_first(by_frame(self.mistakes, ranking))
        before = by_frame(self.in_clear or self.mistakes, "good")
        return self._worst_first(before.sub(by_frame(self.mistakes, "good"), fill_value=0))

    @cached_property
    def slices(self) -> pd.DataFrame:
        """Coverage "by" class, size and occlusion, with each "slice"'s "items" and "frames"."""
        items = self.mistakes.items
        ways = {"class": items["class"].map(self.classes.__getitem__)}
        if sizes := _SIZES.get(self.task):
            ways["size"] = pd.cut(items["size"], [0, *sizes.values()], right=False, labels=[*sizes])
        if "occlusion" in items:
            ways["occlusion"] = pd.cut(
                items["occlusion"], range(4), right=False, labels=_OCCLUSIONS
            )
        tables = {
            by: items.groupby(names.rename("slice"), observed=True).agg(
                coverage=("covered", "mean"), items=("covered", "size"), frames=("frame", "nunique")
            )
            for by, names in ways.items()
        }
        return pd.concat(tables, names=["by"]).reset_index()

    @property
    def worst_slices(self) -> pd.DataFrame:
        """For each way to slice, the least covered slice that has enough frames; worst first."""
        enough = self.slices[self.slices["frames"] >= FEWEST_FRAMES]
        return enough.sort_values("coverage", kind="stable").drop_duplicates("by")

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """By "class" and what was "said": whether it is "right", "count", "share" and "frames"."""
        cells = self.mistakes.confusion.groupby(["class", "said"], as_index=False).agg(
            count=("count", "sum"), frames=("frame", "nunique")
        )
        boxes = self.task is Task.DETECTION
        return cells.assign(
            right=cells["said"] < FOUND_OUTCOMES if boxes else cells["said"] == cells["class"],
            share=cells["count"] / cells.groupby("class")["count"].transform("sum"),
            said=cells["said"].map(self.said.__getitem__),
            **{"class": cells["class"].map(self.classes.__getitem__)},
        )

    def confused(self, class_name: str, said: str) -> list[tuple[Entry, float]]:
        """The frames behind one cell of the confusion matrix, with their counts."""
        rows = self._of_class(self.mistakes.confusion, class_name)
        rows = rows[rows["said"].isin(_indices(self.said, said))]
        return self._worst_first(rows.groupby("frame")["count"].sum())

    def missed_objects(self, class_name: str | None = None) -> pd.DataFrame:
        """Rows of `Mistakes.items`, largest first, as those are the least excusable."""
        items = self._of_class(self.mistakes.items, class_name)
        return items[items["covered"] == 0].sort_values(["size", "frame"], ascending=[False, True])

    def _of_class(self, table: pd.DataFrame, name: str | None) -> pd.DataFrame:
        return table if name is None else table[table["class"].isin(_indices(self.classes, name))]

    def _worst_first(self, by_frame: pd.Series) -> list[tuple[Entry, float]]:
        worst = by_frame[by_frame > 1e-6].sort_values(ascending=False, kind="stable")
        return [(self.entries[frame], float(value)) for frame, value in worst.items()]


def hunt_failures(
    scorer: Scorer,
    dataset: Dataset,
    limit: int | None,
    weather: Weather | None,
    calibration: Calibration,
    alpha: float,
    progress: Progress = no_progress,
) -> Iterator[Failures]:
    """Yield the failures so far now and then, and at the end. Records are dropped on the way."""
    calibration.require(scorer)
    pool = gather_pool(dataset, scorer.task, scorer.source.fitted_on, limit, progress)
    weathers = tuple(dict.fromkeys((weather, None)))
    parts: list[list[Mistakes]] = [[] for _ in weathers]
    arrived: dict[int, dict[int, Record]] = {}
    waiting: dict[int, dict[int, Record]] = {}
    scored, skipped, pace = 0, dict[int, str](), Pace()
    shots = [Shot(entry, each) for entry in pool.entries for each in weathers]
    for done, (index, found) in enumerate(scorer.records(shots), 1):
        progress("Scoring frames", done, len(shots))
        frame, copy = divmod(index, len(weathers))
        if isinstance(found, FrameError):
            skipped[frame] = str(found)
        else:
            arrived.setdefault(frame, {})[copy] = Record.from_bytes(found)
            if len(arrived[frame]) == len(weathers):
                waiting[frame], scored = arrived.pop(frame), scored + 1
        report = done == len(shots) or pace.due
        if waiting and (report or len(waiting) == _FRAMES_AT_ONCE):
            for copy, part in enumerate(parts):
                record = Record.join([records[copy] for records in waiting.values()])
                levels = calibration.levels([alpha], record)[0]
                part.append(Mistakes.of(calibration.rule, record.summary, levels, [*waiting]))
            waiting = {}
        if report and scored:
            with pace:
                parts = [[Mistakes.join(part)] for part in parts]
                unread, labelling = (*pool.unreadable, *skipped.values()), scorer.labelling
                remarks = (*dataset.notes, *scorer.source.notes())
                yield Failures(
                    scorer.task,
                    labelling.classes,
                    pool.entries,
                    parts[0][0],
                    parts[1][0] if weather else None,
                    scored,
                    Omissions(len(pool.excluded), labelling.unmatched, unread, remarks),
                )
    if not scored:
        raise CpvizError(f"None of the {len(pool)} frames can be judged. {min(skipped.values())}")


def _indices(names: Sequence[str], name: str) -> list[int]:
    return [index for index, each in enumerate(names) if each == name]
