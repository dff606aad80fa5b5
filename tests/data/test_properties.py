"""Seeded properties of the readers."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpviz.core.errors import CpvizError
from cpviz.data.class_file import ClassFile, read_class_file, write_class_file
from cpviz.data.formats.box_export import FrameBoxes, coco_json, kitti_text
from cpviz.data.io.archives import inner_path
from cpviz.data.io.folders import natural_order
from cpviz.data.layouts import open_dataset
from tests.data.samples import (
    HEIGHT,
    WIDTH,
    first_frame,
    kitti_row,
    png_bytes,
    save,
    stripes,
    zip_bytes,
)
from tests.data.test_box_formats import YOLO_ROW, coco, voc

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
PNG = png_bytes()


def spans(length):
    return st.lists(st.integers(0, length), min_size=2, max_size=2, unique=True).map(sorted)


boxes = st.builds(lambda x, y: [x[0], y[0], x[1], y[1]], spans(WIDTH), spans(HEIGHT))
class_names = st.text(min_size=1, max_size=8)


@seeded
@given(st.lists(boxes, max_size=5), st.sampled_from(["\n", "\r\n", "\n\n"]), st.sampled_from(" \t"))
def test_boxes_survive_every_format(tmp_path_factory, xyxy, newline, gap):
    exported = FrameBoxes("a.png", (WIDTH, HEIGHT), xyxy, ["car"] * len(xyxy))
    yolo = "".join(
        f"0 {(a + c) / 2 / WIDTH} {(b + d) / 2 / HEIGHT} {(c - a) / WIDTH} {(d - b) / HEIGHT}\n"
        for a, b, c, d in xyxy
    )
    texts = [("a.txt", kitti_text(exported)), ("a.txt", yolo)]
    for name, text in [*texts, ("a.json", coco_json([exported], ["car"]))]:
        root = tmp_path_factory.mktemp("boxes")
        save(root / "images/a.png", PNG)
        save(root / "classes.txt", "car")
        save(root / "labels" / name, text.replace(" ", gap).replace("\n", newline))
        assert np.allclose(first_frame(root).objects.xyxy, np.reshape(xyxy, (-1, 4)), atol=1e-3)


@seeded
@given(st.lists(st.integers(0, 65535), min_size=4, max_size=4, unique=True), st.booleans())
def test_any_values_map_to_their_classes(tmp_path_factory, values, as_colours):
    root = tmp_path_factory.mktemp("masks")
    colours = [(200, *divmod(value, 256)) for value in values]
    keys = ["#" + bytes(colour).hex() for colour in colours] if as_colours else values
    save(root / "images/a.png", PNG)
    save(root / "masks/a.png", stripes(*colours) if as_colours else stripes(*values, dtype="u2"))
    write_class_file(root / "classes.toml", ClassFile(dict(zip(keys, "abca", strict=True))))
    assert np.array_equal(first_frame(root).mask, stripes(0, 1, 2, 0))


@seeded
@given(
    st.dictionaries(st.integers(0, 300), class_names | st.just("dynamic")),
    st.dictionaries(class_names, st.none() | class_names),
    st.none() | st.frozensets(class_names),
)
def test_answers_read_back(tmp_path_factory, names, renames, dynamic):
    path = tmp_path_factory.mktemp("answers") / "classes.toml"
    answers = ClassFile(names, renames=renames, dynamic=dynamic)
    write_class_file(path, answers)
    assert read_class_file(path) == answers


@pytest.mark.parametrize(
    ("name", "clean"),
    [
        ("images/a.png", PNG[:400]),
        ("labels/a.txt", kitti_row()),
        ("labels/a.txt", YOLO_ROW),
        ("labels/a.xml", voc()),
        ("labels/a.json", coco({})),
        ("classes.toml", 'void = [0]\ndynamic = ["car"]\n[classes]\ncar = [1, 2]'),
        ("data.yaml", "names:\n  0: bus\n  1: car"),
        ("a.zip", zip_bytes({"a.png": b"x"})),
    ],
    ids=["picture", "kitti", "yolo", "voc", "coco", "toml", "yaml", "zip"],
)
@seeded
@given(st.floats(0, 1), st.integers(0, 6), st.binary(max_size=3) | st.text('-1e9.[]"', max_size=4))
def test_a_mangled_file_gives_sound_boxes_or_a_message(
    tmp_path_factory, name, clean, where, cut, patch
):
    root = tmp_path_factory.mktemp("mangled")
    clean, patch = (text.encode() if isinstance(text, str) else text for text in (clean, patch))
    start = int(where * len(clean))
    save(root / "images/a.png", PNG)
    save(root / "labels/a.txt", YOLO_ROW if name.endswith("ml") else "")
    if name.startswith("labels"):
        save(root / "classes.txt", "bus\ncar")
    file = save(root / name, clean[:start] + patch + clean[start + cut :])
    with suppress(CpvizError):
        objects = open_dataset(file if file.suffix == ".zip" else root).entries[0].load().objects
        assert (objects.xyxy[:, :2] >= 0).all()
        assert (objects.xyxy[:, :2] < objects.xyxy[:, 2:]).all()
        assert (objects.xyxy[:, 2:] <= (WIDTH, HEIGHT)).all()


@settings(seeded, max_examples=200)
@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", "C:", "\0", " "])).map("".join))
def test_inner_paths_stay_inside(name):
    with suppress(CpvizError):
        path = inner_path(name)
        assert path is None or not (path.is_absolute() or ".." in path.parts)


@seeded
@given(st.lists(st.integers(0, 10**12)))
def test_natural_order_is_numeric(numbers):
    assert sorted(numbers, key=lambda number: natural_order(f"f{number}.png")) == sorted(numbers)
