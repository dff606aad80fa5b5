import numpy as np
import pytest

from cpviz.core.choices import Difficulty, Task
from cpviz.core.classes import CITYSCAPES, VOID
from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.class_file import ClassQuestion
from cpviz.data.layouts import open_dataset
from tests.data.samples import (
    HEIGHT,
    WIDTH,
    first_frame,
    kitti_object,
    kitti_row,
    named_boxes,
    picture,
    save,
    stripes,
)

BOX = [10, 20, 60, 70]
CLEAN = kitti_row("Car") + kitti_row("Cyclist")
DONT_CARE = "DontCare -1 -1 -10 5 6 50 40 -1 -1 -1 -1000 -1000 -1000 -10\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\t"),
        "\n" + CLEAN.replace("\n", " \n \n"),
        CLEAN.lower(),
        CLEAN.upper(),
        CLEAN.replace("\n", " 0.93\n"),
        CLEAN.strip(),
    ],
)
def test_label_files_as_people_save_them(tmp_path, text):
    dataset = open_dataset(kitti_object(tmp_path, text))
    assert named_boxes(dataset) == [("Car", BOX, False), ("Cyclist", BOX, False)]


def test_an_empty_file_has_no_objects_and_a_missing_one_is_unlabelled(tmp_path):
    dataset = open_dataset(kitti_object(tmp_path, "", None))
    empty, missing = (entry.load().objects for entry in dataset.entries)
    assert empty.xyxy.shape == (0, 4)
    assert missing is None
    assert dataset.labelled(Task.DETECTION) == dataset.entries[:1]


def test_neighbour_classes_and_unlabelled_regions(tmp_path):
    kinds = ("Van", "Person_sitting", "Truck", "Tram", "Misc")
    dataset = open_dataset(kitti_object(tmp_path, "".join(map(kitti_row, kinds)) + DONT_CARE))
    assert [(name, ignored) for name, _, ignored in named_boxes(dataset)] == [
        ("Car", True),
        ("Pedestrian", True),
        ("Truck", False),
        ("Tram", False),
    ]
    assert dataset.entries[0].load().objects.dont_care_xyxy.tolist() == [BOX, [5, 6, 50, 40]]


@pytest.mark.parametrize(
    ("height", "occlusion", "truncation", "first_level"),
    [
        (40, 0, 0.15, "easy"),
        (39.9, 0, 0, "moderate"),
        (25, 1, 0.3, "moderate"),
        (50, 2, 0, "hard"),
        (50, 0, 0.5, "hard"),
        (24.9, 0, 0, "all"),
        (50, 3, 0, "all"),
        (50, 0, 0.51, "all"),
    ],
)
def test_difficulty_levels(tmp_path, height, occlusion, truncation, first_level):
    kitti_object(tmp_path, kitti_row("Car", (0, 0, 30, height), truncation, occlusion))
    levels = list(Difficulty)
    ignored = [first_frame(tmp_path, difficulty=level).objects.ignored[0] for level in levels]
    assert ignored == [index < levels.index(first_level) for index in range(4)]


def test_boxes_are_clipped_to_each_pictures_own_size(tmp_path):
    for number, width in enumerate((1242, 1224)):
        save(tmp_path / f"image_2/{number}.jpg", picture(size_wh=(width, 370)))
        save(tmp_path / f"label_2/{number}.txt", kitti_row(xyxy=(1100, -3, 1240, 300)))
    dataset = open_dataset(tmp_path)
    assert named_boxes(dataset, 0)[0][1] == [1100, 0, 1240, 300]
    assert named_boxes(dataset, 1)[0][1] == [1100, 0, 1224, 300]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Car 0 0 1 2 3\n", "line 2 has 6 columns"),
        (kitti_row().replace("60", "60,5"), "line 2: '60,5' is not a number"),
        (kitti_row().replace("60", "nan"), "line 2: 'nan'"),
        (kitti_row(xyxy=(60, 20, 10, 70)), "line 2: the box .* ends before"),
        (kitti_row("Bus"), "line 2: 'Bus' is none of .* class file"),
    ],
)
def test_a_bad_row_fails_its_frame_alone(tmp_path, row, message):
    bad, good = open_dataset(kitti_object(tmp_path, kitti_row() + row, CLEAN)).entries
    with pytest.raises(FrameError, match=rf"000000\.txt, {message}"):
        bad.load()
    assert len(good.load().objects) == 2


def test_distance_is_along_the_ground_and_unknown_for_placeholders(tmp_path):
    places = ("3 1.6 4", "0 0 0", "-1000 -1000 -1000")
    rows = "".join(f"Car 0 0 0 10 20 60 70 1 1 1 {place} 0\n" for place in places)
    objects = first_frame(kitti_object(tmp_path, DONT_CARE + rows)).objects
    np.testing.assert_equal(objects.distance_m, [5, np.nan, np.nan])


def test_utf16_is_named(tmp_path):
    with pytest.raises(FrameError, match="Save it as UTF-8"):
        first_frame(kitti_object(tmp_path, CLEAN.encode("utf-16")))


def test_a_class_list_replaces_kittis(tmp_path):
    kitti_object(tmp_path, kitti_row("bus") + kitti_row("Person") + kitti_row("Car") + DONT_CARE)
    save(tmp_path / "classes.txt", "Bus\nperson\nDontCare\n")
    assert named_boxes(open_dataset(tmp_path)) == [("Bus", BOX, False), ("person", BOX, False)]


def test_the_mapping_gives_drive_and_frame(tmp_path):
    kitti_object(tmp_path, "", "")
    save(tmp_path / "mapping/train_rand.txt", "3,1,2")
    rows = [f"2011_09_26 drive_{n} {n * 7:010d}" for n in (1, 2, 3)]
    save(tmp_path / "mapping/train_mapping.TXT", "\r\n".join(rows))
    places = [(entry.sequence, entry.position) for entry in open_dataset(tmp_path).entries]
    assert places == [("drive_3", 21), ("drive_1", 7)]
    save(tmp_path / "mapping/train_rand.txt", "0,1")
    with pytest.raises(CpvizError, match="does not list these frames"):
        open_dataset(tmp_path)


def test_archives_unpacked_side_by_side(tmp_path):
    save(tmp_path / "data_object_image_2/training/image_2/000000.png")
    save(tmp_path / "data_object_label_2/training/label_2/000000.txt", CLEAN)
    assert len(first_frame(tmp_path).objects) == 2


def test_semantics_gives_masks_and_boxes(tmp_path):
    instances = np.full((HEIGHT, WIDTH), 7 * 256, np.uint16)
    instances[20:70, 10:60] = 26 * 256 + 1
    instances[0:24, 70:80] = 24 * 256 + 1
    instances[80:90, 0:10] = instances[80:90, 150:160] = 26 * 256
    instances[30:60, 100:120] = 30 * 256 + 1
    save(tmp_path / "image_2/000000_10.png")
    save(tmp_path / "semantic/000000_10.png", stripes(7, 4, 26, 33))
    save(tmp_path / "instance/000000_10.png", instances)
    dataset = open_dataset(tmp_path)
    frame = dataset.entries[0].load()
    assert dataset.mask_classes == CITYSCAPES
    assert np.array_equal(frame.mask, stripes(0, VOID, 13, 18, dtype=np.int16))
    assert named_boxes(dataset) == [("person", [70, 0, 80, 24], True), ("car", BOX, False)]
    regions = sorted(frame.objects.dont_care_xyxy.tolist())
    assert regions == [[0, 80, 10, 90], [100, 30, 120, 60], [150, 80, 160, 90]]


def test_semantics_in_colour_only(tmp_path):
    save(tmp_path / "image_2/0.png")
    save(tmp_path / "semantic_rgb/0.png", stripes((128, 64, 128), (0, 0, 142)))
    assert np.array_equal(first_frame(tmp_path).mask, stripes(0, 13))


def test_train_ids_are_not_taken_for_ids(tmp_path):
    save(tmp_path / "image_2/0.png")
    save(tmp_path / "semantic/0.png", stripes(7, 26, 26, 0))
    assert len(open_dataset(tmp_path)) == 1
    save(tmp_path / "semantic/0.png", stripes(13, 255))
    with pytest.raises(ClassQuestion, match="cityscapes-train-ids"):
        open_dataset(tmp_path)
    save(tmp_path / "classes.toml", 'encoding = "cityscapes-train-ids"')
    assert np.array_equal(first_frame(tmp_path).mask, stripes(13, VOID, dtype=np.int16))


def test_an_unknown_id_fails_its_frame(tmp_path):
    save(tmp_path / "image_2/0.png")
    save(tmp_path / "semantic/0.png", stripes(7, 200))
    [entry] = open_dataset(tmp_path).entries
    with pytest.raises(FrameError, match=r"0\.png holds 200"):
        entry.load()


def test_an_instance_image_cut_to_8_bits_is_named(tmp_path):
    save(tmp_path / "image_2/0.png")
    save(tmp_path / "instance/0.png", stripes(7, 26))
    with pytest.raises(FrameError, match="16-bit"):
        first_frame(tmp_path)


def test_tracking(tmp_path):
    for name in ("0000/10.png", "0000/2.png", "0000/3.png", "0001/000000.png"):
        save(tmp_path / "image_02" / name)
    rows = f"2 0 {kitti_row()}2 -1 {DONT_CARE}10 0 {kitti_row(truncation=1)}99 0 {kitti_row()}"
    labels = save(tmp_path / "label_02/0000.txt", rows)
    dataset = open_dataset(tmp_path)
    places = [(entry.sequence, entry.position) for entry in dataset.entries]
    assert places == [("0000", 2), ("0000", 3), ("0000", 10), ("0001", 0)]
    boxes = [named_boxes(dataset, index) for index in range(3)]
    assert boxes == [[("Car", BOX, False)], [], [("Car", BOX, True)]]
    assert not dataset.entries[3].labelled
    assert len(open_dataset(tmp_path / "image_02/0001")) == 1
    save(labels, rows.replace(" Car", " Van"))
    assert named_boxes(dataset) == [("Car", BOX, True)]
    save(labels, rows.replace(" Car", " Person"))
    assert named_boxes(dataset) == [("Pedestrian", BOX, True)]


def tracklet(kind, first_frame, *positions):
    poses = "".join(
        f"<item><tx>{x}</tx><ty>{y}</ty><tz>-1</tz><rz>0</rz><occlusion>0</occlusion></item>"
        for x, y in positions
    )
    return (
        f"<item><objectType>{kind}</objectType><h>2</h><w>2</w><l>4</l>"
        f"<first_frame>{first_frame}</first_frame><poses>{poses}</poses></item>"
    )


def test_raw_tracklets_are_projected(tmp_path):
    date = tmp_path / "2011_09_26"
    drive = date / "2011_09_26_drive_0001_sync"
    for number in range(4):
        save(drive / f"image_02/data/{number:010d}.png")
    ahead, behind, alongside = (7, 0), (-9, 0), (1, -2.5)
    items = tracklet("Car", 1, ahead, behind, alongside)
    save(drive / "tracklet_labels.xml", f"<root><tracklets>{items}</tracklets></root>")
    with pytest.raises(CpvizError, match=r"needs calib_cam_to_cam\.txt"):
        open_dataset(tmp_path)
    cameras = "R_rect_00: 1 0 0 0 1 0 0 0 1\nP_rect_02: 100 0 80 0 0 100 48 0 0 0 1 0\n"
    save(date / "calib_cam_to_cam.txt", "calib_time: 09-Jan-2012 13:57:47\n" + cameras)
    save(date / "calib_velo_to_cam.txt", "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    dataset = open_dataset(tmp_path)
    assert [named_boxes(dataset, index) for index in range(4)] == [
        [],
        [("Car", [60, 28, 100, 68], False)],
        [],
        [("Car", [130, 0, WIDTH, HEIGHT], True)],
    ]


def test_raws_archives_may_lie_side_by_side(tmp_path):
    day = "2011_09_26"
    labels = f"<root><tracklets>{tracklet('Car', 0, (7, 0))}</tracklets></root>"
    for drive in (f"{day}_drive_0001", f"{day}_drive_0002"):
        save(tmp_path / f"{drive}_sync/{day}/{drive}_sync/image_02/data/0.png")
    save(tmp_path / f"{drive}_tracklets/{day}/{drive}_sync/tracklet_labels.xml", labels)
    cameras = "R_rect_00: 1 0 0 0 1 0 0 0 1\nP_rect_02: 100 0 80 0 0 100 48 0 0 0 1 0\n"
    save(tmp_path / f"{day}_calib/{day}/calib_cam_to_cam.txt", cameras)
    save(tmp_path / f"{day}_calib/{day}/calib_velo_to_cam.txt", "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0")
    both, one = open_dataset(tmp_path), open_dataset(tmp_path / f"{drive}_sync")
    assert not both.entries[0].labelled
    assert named_boxes(both, 1) == named_boxes(one) == [("Car", [60, 28, 100, 68], False)]
