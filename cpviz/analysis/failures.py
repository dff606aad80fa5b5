"""Hunting for failures: the worst frames, the weakest slices and the commonest confusions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, partial

import pandas as pd
import torch

from cpviz.analysis.causes import FOUND_OUTCOMES, OUTCOMES, with_places
from cpviz.analysis.facets import BANDS, Facet, Filter, banded
from cpviz.analysis.kinds import Looks, look_of
from cpviz.analysis.mistakes import CORNERS, Mistakes
from cpviz.analysis.shortfalls import Search, search_slices
from cpviz.conformal.summaries.boxes import score_levels, summarise_boxes
from cpviz.core.choices import Mode, Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.pipelining import surviving
from cpviz.core.progress import Pace, Progress, no_progress
from cpviz.data.dataset import Dataset, Entry
from cpviz.data.kinship import Indices
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.results import Omissions
from cpviz.evaluation.sample import gather_pool
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.weather import Weather

LEAST_LOSS = 0.1
"""The share of a region that must be lost for it to count as wrong."""

_FRAMES_AT_ONCE = 64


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
    looks: Looks
    blocks: Indices
    """Entries that share a number are not independent."""
    filter: Filter = field(default_factory=dict)
    """What the tables were narrowed to."""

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

    @cached_property
    def options(self) -> dict[Facet, list[str]]:
        """What a filter can choose. Facets that the data says nothing about are left out."""
        known = self.facets(self.mistakes.items).notna().any()
        options = {
            Facet.CLASS: sorted(set(self.classes)),
            **{facet: [*bands] for facet, bands in BANDS[self.task].items() if known[facet]},
            Facet.OUTCOME: [*dict.fromkeys(self.said)] * self.labelled,
            Facet.CONDITION: sorted({entry.condition for entry in self.entries} - {""}),
        }
        return {facet: names for facet, names in options.items() if names}

    def facets(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each facet of some items or boxes in words, or missing where it is unknown."""
        conditions = (entry.condition or None for entry in self.entries)
        return pd.DataFrame(
            {
                Facet.CLASS: rows["class"].map(dict(enumerate(self.classes))),
                **{each: banded(rows[each], bands) for each, bands in BANDS[self.task].items()},
                Facet.OUTCOME: rows["said"].map(dict(enumerate(self.said))),
                Facet.CONDITION: rows["frame"].map(dict(enumerate(conditions))),
            }
        )

    def where(self, chosen: Filter, *but: Facet) -> "Failures":
        """Only what fits. An outcome keeps the regions in which any pixel was taken for it."""
        if not (chosen := {facet: name for facet, name in chosen.items() if facet not in but}):
            return self
        bands = [facet for facet in chosen if facet in BANDS[self.task]]
        outcome, condition = chosen.get(Facet.OUTCOME), chosen.get(Facet.CONDITION)
        frames = [at for at, each in enumerate(self.entries) if condition in (None, each.condition)]
        classes = _indices(self.classes, chosen.get(Facet.CLASS))

        def with_outcome(rows: pd.DataFrame) -> pd.DataFrame:
            return rows[rows["said"].isin(_indices(self.said, outcome))] if outcome else rows

        def in_bands(rows: pd.DataFrame) -> pd.DataFrame:
            return rows[(self.facets(rows)[bands] == [chosen[each] for each in bands]).all(axis=1)]

        items = _keys(in_bands(self.mistakes.items))
        items = items[items.isin(_keys(with_outcome(self.mistakes.confusion)))]

        def narrowed(mistakes: Mistakes) -> Mistakes:
            keys = pd.concat([items, _keys(in_bands(with_outcome(mistakes.boxes)))])

            def fitting(rows: pd.DataFrame) -> pd.DataFrame:
                rows = rows[rows["class"].isin(classes) & rows["frame"].isin(frames)]
                return rows[_keys(rows).isin(keys)] if bands or outcome else rows

            found = Mistakes(*map(fitting, vars(mistakes).values()))
            return replace(found, confusion=with_outcome(found.confusion))

        in_clear = self.in_clear and narrowed(self.in_clear)
        return replace(self, mistakes=narrowed(self.mistakes), in_clear=in_clear, filter=chosen)

    def ranked(self, ranking: Ranking) -> list[tuple[Entry, float]]:
        """The frames that have any such failure, worst first, with how much of it.

        For pixels that is a share of the regions that the filter leaves, not of the whole frame.
        """
        sums = self.mistakes.amounts.groupby("frame").sum()
        if ranking is Ranking.DAMAGE:
            before = (self.in_clear or self.mistakes).amounts.groupby("frame").sum()
            amount, sums = before["good"].sub(sums["good"], fill_value=0), before
        else:
            amount = sums[ranking]
        amount = amount[amount > 1e-6].sort_values(ascending=False, kind="stable")
        if self.task is not Task.DETECTION:
            whole = {Ranking.MISSED: "share", Ranking.ABSTAINED: "area"}.get(ranking, "judged")
            amount = (amount / sums.loc[amount.index, whole]).round(6)
        worst = amount.sort_values(ascending=False, kind="stable")
        return [(self.entries[frame], float(value)) for frame, value in worst.items()]

    def slices(self, by: Facet) -> pd.DataFrame:
        """Each "slice" with its "items" and "frames". Each item counts once in its "coverage",
        and each pixel in what is "pooled"."""
        items = self.mistakes.items
        groups = items.assign(hits=items["covered"] * items["count"]).groupby(
            self.facets(items)[by].rename("slice"), observed=True
        )
        table = groups.agg(
            coverage=("covered", "mean"), items=("covered", "size"), frames=("frame", "nunique")
        )
        table["pooled"] = groups["hits"].sum() / groups["count"].sum()
        return table.reset_index().assign(by=str(by))[["by", "slice", *table]]

    def shortfalls(self, alpha: float) -> Search:
        items = self.mistakes.items
        facets = self.facets(items).drop(columns=Facet.OUTCOME)
        return search_slices(facets, items, self.blocks, 1 - alpha)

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

    @cached_property
    def missed(self) -> pd.DataFrame:
        """The items that are not covered, or all with the filter's outcome. Those come first
        that lose the most, as they are the least excusable. "lost" is a share of the item."""
        items, confusion = self.mistakes.items, self.mistakes.confusion
        items = items.assign(lost=1 - items["covered"])
        if Facet.OUTCOME in self.filter:
            cells = confusion.rename(columns={"count": "taken"}).drop(columns="class")
            items = items.drop(columns="said").merge(cells, on=["frame", "item"])
            items["lost"] = items.pop("taken") / items["count"]
        else:
            # Nearly every region loses some pixels along its edge.
            items = items[items["lost"] >= LEAST_LOSS]
        order = items.assign(harm=-items["lost"] * items["size"]).sort_values(["harm", "frame"])
        return items.loc[order.index]

    @cached_property
    def false_boxes(self) -> pd.DataFrame:
        """Surest first."""
        false = self.mistakes.boxes[self.mistakes.boxes["false"]]
        if self.task is not Task.DETECTION:
            return false
        return false.sort_values(["score", "frame"], ascending=[False, True])

    def listed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Items or boxes for a spreadsheet."""
        facets = self.facets(rows).dropna(axis="columns", how="all")
        numbers = rows.filter([*CORNERS, "score", "distance", "lost"])
        if self.task is Task.DETECTION:
            numbers = numbers.drop(columns="lost", errors="ignore")
        table = facets.join(numbers.rename(columns={"distance": "distance_m"}))
        table.insert(0, "frame", [self.entries[frame].name for frame in rows["frame"]])
        return table.rename(columns=str).rename(columns={"class": "name"})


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
    calibration.require(scorer := scorer.for_vae(calibration.origin.vae))
    costly = bool(weather) or scorer.identity.mode is not Mode.VANILLA
    pool = gather_pool(dataset, scorer.task, scorer.source.fitted_on, limit, progress, costly)
    weathers = tuple(dict.fromkeys((weather, None)))
    parts: list[list[Mistakes]] = [[] for _ in weathers]
    arrived: dict[int, dict[int, Record]] = {}
    waiting: dict[int, dict[int, Record]] = {}
    looks: dict[int, torch.Tensor] = {}
    scored, skipped, pace = 0, dict[int, str](), Pace()
    shots = [Shot(entry, each) for entry in pool.entries for each in weathers]
    for done, (index, found) in enumerate(scorer.records(shots), 1):
        progress("Scoring frames", done, len(shots))
        frame, copy = divmod(index, len(weathers))
        record = found if isinstance(found, FrameError) else Record.from_bytes(found)
        if isinstance(record, Record):
            record = surviving(partial(placed, scorer, len(shots), shots[index]), record)
        if isinstance(record, FrameError):
            skipped[frame] = str(record)
        else:
            arrived.setdefault(frame, {})[copy] = record
            if len(arrived[frame]) == len(weathers):
                waiting[frame], scored = arrived.pop(frame), scored + 1
                looks[frame], embedded = look_of(waiting[frame][0])
        report = done == len(shots) or pace.due
        if waiting and (report or len(waiting) == _FRAMES_AT_ONCE):
            for copy, part in enumerate(parts):
                joined = Record.join([records[copy] for records in waiting.values()])
                levels = calibration.levels([alpha], joined)[0]
                part.append(Mistakes.of(calibration.rule, joined.summary, levels, [*waiting]))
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
                    Looks(dict(looks), embedded),
                    pool.kinship.block,
                )
    if not scored:
        raise CpvizError(f"None of the {len(pool)} frames can be judged. {min(skipped.values())}")


def placed(scorer: Scorer, job_size: int, shot: Shot, record: Record) -> Record:
    """With the places of its boxes."""
    if scorer.task is not Task.DETECTION or "box.xyxy" in record.summary.columns:
        return record
    boxed, summary = scorer.boxed(shot, job_size), record.summary
    boxes, objects = boxed.prediction, boxed.objects
    if not torch.equal(score_levels(boxes.scores).short(), summary["box.levels"]):
        # The record outlived its prediction, and the model has answered otherwise since.
        summary = summarise_boxes(boxes.xyxy, boxes.scores, objects, scorer.labelling.unlabelled)
    return replace(record, summary=with_places(summary, boxes, objects))


def _indices(names: Sequence[str], name: str | None) -> list[int]:
    return [index for index, each in enumerate(names) if name in (None, each)]


def _keys(rows: pd.DataFrame) -> pd.Series:
    return rows["frame"].astype("int64") * (1 << 32) + rows["item"]
