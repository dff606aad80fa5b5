import pickle

import numpy as np
import PIL.Image
import pytest

from cpviz.core.classes import VOID
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.class_file import ClassFile, ClassQuestion, write_class_file
from cpviz.data.layouts import open_dataset
from tests.data.samples import first_frame, save, stripes

EXPECTED = stripes(0, 1, 1, VOID, dtype=np.int16)
IDS = stripes(0, 1, 1, 255)
COLOURS = stripes((128, 64, 128), (0, 0, 142), (0, 0, 142), (0, 0, 0))
BY_COLOUR = 'void = ["#000000"]\n[classes]\nroad = "#804080"\ncar = "#00008E"'


def with_palette(ids, palette):
    mask = PIL.Image.fromarray(ids)
    mask.putpalette(palette)
    return mask


def masked(root, mask, classes=None, name="classes.txt", mask_name="a.png"):
    save(root / "images/a.jpg")
    save(root / "masks" / mask_name, mask)
    if classes is not None:
        save(root / name, classes)
    return root


@pytest.mark.parametrize(
    "mask",
    [
        IDS,
        IDS.astype(np.uint16),
        np.dstack([IDS] * 3),
        PIL.Image.fromarray(IDS).convert("LA"),
        with_palette(IDS, [9, 0, 0, 0, 9, 0] + [0] * 762),
        with_palette(stripes(2, 0, 0, 1), [1] * 3 + [255] * 3 + [0] * 3),
    ],
    ids=["grey", "16-bit", "rgb", "alpha", "palette", "optimised"],
)
def test_ids_in_any_form(tmp_path, mask):
    dataset = open_dataset(masked(tmp_path, mask, "\ufeffroad\r\ncar \r\n\r\n"))
    assert dataset.mask_classes == ("road", "car")
    assert np.array_equal(dataset.entries[0].load().mask, EXPECTED)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_colours_in_any_form(tmp_path, mode):
    mask = PIL.Image.fromarray(COLOURS).quantize().convert(mode)
    frame = first_frame(masked(tmp_path, mask, BY_COLOUR, "classes.toml"))
    assert np.array_equal(frame.mask, EXPECTED)


@pytest.mark.parametrize("name", ["a_mask.png", "a_L.PNG", "a.jpg.png", "a.bmp"])
def test_mask_names(tmp_path, name):
    frame = first_frame(masked(tmp_path, IDS, "road\ncar", mask_name=name))
    assert np.array_equal(frame.mask, EXPECTED)


def test_ids_without_a_list_get_a_question_whose_answer_opens_them(tmp_path):
    root = masked(tmp_path / "data", IDS)
    with pytest.raises(ClassQuestion, match=r"ids 0, 1, 255.*classes\.txt") as asked:
        open_dataset(root)
    question = pickle.loads(pickle.dumps(asked.value))
    assert (question.values, question.encodings) == ((0, 1, 255), ("cityscapes-train-ids",))
    names = dict(zip(question.values, ("road", "Auto", None), strict=True))
    answers = ClassFile(names, renames={"Auto": "car"}, dynamic=frozenset({"auto"}))
    write_class_file(tmp_path / "answers.toml", answers)
    dataset = open_dataset(root, class_file=tmp_path / "answers.toml")
    assert np.array_equal(dataset.entries[0].load().mask, EXPECTED)
    assert (dataset.renames, dataset.dynamic) == ({"Auto": "car"}, {"Auto"})


@pytest.mark.parametrize(
    ("mask", "classes", "message"),
    [
        (COLOURS, None, "colours #000000, #00008e, #804080"),
        (COLOURS, "road\ncar", "colours #000000"),
        (stripes(1, 2), "road\ncar", "ids 2, which the class list lacks"),
        (stripes(0, 255), "background\nroad", "ids 255, which"),
    ],
    ids=["colours", "colours with a list of ids", "counted from 1", "black and white"],
)
def test_ambiguous_masks_get_a_question(tmp_path, mask, classes, message):
    with pytest.raises(ClassQuestion, match=message):
        open_dataset(masked(tmp_path, mask, classes))


def test_a_mask_of_the_wrong_size(tmp_path):
    with pytest.raises(FrameError, match=r"a\.png is for a picture of 80×48.*160×96"):
        first_frame(masked(tmp_path, IDS[::2, ::2], "road\ncar"))


def test_a_broken_mask_fails_its_frame_alone(tmp_path):
    masked(tmp_path, IDS, "road\ncar")
    for name in ("images/b.png", "images/c.png"):
        save(tmp_path / name)
    save(tmp_path / "masks/b.png", b"broken")
    good, bad, unlabelled = open_dataset(tmp_path).entries
    assert np.array_equal(good.load().mask, EXPECTED)
    assert unlabelled.load().mask is None
    with pytest.raises(FrameError, match=r"b\.png"):
        bad.load()


@pytest.mark.parametrize(("name", "message"), [("a.jpg", "as PNG"), ("z.png", "named like")])
def test_masks_that_cannot_serve_are_not_passed_over(tmp_path, name, message):
    with pytest.raises(CpvizError, match=message):
        open_dataset(masked(tmp_path, IDS, "road\ncar", mask_name=name))


def test_of_two_mask_folders_the_user_opens_one(tmp_path):
    save(masked(tmp_path, IDS, "road\ncar") / "masks_colour/a.png", COLOURS)
    with pytest.raises(CpvizError, match="Open one of them"):
        open_dataset(tmp_path)
    assert np.array_equal(first_frame(tmp_path / "masks").mask, EXPECTED)


def test_a_changed_class_list_changes_the_fingerprint(tmp_path):
    before, after = (
        open_dataset(masked(tmp_path, IDS, classes)).entries[0].fingerprint()
        for classes in ("road\ncar", "road\nvoid")
    )
    assert before != after


def test_a_misspelt_dynamic_class(tmp_path):
    masked(tmp_path, COLOURS, 'dynamic = ["cra"]\n' + BY_COLOUR, "classes.toml")
    with pytest.raises(CpvizError, match="marks cra as dynamic"):
        open_dataset(tmp_path)
