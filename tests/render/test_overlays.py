from itertools import combinations

import av
import cv2
import numpy as np
import pytest

from cpviz.core.classes import CITYSCAPES
from cpviz.core.errors import CpvizError
from cpviz.render import palette
from cpviz.render.box_marks import FAINTNESS, STRONGEST_FEW
from cpviz.render.export.video import write_video
from cpviz.render.layers import Layer
from cpviz.render.overlays import draw_overlay
from tests.render.staged import BOX_CLASSES

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "typical": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def changed(inspection, alpha, layer):
    return (draw_overlay([inspection], alpha, [layer]) != inspection.frame.image).any(-1)


def test_stripes_and_errors_lie_on_the_backends_pixels(pixels):
    inspection = pixels.inspect()
    decision, truth = inspection.decide(0.1), inspection.frame.mask
    abstained = decision.abstained.numpy()
    wrong = ~abstained & (truth >= 0) & (decision.top.numpy() != truth)
    assert abstained.any() and wrong.any()
    assert np.array_equal(changed(inspection, 0.1, Layer.ABSTAINED), abstained)
    assert np.array_equal(changed(inspection, 0.1, Layer.SILENT_ERRORS), wrong)


def test_the_prediction_takes_the_palettes_colours(pixels):
    inspection = pixels.inspect()
    colours = np.array([palette.rgb(each) for each in palette.class_colours(CITYSCAPES)])
    drawn = draw_overlay([inspection], 0.1, [Layer.PREDICTION], opacities={Layer.PREDICTION: 1})
    assert np.array_equal(drawn, colours[inspection.decide(0.1).top])


def test_only_retained_boxes_are_outlined(boxes):
    inspection = boxes.inspect()
    retained, xyxy = inspection.decide(0.3).retained, inspection.prediction.xyxy
    assert 0 < retained.sum() < len(retained)
    expected = np.zeros(inspection.frame.image.shape[:2], np.uint8)
    for left, top, right, bottom in xyxy[retained].round().int().tolist():
        cv2.rectangle(expected, (left, top), (right, bottom), 1)
    assert np.array_equal(changed(inspection, 0.3, Layer.BOXES), expected)


def test_in_a_crowd_every_retained_box_is_outlined_and_the_weaker_ones_faintly(boxes, monkeypatch):
    monkeypatch.setattr("cpviz.render.overlays.crowd_note", lambda retained: "")
    inspection = boxes.inspect()
    image, found = inspection.frame.image, inspection.prediction
    assert inspection.decide(0.01).retained.all() and len(found.xyxy) > 2 * STRONGEST_FEW
    edges = np.zeros((len(found.xyxy), *image.shape[:2]), np.uint8)
    for edge, corners in zip(edges, found.xyxy.round().int().tolist(), strict=True):
        cv2.rectangle(edge, corners[:2], corners[2:], 1)
    colours = np.array([palette.rgb(each) for each in palette.class_colours(BOX_CLASSES)])
    drawn = draw_overlay([inspection], 0.01, [Layer.BOXES])
    for index, alone in enumerate((edges == 1) & (edges.sum(0) == 1)):
        share = 1 if index < STRONGEST_FEW else FAINTNESS
        expected = share * colours[found.scores[index].argmax()] + (1 - share) * image[alone]
        assert alone.any() and np.abs(drawn[alone] - expected).max() <= 1


def test_a_layer_fades_with_its_own_opacity(pixels, boxes):
    inspections = [pixels.inspect(), boxes.inspect()]
    bare = draw_overlay(inspections, 0.5, [], 622).astype(int)
    for layer in Layer:
        alpha = 0.1 if layer is Layer.ABSTAINED else 0.5
        none, half, full = (
            np.abs(draw_overlay(inspections, alpha, [layer], 622, {layer: opacity}) - bare).sum()
            for opacity in (0, 0.5, 1)
        )
        assert none == 0 and half == pytest.approx(full / 2, rel=0.1), layer


def test_every_layer_draws_at_any_width_and_leaves_the_frame_alone(pixels, boxes):
    inspections = [pixels.inspect(), boxes.inspect()]
    before = inspections[0].frame.image.copy()
    bare = draw_overlay(inspections, 0.5, [], 622)
    assert bare.shape == (190, 622, 3)
    for layer in Layer:
        alpha = 0.1 if layer is Layer.ABSTAINED else 0.5
        assert not np.array_equal(draw_overlay(inspections, alpha, [layer], 622), bare), layer
    assert draw_overlay(inspections, 0.01, list(Layer), 3).shape == (1, 3, 3)
    draw_overlay(inspections, 0.1, list(Layer))
    assert np.array_equal(inspections[0].frame.image, before)


@pytest.mark.parametrize("vision", VISION)
def test_colours_that_appear_together_stay_apart(vision):
    common = ("road", "sidewalk", "building", "vegetation", "terrain", "sky", "person", "car")
    groups = [
        palette.class_colours(common),
        [*palette.class_colours(BOX_CLASSES), palette.ERROR],
        palette.SET_SIZES,
        *(theme.series[:4] for theme in palette.THEMES.values()),
    ]
    for group in groups:
        linear = (np.array([palette.rgb(each) for each in group]) / 255) ** 2.2
        seen = (linear @ np.transpose(VISION[vision])).clip(0, 1) ** (1 / 2.2)
        lab = cv2.cvtColor(seen[None].astype(np.float32), cv2.COLOR_RGB2Lab)[0]
        for (first, one), (second, other) in combinations(zip(group, lab, strict=True), 2):
            assert np.linalg.norm(one - other) > 12, (first, second)


def test_a_video_is_h264_with_even_sides_and_its_index_first(tmp_path):
    shades, path = (30, 120, 220), tmp_path / "drive.mp4"
    sizes = ((375, 1242), (370, 1224), (375, 1242))
    pairs = zip(sizes, shades, strict=True)
    write_video(
        path, (np.full((*size, 3), shade, np.uint8) for size, shade in pairs), [0, 0.1, 0.2, 0.3]
    )
    with av.open(str(path)) as container:
        [stream] = container.streams.video
        codec = stream.cctx
        assert (codec.name, codec.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 10)
        frames = [each.to_ndarray(format="rgb24") for each in container.decode(stream)]
    assert {each.shape for each in frames} == {(376, 1242, 3)}
    assert [each.mean() for each in frames] == pytest.approx(shades, abs=3)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_a_video_that_fails_leaves_no_file(tmp_path):
    def failing():
        yield np.zeros((8, 8, 3), np.uint8)
        raise CpvizError("The second frame is gone.")

    with pytest.raises(CpvizError, match="no frames"):
        write_video(tmp_path / "drive.mp4", [None], [0, 1])
    with pytest.raises(CpvizError, match="second frame"):
        write_video(tmp_path / "drive.mp4", failing(), [0, 1, 2])
    assert not list(tmp_path.iterdir())
