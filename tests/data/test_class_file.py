import re
from pathlib import Path

import pytest

from cpviz.core.classes import CITYSCAPES, VOID, match_classes
from cpviz.core.errors import CpvizError
from cpviz.core.storage import ASSETS
from cpviz.data.class_file import ClassFile, read_class_file, write_class_file
from tests.data.samples import save


def test_the_manuals_example_is_read_as_it_says(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")
    example = re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]
    assert read_class_file(save(tmp_path / "classes.toml", example)) == ClassFile(
        {0: "road", 1: "road", 2: "hedge", 3: "forklift", 4: "puddle", 255: None},
        renames={"hedge": "vegetation", "forklift": "truck", "puddle": None},
        dynamic=frozenset({"forklift"}),
    )


def test_camvids_classes_all_have_a_cityscapes_class():
    legend = read_class_file(ASSETS / "classes/camvid.toml").legend()
    assert len(legend.classes) == 11
    assert VOID not in match_classes(legend.classes, CITYSCAPES)


@pytest.mark.parametrize("name", ["Cafe\u0301 sign", "café\u00a0sign", "ｃａｆé_sign"])
def test_a_name_matches_however_it_was_typed(name):
    assert match_classes([name], ["car", "café sign"]) == [1]


@pytest.mark.parametrize(
    "text",
    [
        "name,r,g,b\nroad,128,64,0",
        "sep=;\r\nMy classes;;\r\nB;G;R;Class;Remark\r\n0;64.0;128;road;checked\r\n;;;;\r\n",
        '"Name", "red", "green", "blue",\n"road", "128", "64", "0",',
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, text):
    assert read_class_file(save(tmp_path / "a.CSV", text)).names == {"#804000": "road"}


def test_names_may_hold_numbers_and_commas(tmp_path):
    names = ("speed limit 30", "tench, Tinca tinca", "3", "50 km/h")
    assert read_class_file(save(tmp_path / "a.txt", "\n".join(names))).legend().classes == names


@pytest.mark.parametrize("text", ["names: [no, car]", "names:\n  0: no\n  1: 'car'\nnc: 2"])
def test_yolo_yaml(tmp_path, text):
    assert read_class_file(save(tmp_path / "data.yaml", text)).legend().classes == ("no", "car")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", "[classes\n", "line 1"),
        ("a.toml", "version = 2\nnew = 1", "upgrade cpviz"),
        ("a.toml", "clases = 1", "'clases' is none of"),
        ("a.toml", 'dynamic = "car"', "dynamic needs the type list"),
        ("a.toml", "[classes]\ncar = 1\nbus = 1", "1 is given to 'car' and to 'bus'"),
        ("a.toml", '[classes]\ncar = 1\nbus = "#ffffff"', "mixes ids and colours"),
        ("a.toml", "[classes]\ncar = -1", "-1 is neither"),
        ("a.toml", "[renames]\nvoid = [2]", "move void and dynamic"),
        ("a.toml", '[classes]\ndynamic = ["car"]', "Only classes belong"),
        ("a.toml", "void = [2]", "needs a .classes. section"),
        ("a.toml", 'encoding = "ids"', "none of cityscapes-ids"),
        ("a.toml", "[renames]\ncar = 3", "in quotes"),
        ("a.txt", "\n", "names no class"),
        ("a.txt", "road, car", "line of its own"),
        ("a.txt", "1 road\n2 car", "hold numbers"),
        ("a.txt", "name,id,group\nroad,7,0", "hold numbers"),
        ("a.txt", "My classes\n\n0, road\n1, car", "hold numbers"),
        ("a.csv", "name,r,g,b\nroad,128,64,300", "from 0 to 255"),
        ("a.csv", "name,id\nroad,n/a", "'n/a' is not a whole number"),
        ("a.csv", "road,128,64,128", "needs a column 'name'"),
        ("a.txt", "café".encode("latin-1"), "UTF-8"),
        ("a.yaml", "path: here", "under 'names'"),
        ("a.yaml", "names:\n  0: car\n  1:", "is empty"),
        ("a.yaml", "kpt_shape: [17, 2]\nnames: [person]", "keypoints"),
        ("a.yaml", "names: [a", "expected"),
    ],
)
def test_mistakes_are_named(tmp_path, name, text, message):
    with pytest.raises(CpvizError, match=f"{name}.*{message}"):
        read_class_file(save(tmp_path / name, text))


def test_a_missing_class_file(tmp_path):
    with pytest.raises(CpvizError, match=r"Cannot read .*absent\.toml"):
        read_class_file(tmp_path / "absent.toml")


def test_bad_answers_leave_the_saved_file_alone(tmp_path):
    path, answers = tmp_path / "classes.toml", ClassFile(encoding="cityscapes-ids")
    write_class_file(path, answers)
    with pytest.raises(CpvizError, match="either an encoding"):
        write_class_file(path, ClassFile({1: "car"}, "cityscapes-ids"))
    assert read_class_file(path) == answers
