"""What went wrong in scored frames at given thresholds, class by class, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cpviz.conformal.grid import NEVER
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.rules.pixel_rule import PixelRule
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.summaries.boxes import FALSE_ALARM
from cpviz.conformal.summaries.pixels import read_tally
from cpviz.conformal.summaries.probe import probe_weights
from cpviz.conformal.summaries.summary import Summary, histogram
from cpviz.core.classes import VOID

OUTCOMES = ("Found", "Found as second choice", "Outside its box", "Score too low", "No box")
"""What can become of an object. The first FOUND_OUTCOMES count as covered."""
FOUND_OUTCOMES = 2
CORNERS = ["left", "top", "right", "bottom"]


@dataclass(frozen=True)
class Mistakes:
    """Each table has the columns "frame" and "class", which are indices."""

    amounts: pd.DataFrame
    """Shares of a frame's pixels, or numbers of boxes and objects.

    "silent" is kept and wrong, or a false box. "missed" is not covered. "abstained" has no single
    class. "good" is kept and right, or found; without labels, whatever is kept.
    """
    items: pd.DataFrame
    """How far each object, or each class's pixels, is "covered", and its "size": a height in
    pixels, or a share of the frame. Objects also have an "occlusion" and CORNERS."""
    confusion: pd.DataFrame
    """The "count" of pixels or objects by what was "said": a class, or an index into OUTCOMES."""

    @staticmethod
    def of(rule: Rule, summary: Summary, levels: Tensor, frames: Sequence[int]) -> "Mistakes":
        """`levels` is (frames, constraints), and `frames` numbers the summary's frames."""
        if isinstance(rule, BoxSets):
            tables = _of_boxes(rule, summary, levels)
        else:
            assert isinstance(rule, PixelRule)
            tables = _of_pixels(rule, summary, levels)
        numbers = np.asarray(frames)
        return Mistakes(*(each.assign(frame=numbers[each["frame"]]) for each in tables))

    @staticmethod
    def join(parts: Sequence["Mistakes"]) -> "Mistakes":
        by_table = zip(*(vars(part).values() for part in parts), strict=True)
        return Mistakes(*(pd.concat(tables, ignore_index=True) for tables in by_table))


def _of_pixels(rule: PixelRule, summary: Summary, levels: Tensor) -> list[pd.DataFrame]:
    shape = (summary.frames, summary.classes)
    right, wrong = read_tally(summary, "right"), read_tally(summary, "confusion")
    confusion = pd.concat(
        _table(rows.frame, rows.true_class, said=said, count=rows.pixels.long())
        for rows, said in ((right, right.true_class), (wrong, wrong.value))
    )
    pixels = histogram(shape, right[:2], right.pixels) + histogram(shape, wrong[:2], wrong.pixels)
    share = pixels / pixels.sum(1, keepdim=True).clamp(min=1)
    _, regions, shares = rule.meter(summary)(levels[None])
    covered = histogram(shape, regions[:2], shares[0])

    frame, weight = summary.frame_of("probe"), probe_weights(summary)
    top, truth = summary["probe.lac"].argmin(1), summary["probe.truth"].long()
    truth = truth.where(truth != VOID, top)
    abstained = rule.probe_abstained(summary, levels)
    kinds = {
        "silent": ~abstained & (top != truth),
        "abstained": abstained,
        "good": ~abstained & (top == truth),
    }
    amounts = {name: histogram(shape, (frame, truth), weight * at) for name, at in kinds.items()}
    present = share.nonzero(as_tuple=True)
    return [
        _amounts(**amounts, missed=share * (1 - covered)),
        _table(*present, covered=covered[present], size=share[present]),
        confusion.groupby(["frame", "class", "said"], as_index=False).sum(),
    ]


def _of_boxes(rule: BoxSets, summary: Summary, levels: Tensor) -> list[pd.DataFrame]:
    shape = (summary.frames, summary.classes)
    objects = (summary.frame_of("object"), summary["object.class"])
    covered, level = rule.covered(summary, levels), rule.object_thresholds(summary, levels)
    entry = summary[rule.entry_column]
    outcome = torch.where(
        covered,
        (summary["object.top_entry"] > level).long(),
        FOUND_OUTCOMES + (entry > level).long() + (entry == NEVER).long(),
    )
    boxes = (summary.frame_of("box"), summary["box.top"])
    set_size = rule.set_sizes(summary, levels)
    found, kept = histogram(shape, objects, covered), histogram(shape, boxes, set_size > 0)
    xyxy = summary["object.xyxy"]
    return [
        _amounts(
            silent=histogram(shape, boxes, (set_size > 0) & (summary["box.match"] == FALSE_ALARM)),
            abstained=histogram(shape, boxes, set_size > 1),
            good=torch.where(summary["object.rows"][:, None] > 0, found, kept),
            missed=histogram(shape, objects, ~covered),
        ),
        _table(
            *objects,
            covered=covered.float(),
            size=xyxy[:, 3] - xyxy[:, 1],
            occlusion=summary["object.occlusion"],
            **dict(zip(CORNERS, xyxy.T, strict=True)),
        ),
        _table(*objects, said=outcome, count=torch.ones_like(outcome)),
    ]


def _amounts(**amounts: Tensor) -> pd.DataFrame:
    """The rows of (frames, classes) tables that are not all zero."""
    at = torch.stack(list(amounts.values())).any(0).nonzero(as_tuple=True)
    return _table(*at, **{name: values[at] for name, values in amounts.items()})


def _table(frame: Tensor, of_class: Tensor, **columns: Tensor) -> pd.DataFrame:
    named = {"frame": frame, "class": of_class.long(), **columns}
    return pd.DataFrame({name: column.numpy() for name, column in named.items()})
