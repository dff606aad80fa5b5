"""Rules for boxes. A class's threshold decides both which boxes stay and their class sets."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from cpviz.conformal.grid import LEVELS, LOOSEST, NEVER, probability_cutoff
from cpviz.conformal.metrics import Ratio, percent
from cpviz.conformal.rules.rule import OVERALL, Constraint, Losses, Measured, Meter, Regions, Rule
from cpviz.conformal.shift.difficulty import Looks, box_difficulty
from cpviz.conformal.summaries.boxes import FALSE_ALARM, score_levels
from cpviz.conformal.summaries.summary import Summary, at_levels, beyond, histogram
from cpviz.core.choices import Task

_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class BoxDecision:
    retained: Tensor
    """(boxes,)"""
    sets: Tensor
    """(boxes, classes) empty for a box that is dropped."""
    outer_xyxy: Tensor | None
    """(boxes, 4) widened to contain the object, if the rule calibrates margins."""


class BoxSets(Rule):
    """Retain each box with a class above its threshold; those classes are its set."""

    name, title, cost = "sets", "Prediction sets", "boxes_per_frame"
    tasks = (Task.DETECTION,)
    goal = "find at least {most} {items}"
    has_ceiling = True
    guards_groups = True
    # With less, a single faint object would set the threshold, and flood every frame with boxes.
    least_budget = 2.0
    # Dense weather hides some objects at any threshold. Chasing them would flood clear frames.
    most_for_weather = 20
    entry_column = "object.entry"

    def aim(self, alpha: float) -> str:
        return (
            f"on average at least {percent(1 - alpha)} of a frame's judged objects get a box with "
            "their class at IoU ≥ 0.5"
        )

    def class_entry(self, levels: Tensor, top: Tensor) -> Tensor:
        """The level at which each class joins its box's set, from those of (boxes, classes)."""
        return levels

    def cutoffs(self, levels: Tensor) -> Tensor:
        """(..., classes) the score that each class needs."""
        return probability_cutoff(levels)[..., self.constraint_of_class]

    def decide(self, xyxy: Tensor, scores: Tensor, levels: Tensor) -> BoxDecision:
        """Apply (..., constraints) levels, which gives each field those leading axes."""
        entry = self.class_entry(score_levels(scores), scores.argmax(1))
        sets = entry <= levels[..., None, self.constraint_of_class]
        return BoxDecision(sets.any(-1), sets, self.outer_boxes(xyxy, levels))

    def outer_boxes(self, xyxy: Tensor, levels: Tensor) -> Tensor | None:
        return None

    def object_thresholds(self, summary: Summary, levels: Tensor) -> Tensor:
        """(..., objects) the level for each one's class, from (..., frames, constraints)."""
        constraint = self.constraint_of_class.to(summary.device)[summary["object.class"]]
        return levels[..., summary.frame_of("object"), constraint]

    def covered(self, summary: Summary, levels: Tensor) -> Tensor:
        """(..., objects) whether each is covered at (..., frames, constraints) levels."""
        return summary[self.entry_column] <= self.object_thresholds(summary, levels)

    def losses(self, summary: Summary) -> Losses:
        counts = self._nested(self._object_counts(summary))
        return Losses(beyond(counts)[..., :LEVELS], counts.sum(-1))

    def _object_counts(self, summary: Summary) -> Tensor:
        constraint = self.constraint_of_class.to(summary.device)[summary["object.class"]]
        index = (summary.frame_of("object"), constraint, summary[self.entry_column])
        return histogram((summary.frames, len(self.constraints), NEVER + 1), index, None)

    def meter(self, summary: Summary) -> Meter:
        objects = (summary.frame_of("object"), summary["object.class"])
        regions = Regions.of(summary, *objects, torch.ones_like(objects[0]))
        region, frames = regions.row_of(summary, *objects), summary.frames
        count_boxes = self._box_counter(summary)

        def measure(levels: Tensor) -> Measured:
            covered = self.covered(summary, levels).float()
            hits = covered.new_zeros(len(levels), len(regions.total)).index_add_(1, region, covered)
            labels, boxes, right, false = count_boxes(levels)
            judged = summary["frame.labelled"].float().expand_as(false)
            costs = {
                "boxes_per_frame": Ratio.of_frames(boxes),
                "false_boxes_per_frame": Ratio(false, judged),
                "set_size": Ratio(labels, boxes),
                "precision": Ratio(right, right + false),
                "recall": Ratio(right, summary["object.rows"].float().expand_as(right)),
                "risk": Ratio(false, right + false),
            }
            return self._measured(frames, regions, hits, costs)

        return measure

    def _box_counter(self, summary: Summary) -> Callable[[Tensor], tuple[Tensor, ...]]:
        """From levels to each frame's classes in sets, and retained, right and false boxes."""
        constraint = self.constraint_of_class.to(summary.device)
        frame, top, match = summary.frame_of("box"), summary["box.top"].long(), summary["box.match"]
        entry = self.class_entry(summary["box.levels"], top)
        shape = (summary.frames, len(self.constraints), NEVER + 1)
        index = (frame[:, None].expand_as(entry), constraint.expand_as(entry), entry)
        labels = histogram(shape, [each.flatten() for each in index], None).cumsum(-1)
        of_top = (frame, constraint[top], entry.gather(1, top[:, None])[:, 0])
        right, false = (
            histogram(shape, of_top, counted).cumsum(-1)
            for counted in (match >= 0, match == FALSE_ALARM)
        )
        first = {at: entry[:, constraint == at].amin(1) for at in constraint.unique().tolist()}

        def retained(levels: Tensor) -> Tensor:
            passes = [each <= levels[..., at][:, frame] for at, each in first.items()]
            kept = functools.reduce(torch.logical_or, passes).float()
            return kept.new_zeros(levels.shape[:2]).index_add_(1, frame, kept)

        def count(levels: Tensor) -> tuple[Tensor, ...]:
            in_sets, *judged = (at_levels(each, levels).sum(-1) for each in (labels, right, false))
            own = levels[..., [*first]]
            # One threshold for all classes, as along a curve, needs no look at each box.
            if own.eq(own[..., :1]).all():
                earliest = histogram(shape[::2], (frame, entry.amin(1)), None).cumsum(-1)
                return in_sets, at_levels(earliest, own[..., 0]), *judged
            some = levels.short().split(max(1, _VALUES_AT_ONCE // max(1, len(frame))))
            return in_sets, torch.cat(list(map(retained, some))), *judged

        return count

    def difficulty(self, summary: Summary, looks: Looks) -> Tensor:
        return box_difficulty(summary, looks)[:, None]


class BoxClassSets(BoxSets):
    name, title = "class-sets", "Sets for each class"
    guards_classes = True


class Margins(BoxSets):
    """Also widen each box until it contains its object. The two steps share α."""

    name, title = "margins", "Sets with margins"
    goal = "enclose at least {most} {items} in a box"

    def aim(self, alpha: float) -> str:
        return f"{super().aim(alpha)}, and lie inside its outer box"

    def _nested_constraints(self) -> tuple[tuple[Constraint, ...], Tensor]:
        share = self.tuning.finding_share
        margin = Constraint("margin", alpha_share=1 - share, follows_shift=False)
        constraints = (Constraint(OVERALL, alpha_share=share), margin)
        return constraints, torch.zeros(len(self.classes)).long()

    def outer_boxes(self, xyxy: Tensor, levels: Tensor) -> Tensor:
        widening = (xyxy[:, 2:] - xyxy[:, :2]) * (levels[..., 1, None, None] / LOOSEST)
        return xyxy + torch.cat([-widening, widening], -1)

    def covered(self, summary: Summary, levels: Tensor) -> Tensor:
        inside = summary["object.margin"] <= levels[..., summary.frame_of("object"), 1]
        return super().covered(summary, levels) & inside

    def named_thresholds(self, levels: Tensor) -> dict[str, float]:
        return super().named_thresholds(levels) | {"margin": float(levels[1] / LOOSEST)}

    def _object_counts(self, summary: Summary) -> Tensor:
        counts = super()._object_counts(summary)
        index = (summary.frame_of("object"), summary["object.margin"])
        counts[:, 1] = histogram((summary.frames, NEVER + 1), index, None)
        return counts

    def meter(self, summary: Summary) -> Meter:
        measure_boxes = super().meter(summary)

        def measure(levels: Tensor) -> Measured:
            reading = measure_boxes(levels)
            reading.metrics["margin"] = Ratio.of_frames(levels[..., 1] / LOOSEST)
            return reading

        return measure


class BestMatch(BoxSets):
    """Liu and Mohanty's equations 2 and 3: one class a box, and a quantile of pooled objects."""

    name, title = "best-match", "Best match (paper)"
    published = True
    guards_groups = False
    entry_column = "object.top_entry"

    def class_entry(self, levels: Tensor, top: Tensor) -> Tensor:
        others = torch.arange(levels.shape[1], device=levels.device) != top[:, None]
        return levels.masked_fill(others, NEVER)
