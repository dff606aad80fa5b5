"""The files that `cpviz predict` writes."""

import io
import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cpviz.api.predictor import PixelSets, Predictor, boxes_to_export
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.progress import Progress
from cpviz.core.storage import require_writable, write_atomically
from cpviz.data.dataset import Dataset
from cpviz.data.formats.box_export import FrameBoxes, coco_json, kitti_text
from cpviz.evaluation.inspection import Inspection
from cpviz.render.overlays import draw_overlay

_INDEX = "predictions.json"


@dataclass
class Written:
    frames: int = 0
    skipped: list[str] = field(default_factory=list)
    promises: Counter[str] = field(default_factory=Counter)


def write_predictions(
    predictor: Predictor, dataset: Dataset, alpha: float, folder: Path, progress: Progress
) -> Written:
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        # Its masks/ could be the user's own ground truth, or results at another α.
        raise CpvizError(f"{folder} holds other files. Give --out a new or empty folder.")
    require_writable(folder / _INDEX)
    scope, written = predictor.stored.scope, Written()
    index: dict[str, Any] = {
        "task": scope.task,
        "alpha": alpha,
        "classes": scope.classes,
        "frames": [],
    }
    all_boxes: list[FrameBoxes] = []
    inspections = zip(_stems(dataset), predictor.inspect(dataset), strict=True)
    for done, (stem, inspection) in enumerate(inspections, 1):
        progress("Predicting", done, len(dataset))
        if isinstance(inspection, FrameError):
            written.skipped.append(str(inspection))
            continue
        files, row = _frame_files(predictor, inspection, alpha, all_boxes)
        for pattern, content in files.items():
            write_atomically(folder / pattern.format(stem), content, durable=False)
        promise = inspection.promise(alpha)
        about = {"name": inspection.shot.entry.name, "alarm": inspection.alarm}
        index["frames"].append({**about, "promise": str(promise), **row})
        written.promises[str(promise)] += 1
        written.frames += 1
    if not written.frames:
        raise CpvizError(f"No frame can be read. {' '.join(written.skipped[:1])}")
    if all_boxes:
        write_atomically(folder / "boxes.coco.json", coco_json(all_boxes, scope.classes).encode())
    write_atomically(
        folder / _INDEX, json.dumps(index | {"skipped": written.skipped}, indent=1).encode()
    )
    return written


def _stems(dataset: Dataset) -> list[str]:
    """Frames' names, unless a disk that ignores letter case would give two of them one file."""
    uses = Counter(entry.name.casefold() for entry in dataset.entries)
    return [
        entry.name if uses[entry.name.casefold()] == 1 else entry.file_name
        for entry in dataset.entries
    ]


def _frame_files(
    predictor: Predictor, inspection: Inspection, alpha: float, all_boxes: list[FrameBoxes]
) -> tuple[dict[str, bytes], dict[str, Any]]:
    """A frame's files by name pattern, and its row of the index."""
    output, classes = predictor.output(inspection, alpha), np.array(predictor.stored.scope.classes)
    if isinstance(output, PixelSets) and output.top.ndim == 0:
        return {}, {"top": classes[output.top], "set": classes[output.sets].tolist()}
    overlay = draw_overlay([inspection], alpha)
    files = {"overlays/{}.png": _png(overlay[..., ::-1])}
    if isinstance(output, PixelSets):
        kind = np.uint8 if len(classes) < 256 else np.uint16
        mask = np.where(output.abstained, np.iinfo(kind).max, output.top).astype(kind)
        np.savez_compressed(sets := io.BytesIO(), sets=output.sets, top=output.top.astype(kind))
        files |= {"masks/{}.png": _png(mask), "sets/{}.npz": sets.getvalue()}
        return files, {"kept": float(1 - output.abstained.mean())}
    boxes = boxes_to_export(inspection, output)
    all_boxes.append(boxes)
    rows = [
        {"xyxy": xyxy, "score": score, "set": classes[class_set].tolist()}
        for (_, xyxy, score), class_set in zip(boxes.rows(), output.data["class_set"], strict=True)
    ]
    for row, outer in zip(rows, output.data.get("outer_xyxy", ()), strict=False):
        row["outer_xyxy"] = outer.tolist()
    return files | {"labels/{}.txt": kitti_text(boxes).encode()}, {"boxes": rows}


def _png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()
