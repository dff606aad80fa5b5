"""What went wrong in scored frames at given thresholds, class by class, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cpviz.analysis.causes import object_outcomes, retained_boxes
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.rules.pixel_rule import PixelRule
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.summaries.pixels import read_tally
from cpviz.conformal.summaries.probe import labelled_weights, probe_weights
from cpviz.conformal.summaries.summary import Summary, histogram
from cpviz.core.classes import VOID

CORNERS = ["left", "top", "right", "bottom"]


@dataclass(frozen=True)
class Mistakes:
    """Each table has the columns "frame" and "class", which are indices, and "item", which tells
    the objects, boxes or regions of one frame apart. A region is all the pixels of one class."""

    amounts: pd.DataFrame
    """Shares of a frame's pixels, or numbers of boxes and objects.

    "silent" is kept and wrong, or a false box. "missed" is not covered. "abstained" has no single
    class. "good" is kept and right, or found; without labels, whatever is kept. A region also has
    its exact "share" of the frame, as all but "missed" are estimates. "silent" and "good" are parts
    of "judged", the labelled pixels. "abstained" is a part of "area", which includes the others.
    """
    items: pd.DataFrame
    """How far each object or region is "covered", its "count" of pixels or 1, and its "size": a
    height in pixels, or a share of the frame. What was "said" of it is an index into OUTCOMES, or
    the commonest wrong class or VOID. Objects also have "occlusion", "distance" and CORNERS."""
    confusion: pd.DataFrame
    """The "count" of pixels or objects by what was "said": a class, or an index into OUTCOMES."""
    boxes: pd.DataFrame
    """The retained boxes, as objects are in `items`, with a "score" and whether each is "false"."""

    @staticmethod
    def of(rule: Rule, summary: Summary, levels: Tensor, frames: Sequence[int]) -> "Mistakes":
        """`levels` is (frames, constraints), and `frames` numbers the summary's frames.

        A summary of boxes must come from `causes.with_places`.
        """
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
    confusion = confusion.groupby(["frame", "class", "said"], as_index=False).sum()
    pixels = histogram(shape, right[:2], right.pixels) + histogram(shape, wrong[:2], wrong.pixels)
    share = pixels / pixels.sum(1, keepdim=True).clamp(min=1)
    _, regions, shares = rule.meter(summary)(levels[None])
    covered = histogram(shape, regions[:2], shares[0])

    frame, area, judged = (
        summary.frame_of("probe"),
        probe_weights(summary),
        labelled_weights(summary),
    )
    top, truth = summary["probe.lac"].argmin(1), summary["probe.truth"].long()
    truth = truth.where(truth != VOID, top)
    abstained = rule.probe_abstained(summary, levels)
    kinds = {
        "silent": judged * (~abstained & (top != truth)),
        "good": judged * (~abstained & (top == truth)),
        "judged": judged,
        "abstained": area * abstained,
        "area": area,
    }
    amounts = {name: histogram(shape, (frame, truth), weight) for name, weight in kinds.items()}
    amounts |= {"missed": share * (1 - covered), "share": share}
    seen, present = torch.stack([*amounts.values()]).any(0).nonzero().T, share.nonzero().T
    taken_for = (
        confusion[confusion["said"] != confusion["class"]]
        .sort_values("count", kind="stable")
        .drop_duplicates(["frame", "class"], keep="last")
    )
    items = _table(
        *present, covered=covered[*present], size=share[*present], count=pixels[*present]
    )
    items = items.merge(taken_for[["frame", "class", "said"]], how="left")
    items["said"] = items["said"].fillna(VOID).astype(int)
    tables = (
        _table(*seen, **{name: values[*seen] for name, values in amounts.items()}),
        items,
        confusion,
        items[:0].assign(false=False),
    )
    return [each.assign(item=each["class"]) for each in tables]


def _of_boxes(rule: BoxSets, summary: Summary, levels: Tensor) -> list[pd.DataFrame]:
    def place(xyxy: Tensor) -> dict[str, Tensor]:
        return {"size": xyxy[:, 3] - xyxy[:, 1], **dict(zip(CORNERS, xyxy.T, strict=True))}

    def numbers(table: str) -> Tensor:
        rows, frame = summary[f"{table}.rows"], summary.frame_of(table)
        return torch.arange(len(frame)) - (rows.cumsum(0) - rows)[frame]

    objects = (summary.frame_of("object"), summary["object.class"])
    covered, kept = rule.covered(summary, levels), retained_boxes(rule, summary, levels)
    items = _table(
        *objects,
        item=numbers("object"),
        covered=covered.float(),
        count=torch.ones_like(objects[0]),
        said=object_outcomes(rule, summary, levels, kept),
        occlusion=summary["object.occlusion"],
        distance=summary["object.distance"],
        **place(summary["object.xyxy"]),
    )
    frame = summary.frame_of("box")[kept.rows]
    boxes = _table(
        frame,
        summary["box.top"][kept.rows],
        item=-1 - numbers("box")[kept.rows],
        false=kept.fault != VOID,
        said=kept.fault,
        score=summary["box.score"][kept.rows],
        **place(summary["box.xyxy"][kept.rows]),
    )
    # A box that lies on an object is as hidden and as far away as that is.
    boxes = boxes.join(
        items[["occlusion", "distance"]].reindex(kept.on.numpy()).set_axis(boxes.index)
    )
    own = ["frame", "class", "item"]
    of_objects = items[own].assign(good=items["covered"], missed=1 - items["covered"])
    of_boxes = boxes[own].assign(
        silent=boxes["false"] * 1.0,
        abstained=(kept.sets.sum(1) > 1).float().numpy(),
        good=(summary["object.rows"][frame] == 0).float().numpy(),
    )
    amounts = pd.concat([of_objects, of_boxes], ignore_index=True).fillna(0)
    return [amounts, items, items[[*own, "said", "count"]], boxes]


def _table(frame: Tensor, of_class: Tensor, **columns: Tensor) -> pd.DataFrame:
    named = {"frame": frame, "class": of_class.long(), **columns}
    return pd.DataFrame({name: column.numpy() for name, column in named.items()})
