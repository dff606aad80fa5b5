"""Applying a calibration to new pictures, or to outputs that the caller brings."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.Image
from PIL.ImageOps import exif_transpose

from cpviz.api.arguments import as_tensor, checked_boxes, checked_probabilities
from cpviz.api.export import export_calibration, save_json
from cpviz.api.outputs import PixelSets, detections, one_pixel_each, output_of
from cpviz.conformal.bounds import check_share
from cpviz.conformal.rules.box_sets import BoxSets
from cpviz.conformal.rules.pixel_rule import PixelRule
from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError, FrameError
from cpviz.core.pipelining import map_ahead, surviving
from cpviz.data.dataset import Dataset
from cpviz.data.io.images import to_rgb
from cpviz.data.layouts import open_pictures
from cpviz.data.memory import dataset_of_picture
from cpviz.data.sequences import every_nth, sequences_of
from cpviz.evaluation.calibration import Calibration, Role
from cpviz.evaluation.calibration_file import load_calibration, save_calibration
from cpviz.evaluation.inspection import Inspection, Runs
from cpviz.evaluation.sample import signature_of
from cpviz.evaluation.verdicts import Promise
from cpviz.scoring.job import READERS
from cpviz.scoring.scorer import Shot

if TYPE_CHECKING:
    import supervision as sv


@dataclass(frozen=True)
class Predictor:
    """A calibration, ready to be applied.

    >>> predictor = cpviz.calibrate("generated", "detection")  # doctest: +SKIP
    >>> predictor.using("margins").predict("street.png", alpha=0.2)  # doctest: +SKIP
    """

    calibration: Calibration
    model: Any = None
    """Where the model is, if not where the calibration says."""
    notes: Sequence[str] = ()
    """What the calibration left out."""

    def save(self, path: str | Path) -> None:
        """Write a file that `load` and `cpviz predict` open.

        >>> import cpviz, tempfile
        >>> predictor = cpviz.calibrate_probabilities([[0.7, 0.2, 0.1]] * 30, [0, 0, 1] * 10)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     predictor.save(f"{folder}/own.cpviz")
        ...     cpviz.load(f"{folder}/own.cpviz").thresholds() == predictor.thresholds()
        True
        """
        save_calibration(self.calibration, Path(path))

    def export(self, path: str | Path | None = None, alpha: float | None = None) -> dict[str, Any]:
        """The thresholds at one α as plain JSON, which is also written to `path`.

        >>> import cpviz
        >>> predictor = cpviz.calibrate_probabilities([[0.7, 0.2, 0.1]] * 30, [0, 0, 1] * 10)
        >>> exported = predictor.export(alpha=0.2)
        >>> exported["score"], exported["promise"]["alpha"]
        ('lac', 0.2)
        """
        return save_json(export_calibration(self.calibration, self.checked_alpha(alpha)), path)

    def using(self, method: str) -> "Predictor":
        """The same calibration frames under another rule.

        >>> load("streets.cpviz").using("margins").predict("street.png")  # doctest: +SKIP
        """
        return replace(self, calibration=self.calibration.using(method))

    def promise(self, alpha: float | None = None) -> Promise:
        """What holds for new frames drawn like those that calibrated.

        >>> import cpviz
        >>> predictor = cpviz.calibrate_probabilities([[0.7, 0.2, 0.1]] * 30, [0, 0, 1] * 10)
        >>> predictor.promise(0.1).holds, str(predictor.promise(0.01).standing)
        (True, 'Too few frames')
        """
        return self.calibration.promise(self.checked_alpha(alpha))

    def thresholds(self, alpha: float | None = None) -> dict[str, float]:
        """Overall and by group. Empty under a shift method that sets them for each frame.

        >>> import cpviz
        >>> predictor = cpviz.calibrate_probabilities([[0.7, 0.2, 0.1]] * 30, [0, 0, 1] * 10)
        >>> [round(each, 1) for each in predictor.thresholds(0.1).values()]
        [0.2]
        """
        own = self.calibration.thresholds
        if not own.shift.is_fixed:
            return {}
        return own.rule.named_thresholds(own.fixed_levels(self.checked_alpha(alpha)))

    def predict(self, image: Any, alpha: float | None = None) -> "sv.Detections | PixelSets":
        """Run the calibrated model on a file, a PIL image or a uint8 (h, w, 3) RGB array.

        >>> load("streets.cpviz").predict("street.png", alpha=0.2).xyxy  # doctest: +SKIP
        """
        alpha = self.checked_alpha(alpha)
        [inspection] = self.inspect(_one_picture(image))
        if isinstance(inspection, FrameError):
            raise inspection
        return output_of(inspection, alpha)

    def predict_video(
        self, path: str | Path, alpha: float | None = None, every: int = 1
    ) -> Iterator[tuple[float, "sv.Detections | PixelSets"]]:
        """Yield the second and the output of every nth frame of one video or drive.

        >>> dict(load("streets.cpviz").predict_video("clip.mp4", every=3))  # doctest: +SKIP
        """
        alpha, dataset = self.checked_alpha(alpha), open_pictures(path)
        if len(sequences := list(sequences_of(dataset).values())) != 1:
            raise CpvizError(f"{path} holds {len(sequences)} videos or drives. Pass one.")
        for each in self.inspect(every_nth(replace(dataset, entries=(*sequences[0],)), every)):
            if isinstance(each, FrameError):
                raise each
            yield each.shot.entry.seconds, output_of(each, alpha)

    def inspect(self, dataset: Dataset) -> Iterator[Inspection | FrameError]:
        """Run the calibrated model on every frame. In a sequence, the alarm judges runs of them.

        >>> for each in load("streets.cpviz").inspect(open_pictures("photos")):  # doctest: +SKIP
        ...     print(each if isinstance(each, FrameError) else each.promise(0.1))
        """
        scorer = self.calibration.scorer(replace(dataset, renames={}, dynamic=None), self.model)

        def inspect_one(place: int) -> Inspection:
            scored = scorer.scored(Shot(dataset.entries[place]), job_size=len(dataset))
            return Inspection.of(scored, self.calibration)

        with ThreadPoolExecutor(READERS) as readers:
            places, runs = range(len(dataset)), Runs()
            for each in map_ahead(readers, partial(surviving, inspect_one), places, READERS):
                yield each if isinstance(each, FrameError) else runs.judge(each)

    def apply(
        self, output: Any, alpha: float | None = None, image: Any = None
    ) -> "sv.Detections | PixelSets":
        """Threshold one frame's output, or a batch of classified images.

        With its `image`, the promise is the one that `predict` would make for that picture.

        >>> import cpviz
        >>> predictor = cpviz.calibrate_probabilities([[0.7, 0.2, 0.1]] * 30, [0, 0, 1] * 10)
        >>> predictor.apply([[0.9, 0.05, 0.05], [0.6, 0.3, 0.1]]).abstained.tolist()
        [False, True]
        """
        calibration, alpha = self.calibration, self.checked_alpha(alpha)
        rule, own = calibration.rule, calibration.thresholds
        if calibration.identity.recipe or not own.shift.is_fixed:
            raise CpvizError(
                f"This calibration of {calibration.identity.model} needs the picture itself, for "
                "cpviz's own scoring or for its shift method. Pass the picture to `predict`."
            )
        levels, promise = own.fixed_levels(alpha), self.promise(alpha)
        # Whoever calibrated on bare outputs vouches for further ones, as nothing else can.
        if image is not None or len(calibration.roles):
            seen = None if image is None else signature_of(_one_picture(image).entries[0])
            role = Role.NEW if seen is None else calibration.role(seen)
            promise = calibration.promise(alpha, calibration.situation(role, None))
        thresholds = rule.named_thresholds(levels)
        if isinstance(rule, BoxSets):
            xyxy, scores = checked_boxes(output, len(rule.classes))
            decision = rule.decide(xyxy, scores, levels.to(xyxy.device))
            about = {"promise": promise, "thresholds": thresholds}
            retained = detections(xyxy, scores, decision, rule.classes, about)
            if not hasattr(output, "xyxy"):
                return retained
            kept = output[retained.data["box_id"]]
            return replace(kept, data=retained.data | kept.data, metadata=output.metadata | about)
        assert isinstance(rule, PixelRule)
        images, output = rule.task is Task.CLASSIFICATION, as_tensor(output)
        if output.ndim != (2 if images else 3):
            wanted = "(images, classes)" if images else "(classes, h, w)"
            raise CpvizError(f"Pass {wanted} probabilities, not shape {tuple(output.shape)}.")
        maps = checked_probabilities(output, len(rule.classes), int(images))
        sets = rule.decide(maps[..., None, None] if images else maps, levels.to(maps.device))
        return PixelSets(
            one_pixel_each(sets) if images else sets, rule.classes, promise, thresholds
        )

    def checked_alpha(self, alpha: float | None) -> float:
        """The given α if it is valid, or with None the calibration's own.

        >>> import cpviz
        >>> predictor = cpviz.calibrate_probabilities([[0.7, 0.2, 0.1]] * 30, [0, 0, 1] * 10)
        >>> predictor.checked_alpha(None), predictor.checked_alpha(0.2)
        (0.1, 0.2)
        """
        return check_share("α", self.calibration.alpha if alpha is None else alpha)


def _one_picture(image: Any) -> Dataset:
    if isinstance(image, str | Path):
        if len(dataset := open_pictures(image)) != 1:
            raise CpvizError(
                f"{image} holds {len(dataset)} frames. Pass one picture, or use `predict_video`."
            )
        return dataset
    if isinstance(image, list | tuple):
        raise CpvizError(f"Pass one picture at a time, not a {type(image).__name__}.")
    if isinstance(image, PIL.Image.Image):
        image = to_rgb(exif_transpose(image))
    return dataset_of_picture(np.asarray(image))


def load(path: str | Path, model: Any = None) -> Predictor:
    """Open a saved calibration. Give `model` if it has moved, or is files or a function.

    >>> load("streets.cpviz").predict("street.png")  # doctest: +SKIP
    """
    return Predictor(load_calibration(Path(path)), model)
