"""All that the viewer is sent of a scene, and the constants that it draws with."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from cpviz.core.choices import Task
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.verdicts import Standing
from cpviz.render import palette
from cpviz.render.box_marks import FAINTNESS, STRONGEST_FEW
from cpviz.render.layers import ALPHAS, DEFAULT_OPACITIES, FILLS
from cpviz.render.overlays import class_set_text, to_jpeg
from cpviz.render.viewer.blob import Blob, deflate, pack
from cpviz.render.viewer.memo import Memo
from cpviz.render.viewer.payload_boxes import box_payload
from cpviz.render.viewer.payload_pixels import pixel_payload, striped_shares
from cpviz.render.viewer.readouts import frame_readout, measured_readout
from cpviz.render.viewer.scene import Scene
from cpviz.scoring.scorer import Scored

_PICTURE_QUALITY = 92
_EXTRAS = ("entropy", "grid")
"""The parts of a segmentation that only the tooltip and two fills need. They are 90% of it."""


@dataclass(frozen=True)
class _Blobs:
    first: Blob
    """Deflated; all that the usual layers need at any α."""
    extras: Mapping[str, Blob]

    def size(self) -> int:
        return sum(len(each.content) for each in (self.first, *self.extras.values()))


_BLOBS = Memo(160 * 1024**2, _Blobs.size)


def scene_payload(
    scene: Scene, offer: Callable[[Blob], str | bytes] = lambda blob: blob.content
) -> dict[str, Any]:
    """The scene's part of a message, to be packed. Call it early to have it ready.

    `offer` may return an address in place of an extra, which the viewer then fetches when needed.
    """
    blobs = _BLOBS.get(tuple(map(_identity, scene.parts)), lambda: _scene_blobs(scene.parts))
    inspections = (each for each in scene.parts if isinstance(each, Inspection))
    methods = {each.scorer.task: each.calibration.method for each in inspections}
    measured = {
        each.experiment.task: measured_readout(each)
        for each in scene.evaluations
        if each.has_results and methods.get(each.experiment.task) == each.experiment.method
    }
    return {
        "key": "".join(each.key for each in (blobs.first, *blobs.extras.values())),
        "blob": blobs.first.content,
        "extras": {name: offer(blob) for name, blob in blobs.extras.items()},
        "caption": scene.caption,
        "bare": scene.bare,
        "measured": measured,
    }


@functools.cache
def design() -> dict[str, Any]:
    """The constants that the script shares with Python."""
    themes = {
        name: asdict(theme) | {"standings": {each: theme.standing(each) for each in Standing}}
        for name, theme in palette.THEMES.items()
    }
    return {
        "alphas": ALPHAS,
        "fills": FILLS,
        "opacities": DEFAULT_OPACITIES,
        "themes": themes,
        "error": palette.ERROR,
        "ink": palette.INK,
        "paper": palette.PAPER,
        "dropped": palette.DROPPED,
        "ramp": palette.ramp(),
        "setSizes": palette.SET_SIZES,
        "hatch": {"period": palette.HATCH_PERIOD, "stripe": palette.HATCH_STRIPE},
        "strongestFew": STRONGEST_FEW,
        "faintness": FAINTNESS,
    }


def _identity(scored: Scored) -> Hashable:
    """Pages build equal calibrations anew on each run, so this goes by content."""
    shot = (scored.scorer.key(scored.shot), scored.shot.entry.name, scored.scorer.labelling)
    if not isinstance(scored, Inspection):
        return shot
    return shot, scored.calibration.key, scored.steered and scored.levels(ALPHAS).numpy().tobytes()


def _scene_blobs(parts: Sequence[Scored]) -> _Blobs:
    frame = parts[0].frame
    height, width = frame.image.shape[:2]
    tree: dict[str, Any] = {
        "name": frame.name,
        "width": width,
        "height": height,
        "picture": to_jpeg(frame.image, _PICTURE_QUALITY),
        "readouts": [],
    }
    extras = {}
    for scored in parts:
        task, abstained = scored.scorer.task, None
        if task is Task.SEGMENTATION:
            tree["pixels"] = pixel_payload(scored) | _classes(scored)
            abstained = striped_shares(tree["pixels"])
            extras = {name: Blob(pack({name: tree["pixels"].pop(name)})) for name in _EXTRAS}
        elif task is Task.DETECTION:
            tree["boxes"] = box_payload(scored) | _classes(scored)
        elif isinstance(scored, Inspection):
            tree["notes"] = [class_set_text(scored, alpha) for alpha in ALPHAS]
        tree["readouts"].append(frame_readout(scored, abstained))
    return _Blobs(Blob(deflate(pack(tree))), extras)


def _classes(scored: Scored) -> dict[str, Any]:
    classes = scored.scorer.labelling.classes
    colours = palette.class_colours(classes)
    return {"classes": classes, "colours": colours, "inks": list(map(palette.text_on, colours))}
