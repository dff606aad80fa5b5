"""The files that `cpviz predict` writes."""

import io
import json
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import filelock
import numpy as np
import PIL.Image

from cpviz.api.outputs import PixelSets, boxes_to_export, output_of
from cpviz.api.predictor import Predictor
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.progress import Progress
from cpviz.core.storage import require_writable, write_atomically, writing_to
from cpviz.data.dataset import Dataset, Entry, Image
from cpviz.data.formats.box_export import FrameBoxes, coco_json, kitti_text
from cpviz.data.sequences import every_nth, sequences_of, times_of
from cpviz.evaluation.inspection import Inspection
from cpviz.render.export.video import write_video
from cpviz.render.overlays import draw_overlay
from cpviz.scoring.store import cache_key

_INDEX, _OVERLAY = "predictions.json", "overlays/{}.png"
_LOCK, _UNFINISHED = ".cpviz-lock", ".cpviz-unfinished-"


@dataclass
class Written:
    frames: int = 0
    skipped: list[str] = field(default_factory=list)
    promises: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def write_predictions(
    predictor: Predictor,
    dataset: Dataset,
    alpha: float,
    folder: Path,
    progress: Progress,
    every: int = 1,
) -> Written:
    sequences, dataset = sequences_of(dataset), every_nth(dataset, every)
    calibration, written, stems = predictor.calibration, Written(), _stems(dataset)
    overlays: dict[str, Path] = {}
    classes, rows = calibration.identity.classes, []
    all_boxes: list[FrameBoxes] = []
    with _claimed(folder, cache_key(calibration.key, alpha, stems)):
        for done, (stem, inspection) in enumerate(
            zip(stems, predictor.inspect(dataset), strict=True), 1
        ):
            progress("Predicting", done, len(dataset))
            if isinstance(inspection, FrameError):
                written.skipped.append(str(inspection))
                continue
            files, row = _frame_files(inspection, alpha, all_boxes)
            for pattern, content in files.items():
                write_atomically(folder / pattern.format(stem), content, durable=False)
            entry, promise = inspection.shot.entry, str(inspection.promise(alpha))
            if _OVERLAY in files:
                overlays[entry.name] = folder / _OVERLAY.format(stem)
            time = {"seconds": round(entry.seconds, 6)} if entry.sequence else {}
            about = {"name": entry.name, **time, "alarm": inspection.alarm}
            rows.append({**about, "promise": promise, **row})
            written.promises[promise] += 1
            written.frames += 1
            source = inspection.scorer.source
        if not written.frames:
            raise CpvizError(f"No frame can be read. {' '.join(written.skipped[:1])}")
        written.notes = [*dataset.notes, *source.notes()]
        for done, (name, entries) in enumerate(sequences.items()):
            progress("Writing videos", done, len(sequences))
            _write_film(folder / f"videos/{name}.mp4", entries, every, overlays)
        if all_boxes:
            write_atomically(folder / "boxes.coco.json", coco_json(all_boxes, classes).encode())
        index = {"task": calibration.task, "alpha": alpha, "classes": classes, "frames": rows}
        content = json.dumps(index | {"skipped": written.skipped}, indent=1).encode()
        write_atomically(folder / _INDEX, content)
    return written


def _write_film(path: Path, entries: list[Entry], every: int, overlays: dict[str, Path]) -> None:
    """From the overlays on disk, so that none is held in memory."""

    def read(file: Path | None) -> Image | None:
        return np.asarray(PIL.Image.open(file)) if file else None

    shown = range(0, len(entries), every)
    files = [overlays.get(entries[index].name) for index in shown]
    # Grouped frames, such as KITTI object's, are stills that were picked from a drive.
    if any(files) and not entries[0].group:
        write_video(path, map(read, files), times_of(entries, shown))


@contextmanager
def _claimed(folder: Path, run: str) -> Iterator[None]:
    """The folder must be empty, or hold what an interrupted run of the same command left."""
    taken = CpvizError(f"{folder} holds other files. Give --out a new or empty folder.")
    if folder.is_file():
        raise taken
    require_writable(folder / _INDEX)
    marker = folder / f"{_UNFINISHED}{run}"
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / _LOCK).acquire(timeout=0)
        except filelock.Timeout:
            raise CpvizError(f"Another run is writing to {folder}. Give --out another.") from None
    with lock:
        try:
            # Its masks/ could be the user's own ground truth, or results at another α.
            if not marker.exists() and any(each.name != _LOCK for each in folder.iterdir()):
                raise taken
            marker.touch()
            yield
            marker.unlink()
        finally:
            (folder / _LOCK).unlink(missing_ok=True)
            # A run that wrote nothing leaves the folder free for another command.
            if [each for each in folder.rglob("*") if not each.is_dir()] == [marker]:
                marker.unlink()
                for each in sorted(folder.rglob("*"), reverse=True):
                    each.rmdir()


def _stems(dataset: Dataset) -> list[str]:
    """Frames' names, unless a disk that ignores letter case would give two of them one file."""
    uses = Counter(entry.name.casefold() for entry in dataset.entries)
    return [
        entry.name if uses[entry.name.casefold()] == 1 else entry.file_name
        for entry in dataset.entries
    ]


def _frame_files(
    inspection: Inspection, alpha: float, all_boxes: list[FrameBoxes]
) -> tuple[dict[str, bytes], dict[str, Any]]:
    """A frame's files by name pattern, and its row of the index."""
    classes = np.array(inspection.calibration.identity.classes)
    if inspection.scorer.task is Task.CLASSIFICATION:
        files = {}
    else:
        files = {_OVERLAY: _png(draw_overlay([inspection], alpha)[..., ::-1])}
    if isinstance(output := output_of(inspection, alpha), PixelSets):
        row: dict[str, Any] = {"thresholds": output.thresholds}
        if not files:
            return {}, row | {"top": classes[output.top], "set": classes[output.sets].tolist()}
        kind = np.uint8 if len(classes) < 256 else np.uint16
        mask = np.where(output.abstained, np.iinfo(kind).max, top := output.top.astype(kind))
        files |= {"masks/{}.png": _png(mask), "sets/{}.npz": _sets_archive(output, top)}
        abstained = float(output.abstained.mean())
        return files, row | {"kept": 1 - abstained, "abstained": abstained}
    all_boxes.append(boxes := boxes_to_export(inspection, output))
    by_box: dict[int, dict[str, Any]] = {}
    for at, (name, xyxy, score, outer) in zip(output.data["box_id"], boxes.rows(), strict=True):
        first = {"xyxy": xyxy, "score": score, "set": []} | ({"outer_xyxy": outer} if outer else {})
        by_box.setdefault(at, first)["set"].append(name)
    row = {"thresholds": output.metadata["thresholds"], "boxes": list(by_box.values())}
    return files | {"labels/{}.txt": kitti_text(boxes).encode()}, row


def _sets_archive(output: PixelSets, top: np.ndarray) -> bytes:
    """As `np.savez_compressed`, but a class at a time: 150 of a large photo take gigabytes."""
    header = {"descr": "|b1", "fortran_order": False, "shape": (len(output.classes), *top.shape)}
    with zipfile.ZipFile(
        content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as npz:
        with npz.open("sets.npy", "w", force_zip64=True) as file:
            np.lib.format.write_array_header_1_0(file, header)
            for plane in output.planes():
                file.write(plane.tobytes())
        with npz.open("top.npy", "w") as file:
            np.save(file, top)
    return content.getvalue()


def _png(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()
