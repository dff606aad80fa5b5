"""The pictures that all views of the Failures page lead to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cpviz.analysis.facets import Facet, Filter, in_words
from cpviz.analysis.failures import Failures
from cpviz.analysis.mistakes import CORNERS
from cpviz.core.choices import Task
from cpviz.core.classes import VOID
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.state.subject import describe
from cpviz.dashboard.widgets.gallery import Card, show_gallery
from cpviz.dashboard.widgets.messages import caption, empty_state
from cpviz.data.dataset import Image
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.inspection import Inspection
from cpviz.render.crops import Crop, crop_object, crop_region, outline_class
from cpviz.render.layers import Layer
from cpviz.render.overlays import draw_overlay, resized
from cpviz.scoring.scorer import Scorer, Shot

PICTURE_WIDTH = 560
CROPS_A_ROW = 6
_ERROR_LAYERS = (Layer.ABSTAINED, Layer.SILENT_ERRORS, Layer.MISSED)


@dataclass(frozen=True)
class Cards(Sequence[Card]):
    """Only those on screen are made, as failures can run into the millions."""

    length: int
    make: Callable[[slice], Iterable[Card]]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, some: slice) -> list[Card]:  # type: ignore[override]
        return [*self.make(some)]


@dataclass(frozen=True)
class Page:
    choices: Choices
    scorer: Scorer
    calibration: Calibration
    whole: Failures
    chosen: Failures
    """What the filter leaves."""

    @property
    def task(self) -> Task:
        return self.scorer.task

    @property
    def items_are(self) -> str:
        return "objects" if self.task is Task.DETECTION else "regions"

    def where(self, chosen: Filter) -> "Page":
        return replace(self, chosen=self.whole.where(chosen))

    def about(self, chosen: Filter) -> list[str]:
        """For a saved chart."""
        return [*describe(self.choices, [self.task]), *[f"Only: {in_words(chosen)}"] * bool(chosen)]

    def show_none(self, title: str, text: str) -> None:
        if self.calibration.promise(self.choices.alpha).rules_nothing_out:
            title, text = "Every box is kept", "That hides failures of this kind. Raise α."
        empty_state(title, text)

    def show_frames(self, cards: Sequence[Card], boxes: bool = False) -> None:
        """The filter's class is outlined, and alone marked as wrong. `boxes` adds the model's."""
        layers = (*_ERROR_LAYERS, Layer.BOXES) if boxes else _ERROR_LAYERS
        scorer, calibration, alpha = self.scorer, self.calibration, self.choices.alpha
        own = self._index(Facet.CLASS)

        def draw(card: Card) -> Image:
            if scorer.needs_download(card.shot):
                return resized(card.shot.load().image, PICTURE_WIDTH)
            scored = scorer.scored(card.shot)
            if own is not None and (mask := scored.frame.mask) is not None:
                frame = replace(scored.frame, mask=np.where(mask == own, mask, VOID))
                scored = replace(scored, frame=frame)
            picture = draw_overlay(
                [Inspection.of(scored, calibration)], alpha, layers, PICTURE_WIDTH
            )
            return picture if own is None else outline_class(picture, scored.frame, own)

        style = (self._say_if_plain(), scorer, calibration.key, alpha, own, layers)
        show_gallery(self.choices, self.task, cards, draw, style)

    def show_crops(
        self, rows: pd.DataFrame, columns: int = CROPS_A_ROW, slot: str = "gallery"
    ) -> None:
        """Rows of `Failures.missed` or `.false_boxes`."""
        scorer, calibration, alpha = self.scorer, self.calibration, self.choices.alpha
        said = self._index(Facet.OUTCOME)

        def draw(card: Card) -> Image | Crop:
            if card.xyxy:
                return crop_object(card.shot.load().image, card.xyxy)
            if scorer.needs_download(card.shot):
                return resized(card.shot.load().image, PICTURE_WIDTH)
            assert card.item is not None
            inspection = Inspection.of(scorer.scored(card.shot), calibration)
            return crop_region(inspection, alpha, card.item, said)

        regions = (self._say_if_plain(), scorer, calibration.key, alpha, said)
        style = "crops" if self.task is Task.DETECTION else regions
        cards = Cards(len(rows), lambda some: map(self._card, rows.iloc[some].to_dict("records")))
        show_gallery(self.choices, self.task, cards, draw, style, columns, slot)

    def _say_if_plain(self) -> bool:
        """Looking through prepared results should start no download."""
        if plain := self.task is not Task.DETECTION and not self.scorer.source.is_fetched:
            caption(
                "Some pictures lack their marks until the model is here. Inspect one to fetch it."
            )
        return plain

    def _index(self, facet: Facet) -> int | None:
        name, classes = self.chosen.filter.get(facet, ""), self.whole.classes
        return classes.index(name) if name in classes else None

    def _card(self, row: dict) -> Card:
        failures = self.whole
        shot = Shot(failures.entries[row["frame"]], self.choices.weather)
        name, said = failures.classes[row["class"]], failures.said[row["said"]]
        if failures.task is not Task.DETECTION:
            why = "abstained" if row["said"] == VOID else f"taken for {said}"
            why = "right" if row["said"] == row["class"] else why
            fate = "" if Facet.OUTCOME in self.chosen.filter else " not covered"
            detail = f"{row['lost']:.1%} of {row['count']:,.0f} pixels{fate}"
            return Card(shot, f"{name}: {why}", detail, item=row["item"])
        facts = [f"{row['size']:.0f} px"]
        facts += [f"{row['distance']:.0f} m"] * pd.notna(row["distance"])
        facts += [f"score {row['score']:.2g}"] if "score" in row else []
        xyxy = tuple(row[corner] for corner in CORNERS)
        return Card(shot, f"{name}: {said.lower()}", ", ".join(facts), xyxy, item=row["item"])
