"""Rules for boxes. One score threshold decides both which boxes stay and their class sets."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.grid import LEVELS, LOOSEST, NEVER, probability_cutoff
from cpviz.conformal.rules.rule import OVERALL, Constraint, Losses, Meter, Ratio, Rule
from cpviz.conformal.shift.difficulty import box_difficulty
from cpviz.conformal.summaries.boxes import EXCUSED
from cpviz.conformal.summaries.summary import Summary, beyond, histogram


@dataclass(frozen=True)
class BoxDecision:
    retained: Tensor
    """(boxes,)"""
    sets: Tensor
    """(boxes, classes) empty for a box that is dropped."""
    outer_xyxy: Tensor | None
    """(boxes, 4) widened to contain the object, if the rule calibrates margins."""


def count_by_level(summary: Summary, table: str, level: Tensor, counted: Tensor | None) -> Tensor:
    """(frames, levels + 1) rows of a table at each level; the last column is NEVER."""
    return histogram((summary.frames, NEVER + 1), (summary.frame_of(table), level), counted)


class BoxSets(Rule):
    """Retain each box with a class above the threshold; those classes are its set."""

    entry_column = "object.entry"
    # Dense weather hides some objects at any threshold. Chasing them would flood clear frames.
    most_for_weather = 20

    def class_sets(self, scores: Tensor, cutoff: Tensor) -> Tensor:
        return scores >= cutoff

    def decide(self, xyxy: Tensor, scores: Tensor, levels: Tensor) -> BoxDecision:
        sets = self.class_sets(scores, probability_cutoff(levels[0]))
        return BoxDecision(sets.any(1), sets, self.outer_boxes(xyxy, levels))

    def outer_boxes(self, xyxy: Tensor, levels: Tensor) -> Tensor | None:
        return None

    def object_levels(self, summary: Summary) -> Tensor:
        """(objects, constraints) the level at which each object meets each constraint."""
        return summary[self.entry_column][:, None]

    def covered(self, summary: Summary, levels: Tensor) -> Tensor:
        """(..., objects) whether each is covered at (..., frames, constraints) levels."""
        return (self.object_levels(summary) <= levels[..., summary.frame_of("object"), :]).all(-1)

    def losses(self, summary: Summary) -> Losses:
        columns = self.object_levels(summary).unbind(1)
        counts = torch.stack([count_by_level(summary, "object", each, None) for each in columns], 1)
        return Losses(beyond(counts)[..., :LEVELS], counts.sum(-1))

    def set_levels(self, summary: Summary) -> Tensor:
        return summary["box.levels"]

    def meter(self, summary: Summary) -> Meter:
        first, match = summary["box.levels"].amin(1), summary["box.match"]
        boxes, right, judged = (
            count_by_level(summary, "box", first, counted).cumsum(-1)
            for counted in (None, match >= 0, match != EXCUSED)
        )
        labels = torch.stack(
            [count_by_level(summary, "box", each, None) for each in self.set_levels(summary).T]
        )
        labels = labels.sum(0).cumsum(-1)
        object_frame, objects = summary.frame_of("object"), summary["object.rows"]

        def measure(frames: Tensor, levels: Tensor) -> dict[str, Ratio]:
            everywhere = levels.new_zeros(len(levels), summary.frames, levels.shape[2])
            covered = self.covered(summary, everywhere.index_copy_(1, frames, levels)).float()
            hits = covered.new_zeros(everywhere.shape[:2]).index_add_(1, object_frame, covered)
            at = (frames, levels[..., 0])
            return {
                "coverage": Ratio.frame_mean(hits[:, frames], objects[frames]),
                "boxes_per_frame": Ratio(boxes[at], torch.ones_like(boxes[at])),
                "set_size": Ratio(labels[at], boxes[at]),
                "precision": Ratio(right[at], judged[at]),
                "risk": Ratio(judged[at] - right[at], judged[at]),
            }

        return measure

    def class_coverage(self, summary: Summary, levels: Tensor) -> Ratio:
        shape = (summary.frames, summary.classes)
        index = (summary.frame_of("object"), summary["object.class"])
        hits = histogram(shape, index, self.covered(summary, levels))
        return Ratio.frame_mean(hits, histogram(shape, index, None))

    def difficulty(self, summary: Summary, contrast: Tensor) -> Tensor:
        return box_difficulty(summary, contrast)[:, None]


class Margins(BoxSets):
    """Also widen each box until it contains its object. Each step may lose half of α."""

    constraints = (
        Constraint(OVERALL, alpha_share=0.5),
        Constraint("margin", alpha_share=0.5, follows_shift=False),
    )

    def outer_boxes(self, xyxy: Tensor, levels: Tensor) -> Tensor:
        widening = (xyxy[:, 2:] - xyxy[:, :2]) * (levels[1] / LOOSEST)
        return xyxy + torch.cat([-widening, widening], 1)

    def object_levels(self, summary: Summary) -> Tensor:
        return torch.stack([summary["object.entry"], summary["object.margin"]], 1)

    def meter(self, summary: Summary) -> Meter:
        measure_boxes = super().meter(summary)

        def measure(frames: Tensor, levels: Tensor) -> dict[str, Ratio]:
            margin = levels[..., 1] / LOOSEST
            return measure_boxes(frames, levels) | {
                "margin": Ratio(margin, torch.ones_like(margin))
            }

        return measure


class BestMatch(BoxSets):
    """Liu and Mohanty's equations 2 and 3: one class a box, and a quantile of pooled objects."""

    guaranteed = False
    entry_column = "object.top_entry"

    def class_sets(self, scores: Tensor, cutoff: Tensor) -> Tensor:
        is_top = torch.arange(scores.shape[1], device=scores.device) == scores.argmax(1)[:, None]
        return is_top & (scores >= cutoff)

    def set_levels(self, summary: Summary) -> Tensor:
        return summary["box.levels"].amin(1, keepdim=True)
