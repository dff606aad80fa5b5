from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest

from cpviz.core.errors import CpvizError
from cpviz.data.layouts import open_dataset
from cpviz.data.scenes import generated_drive, generated_scenes
from cpviz.data.sequences import every_nth, sequences_of, times_of
from cpviz.render.export.video import write_video
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather
from tests.data.test_video import FRAMES, film

PHONE = [0, 0.033, 0.067, 0.1, 0.2, 0.3, 0.317, 0.333, 0.9, 0.95]
GREY = np.full((32, 64, 3), 90, np.uint8)


def times_in(path, every=1):
    entries = open_dataset(path).entries
    return times_of(entries, range(0, len(entries), every))


def played(path):
    """As a player sees it: when each frame appears, and the duration."""
    with av.open(str(path)) as video:
        return [*(each.time for each in video.decode(video=0)), video.duration / av.time_base]


def test_sequences_are_put_in_order_and_thinned_under_their_own_names():
    drive, stills = generated_drive(5).entries, generated_scenes(2)
    mixed = replace(stills, entries=(*drive[::-1], *stills.entries))
    assert sequences_of(mixed) == {"generated-drive": list(drive)}
    assert every_nth(mixed, 3).entries == (drive[3], drive[0], *stills.entries)
    for data, every, cause in ((stills, 2, "no drive"), (mixed, 0, "from 1"), (mixed, 1.5, "1.5")):
        with pytest.raises(CpvizError, match=cause):
            every_nth(data, every)


def test_a_drive_has_ten_frames_a_second_also_where_some_are_missing():
    entries = generated_drive(8).entries
    assert times_of(entries, range(0, 8, 3)) == [0, 0.3, 0.6, 0.8]
    assert times_of(entries, range(3, 6, 3)) == [0.3, 0.6]
    assert times_of([entries[1], entries[5]], range(2)) == [0.1, 0.5, 0.6]


@pytest.mark.parametrize("rate", [24, 25, Fraction(30000, 1001), 30, 60])
@pytest.mark.parametrize("every", [1, 5])
def test_a_clip_keeps_its_speed(tmp_path, rate, every):
    times = times_in(film(tmp_path / "a.mp4", rate=rate), every)
    expected = [float(frame / rate) for frame in (*range(0, FRAMES, every), FRAMES)]
    assert times == pytest.approx(expected)
    write_video(tmp_path / "b.mp4", [GREY] * (len(times) - 1), times)
    assert played(tmp_path / "b.mp4") == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mov", "libx264"), ("a.mkv", "libx264"), ("a.avi", "libx264"), ("a.avi", "mpeg4")],
)
def test_every_container_gives_the_times(tmp_path, name, codec):
    times = times_in(film(tmp_path / name, codec, rate=30))
    assert times == pytest.approx(np.arange(FRAMES + 1) / 30, abs=1e-3)


def test_a_variable_rate_is_kept(tmp_path):
    with av.open(str(tmp_path / "phone.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30)
        stream.cctx.width, stream.cctx.height, stream.cctx.time_base = 64, 32, Fraction(1, 1000)
        for second in PHONE:
            frame = av.VideoFrame.from_ndarray(GREY)
            frame.pts, frame.time_base = round(1000 * second), stream.cctx.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    *starts, end = times_in(tmp_path / "phone.mp4")
    assert starts == pytest.approx(PHONE)
    assert end == pytest.approx(0.95 + 1 / 30, abs=1e-3)
    write_video(tmp_path / "b.mp4", [GREY] * 3, times_in(tmp_path / "phone.mp4", 4))
    assert played(tmp_path / "b.mp4") == pytest.approx([0, 0.2, 0.9, end], abs=1e-3)


def test_missing_pictures_and_repeated_times_leave_the_duration(tmp_path):
    write_video(tmp_path / "a.mp4", [None, GREY, 2 * GREY, None], [5, 5.5, 5.5, 6, 7])
    assert played(tmp_path / "a.mp4") == pytest.approx([0, 0.5, 0.5, 1, 2], abs=1e-3)
    shades = [entry.load().image.mean() for entry in open_dataset(tmp_path / "a.mp4").entries]
    assert shades == pytest.approx([90, 90, 180, 180], abs=3)


def test_snow_falls_equally_fast_at_any_rate(tmp_path):
    def snowy(rate, frame):
        write_video(tmp_path / "a.mp4", [GREY] * 7, np.arange(8) / rate)
        return Shot(open_dataset(tmp_path / "a.mp4").entries[frame], Weather("snow", 5)).load()

    assert np.array_equal(snowy(10, 2).image, snowy(30, 6).image)
    assert not np.array_equal(snowy(30, 5).image, snowy(30, 6).image)
