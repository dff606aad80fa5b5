"""All that the viewer is sent: a small message, and the blobs that it names."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import asdict
from typing import Any

from cpviz.core.choices import Task
from cpviz.engine.inspection import Inspection
from cpviz.engine.promise import Standing
from cpviz.render import palette
from cpviz.render.blob import Blob, pack
from cpviz.render.layers import ALPHAS, FILLS, SCALES
from cpviz.render.memo import Memo
from cpviz.render.overlays import class_set_text, to_jpeg
from cpviz.render.payload_boxes import box_payload
from cpviz.render.payload_pixels import pixel_payload
from cpviz.render.readouts import frame_readout, measured_readout, promise_key
from cpviz.render.scene import Reading, Scene

_PICTURE_QUALITY = 92
_BLOBS: Memo[Blob] = Memo(160 * 1024**2, lambda blob: len(blob.content))


def scene_payload(scene: Scene) -> tuple[dict[str, Any], Blob]:
    """The scene's part of the message, and its blob. Call it early to have the blob ready."""
    blob = _BLOBS.get(tuple(map(_identity, scene.readings)), lambda: _scene_blob(scene.readings))
    inspections = (each for each in scene.readings if isinstance(each, Inspection))
    methods = {each.stored.scope.task: each.stored.method for each in inspections}
    measured = {
        each.task: measured_readout(each)
        for each in scene.measured
        if methods.get(each.task) is each.results[0].experiment.method
    }
    return {"blob": blob.key, "caption": scene.caption, "measured": measured}, blob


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
        "scales": SCALES,
        "themes": themes,
        "error": palette.ERROR,
        "errorOpacity": palette.ERROR_OPACITY,
        "ink": palette.INK,
        "paper": palette.PAPER,
        "dropped": palette.DROPPED,
        "ramp": palette.ramp(),
        "setSizes": palette.SET_SIZES,
        "hatch": {
            "opacity": palette.HATCH_OPACITY,
            "period": palette.HATCH_PERIOD,
            "stripe": palette.HATCH_STRIPE,
        },
    }


def _identity(reading: Reading) -> Hashable:
    """Pages build equal calibrations anew on each run, so this goes by content."""
    scored = (reading.scorer.key(reading.shot), reading.scorer.labelling)
    if not isinstance(reading, Inspection):
        return scored
    return scored, reading.levels(ALPHAS).numpy().tobytes(), reading.role, promise_key(reading)


def _scene_blob(readings: Sequence[Reading]) -> Blob:
    frame = readings[0].view.frame
    height, width = frame.image.shape[:2]
    tree: dict[str, Any] = {
        "name": frame.name,
        "width": width,
        "height": height,
        "picture": to_jpeg(frame.image, _PICTURE_QUALITY),
        "readouts": [frame_readout(each) for each in readings],
    }
    for reading in readings:
        task = reading.scorer.card.task
        if task is Task.SEGMENTATION:
            tree["pixels"] = pixel_payload(reading) | _classes(reading)
        elif task is Task.DETECTION:
            tree["boxes"] = box_payload(reading) | _classes(reading)
        elif isinstance(reading, Inspection):
            tree["notes"] = [class_set_text(reading, alpha) for alpha in ALPHAS]
    return pack(tree)


def _classes(reading: Reading) -> dict[str, Any]:
    classes = reading.scorer.labelling.classes
    colours = palette.class_colours(classes)
    return {"classes": classes, "colours": colours, "inks": list(map(palette.text_on, colours))}
