import pickle

import numpy as np
import pytest

from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES
from cpviz.data.scenes import datasets, generated_drive, generated_scenes
from cpviz.data.scenes.camera import Camera
from cpviz.data.scenes.canvas import Canvas
from cpviz.data.scenes.labels import OBJECT_CLASSES, read_labels
from cpviz.data.scenes.textures import Sheet, Texture

SMALL = (414, 125)


@pytest.fixture(scope="module")
def frames():
    return [entry.load() for entry in generated_scenes(8, SMALL).entries]


def test_datasets_say_that_they_are_generated():
    for dataset in (generated_scenes(), generated_drive()):
        assert dataset.generated
        assert all("generated" in item.name.lower() for item in (dataset, *dataset.entries))
        assert dataset.mask_classes == CITYSCAPES
        assert dataset.labelled(Task.SEGMENTATION) == dataset.labelled(Task.DETECTION) != ()


def test_only_the_drive_is_a_sequence():
    assert {entry.sequence for entry in generated_scenes(3).entries} == {None}
    drive = [(entry.sequence, entry.position) for entry in generated_drive(3).entries]
    assert drive == [("generated-drive", position) for position in range(3)]


def test_a_scene_is_the_same_in_a_worker_and_in_a_longer_dataset(frames):
    datasets._drawn.cache_clear()
    again = pickle.loads(pickle.dumps(generated_scenes(50, SMALL).entries[2])).load()
    assert np.array_equal(again.image, frames[2].image)
    assert np.array_equal(again.mask, frames[2].mask)
    assert np.array_equal(again.objects.xyxy, frames[2].objects.xyxy)


def test_drawing_on_a_loaded_scene_leaves_the_next_load_alone():
    entry = generated_scenes(1, SMALL).entries[0]
    entry.load().image[:] = 0
    assert entry.load().image.any()


def test_fingerprints_follow_scene_moment_size_and_renderer(monkeypatch):
    sets = generated_scenes(3), generated_scenes(3, SMALL), generated_drive(3)
    prints = {entry.fingerprint() for dataset in sets for entry in dataset.entries}
    assert len(prints) == 9
    assert generated_scenes(1).entries[0].fingerprint() in prints
    monkeypatch.setattr(datasets, "RENDERER_VERSION", datasets.RENDERER_VERSION + 1)
    assert generated_scenes(1).entries[0].fingerprint() not in prints


def test_scenes_hold_the_classes_of_a_street(frames):
    seen = {CITYSCAPES[index] for frame in frames for index in np.unique(frame.mask)}
    assert seen >= set(CITYSCAPES) - {"train", "motorcycle", "bus", "truck"}
    assert min(frame.mask.min() for frame in frames) >= 0


def test_masks_agree_with_the_picture(frames):
    def pixels(label):
        chosen = [frame.image[frame.mask == CITYSCAPES.index(label)] for frame in frames]
        return np.concatenate(chosen).astype(int).T

    red, _, blue = pixels("sky")
    assert np.mean(blue >= red) > 0.98
    _, green, blue = pixels("terrain")
    assert np.mean(green > blue) > 0.9


def test_boxes_are_tight_and_cover_every_object_pixel(frames):
    for frame in frames:
        unboxed = np.isin(frame.mask, [CITYSCAPES.index(label) for label in OBJECT_CLASSES])
        for box, class_id in zip(frame.objects.xyxy, frame.objects.class_id, strict=True):
            left, top, right, bottom = box.astype(int)
            inside = frame.mask[top:bottom, left:right] == CITYSCAPES.index(
                OBJECT_CLASSES[class_id]
            )
            assert all(edge.any() for edge in (inside[0], inside[-1], inside.T[0], inside.T[-1]))
            unboxed[top:bottom, left:right] &= ~inside
        assert not unboxed.any()


@pytest.mark.parametrize("wall_first", [True, False])
@pytest.mark.parametrize(
    ("hidden", "height", "occlusion", "ignored"),
    [(0.02, 1.5, 0, False), (0.3, 1.5, 1, False), (0.8, 1.5, 2, True), (0.02, 0.4, 0, True)],
)
def test_a_box_holds_what_a_wall_leaves_visible(wall_first, hidden, height, occlusion, ignored):
    canvas = Canvas(Camera(0, 0, 0, (1000, 400)))
    plain = Texture(Sheet(1, 1, 8, (200, 200, 200)).pixels)
    cards = [
        ((0, 0, 10), (2, 0, 0), (0, height, 0), plain, (1, 1, 1), "car"),
        ((-2, 0, 5), (2 + hidden, 0, 0), (0, 3, 0), plain, (1, 1, 1), "wall"),
    ]
    for card in cards[::-1] if wall_first else cards:
        canvas.card(*card)
    _, objects = read_labels(
        canvas.owner_map[::2, ::2], canvas.owners, 1 / canvas.nearness[::2, ::2].clip(1e-6)
    )
    assert objects.distance_m == pytest.approx([10])
    # The focal length is 290 pixels of the frame, so a metre at 10 m is 29 of them.
    expected = [250 + 58 * hidden, 104 + 29 * (1.65 - height), 308, 104 + 29 * 1.65]
    np.testing.assert_allclose(objects.xyxy, [expected], atol=1.5)
    assert (objects.occlusion.tolist(), objects.ignored.tolist()) == ([occlusion], [ignored])


def test_the_drive_moves_a_little_each_frame():
    entries = generated_drive(2000, SMALL).entries
    first, second, later, last = (entries[i].load().mask for i in (0, 1, 30, -1))
    assert 0 < np.mean(first != second) < 0.5 * np.mean(first != later)
    assert last[-1, SMALL[0] // 2] == CITYSCAPES.index("road")


@pytest.mark.parametrize("size_wh", [(16, 8), (225, 225), (91, 160)])
def test_any_size(size_wh):
    frame = generated_scenes(1, size_wh).entries[0].load()
    assert (frame.image.shape, frame.image.dtype) == ((*size_wh[::-1], 3), np.uint8)
    assert (frame.mask.shape, frame.mask.dtype) == (size_wh[::-1], np.int16)
