import numpy as np
import pytest

from cpviz.core.choices import Task
from cpviz.data.kinship import GAP, Kinship
from cpviz.data.memory import MemoryEntry
from cpviz.data.scenes import generated_scenes
from tests.data.samples import picture
from tests.data.test_signature import signatures


def strangers(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 32), np.uint8)


def changes(count, share):
    return np.packbits(np.random.default_rng(1).random((count, 256)) < share, axis=1)


def drive(count):
    return strangers(1, seed=2) ^ np.bitwise_xor.accumulate(changes(count, 0.12))


def kinship_of(found, names=None, sequences=None, groups=None):
    count = len(found)
    names = names or [f"frame_{at:06d}" for at in range(count)]
    rows = zip(names, sequences or [None] * count, groups or [""] * count, strict=True)
    entries = [
        MemoryEntry(name, frozenset(), sequence, at, None, group=group)
        for at, (name, sequence, group) in enumerate(rows)
    ]
    return Kinship.of_frames(entries, found)


def assert_units(kinship, expected):
    assert (kinship.unit.tolist(), kinship.has_neighbours) == (expected, False)
    for number in range(8):
        split = kinship.split(0, number)
        assert sorted([*split.calibration, *split.test]) == list(range(len(expected)))
        assert not set(kinship.unit[split.calibration]) & set(kinship.unit[split.test])


def test_independent_frames_are_halved_by_seed():
    kinship = kinship_of(strangers(21))
    assert_units(kinship, list(range(21)))
    split = kinship.split(seed=0)
    assert (len(split.calibration), kinship.notes) == (11, ())
    assert kinship.split(0).test.tolist() == split.test.tolist() != kinship.split(1).test.tolist()


def test_pictures_of_one_kind_are_no_sequence():
    assert not kinship_of(strangers(1) ^ changes(60, 0.15)).has_neighbours
    scenes = generated_scenes(7, (160, 48)).entries
    assert_units(Kinship.of_frames(scenes, signatures(e.load().image for e in scenes)), [*range(7)])


def test_classes_that_each_have_their_own_look_are_no_sequences():
    found = strangers(5).repeat(20, 0) ^ changes(100, 0.15)
    labelled = frozenset({Task.CLASSIFICATION})
    entries = [MemoryEntry(f"c{at // 20}/{at}", labelled, None, at, None) for at in range(100)]
    assert_units(Kinship.of_frames(entries, found), list(range(100)))


def test_no_frames_and_one_frame():
    assert_units(kinship_of(strangers(0)), [])
    assert_units(kinship_of(strangers(1)), [0])


def test_copies_and_mirror_images_count_once():
    first, second = picture(0), picture(1)
    images = [first, second, first[:, ::-1], picture(2), second[::-1], first, second[::-1, ::-1]]
    kinship = kinship_of(signatures(images))
    assert_units(kinship, [0, 1, 0, 2, 1, 0, 1])
    assert "4 frames are each a copy" in kinship.notes[0]


@pytest.mark.parametrize("copies", [2, 5, 12])
def test_copies_in_a_row_are_no_sequence(copies):
    kinship = kinship_of(strangers(10).repeat(copies, 0))
    assert_units(kinship, np.arange(10).repeat(copies).tolist())


@pytest.mark.parametrize(
    "form", ["p{0}_jpg.rf.{1:032x}", "ulm/ulm_{0:06d}_000019_leftImg8bit_foggy_beta_0.0{1}"]
)
def test_variants_are_known_by_name(form):
    names = [form.format(source, variant) for source in range(8) for variant in range(3)]
    assert_units(kinship_of(strangers(24), names), np.arange(8).repeat(3).tolist())


def test_drives_that_are_groups_are_the_unit():
    drives = [f"drive {at // 10}" for at in range(40)]
    for sequences in (None, drives):
        kinship = kinship_of(drive(400)[::10], sequences=sequences, groups=drives)
        assert_units(kinship, np.arange(4).repeat(10).tolist())
        assert kinship.notes == ("40 frames count as 4, one for each group or drive.",)


@pytest.mark.parametrize("count", [10, 20, 200])
def test_a_video_cut_into_files_is_a_sequence(count):
    order = np.random.default_rng(0).permutation(count)
    kinship = kinship_of(drive(count)[order], [f"{at}_jpg.rf.0f" for at in order])
    split = kinship.split(0)
    assert kinship.has_neighbours
    assert "one sequence, as neighbours in name order look alike" in kinship.notes[0]
    assert abs(order[split.test, None] - order[split.calibration]).min() > 1


@pytest.mark.parametrize(("form", "count"), [("{}", 30), ("clip{}", 8)])
def test_a_video_among_other_pictures(form, count):
    names = [*map(str, range(100)), *map(form.format, range(100, 100 + count))]
    assert kinship_of(np.concatenate([strangers(100), drive(count)]), names).has_neighbours


@pytest.mark.parametrize(
    ("form", "step", "is_video"),
    [
        ("0006R0_f{:05d}", 90, True),
        ("street_mp4-{}_jpg.rf.1a", 1, True),
        ("GOPR0351_frame_{:06d}_rgb_anon", 1, True),
        ("frame_{}", 1, False),
        ("{:06d}", 10, False),
    ],
)
def test_names_that_number_a_videos_frames(form, step, is_video):
    names = [form.format(step * at) for at in range(10)]
    assert kinship_of(strangers(10), names).has_neighbours == is_video


@pytest.mark.parametrize("sequence", [None, "video"])
def test_a_fixed_camera_is_a_sequence_and_not_one_picture(sequence):
    kinship = kinship_of(strangers(1) ^ changes(4000, 0.01), sequences=[sequence] * 4000)
    split = kinship.split(0)
    assert (kinship.has_neighbours, len(set(kinship.unit))) == (True, 4000)
    assert 1900 < len(split.calibration) < 2100
    assert len(split.test) > 1000


@pytest.mark.parametrize("frames", [25, 154])
@pytest.mark.parametrize("number", range(4))
def test_a_sequence_is_split_in_blocks_with_a_gap(frames, number):
    kinship = kinship_of(strangers(frames), sequences=["drive"] * frames)
    split = kinship.split(0, number)
    assert kinship.has_neighbours
    assert abs(split.test[:, None] - split.calibration).min() == GAP + 1


def test_the_gap_does_not_reach_into_another_sequence():
    split = kinship_of(strangers(10), sequences=["a"] * 5 + ["b"] * 5).split(0)
    assert (len(split.calibration), len(split.test)) == (5, 5)
