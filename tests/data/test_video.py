import pickle
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from cpviz.core.errors import CpvizError
from cpviz.data.io import video
from cpviz.data.layouts import open_dataset
from tests.data.samples import first_frame, save

FRAMES = 24
DAMAGES = 100
pytestmark = pytest.mark.filterwarnings("error")


def film(path, codec="libx264", rotation=0, brightness=0, rate=10, **mirror):
    """Frame n has grey 10 n in its left half."""
    quality = {"crf": "10"} if codec == "libx264" else {}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, options={"g": "9", "bf": "2"} | quality)
        stream.cctx.width, stream.cctx.height, stream.cctx.bit_rate = 64, 32, 10**6
        stream.cctx.thread_count = 1
        container.metadata["title"] = stream.metadata["title"] = "TITLE"
        if rotation or mirror:
            stream.set_display_rotation(rotation, **mirror)
        for number in range(FRAMES):
            image = np.full((32, 64, 3), 255 - brightness, np.uint8)
            image[:, :32] = 10 * number
            image[:8, 48:] = 128
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    return path


def number_shown(entry):
    return round(entry.load().image[:, :24].mean() / 10)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("é 1.MOV", "libx264"),
        ("a.mkv", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mp4", "mpeg4"),
    ],
)
def test_any_order_of_reading_gives_the_right_frames(tmp_path, name, codec):
    entries = open_dataset(film(tmp_path / name, codec)).entries
    assert [entry.position for entry in entries] == list(range(FRAMES))
    assert {entry.sequence for entry in entries} == {name[:-4]}
    order = [*range(FRAMES), *np.random.default_rng(0).integers(FRAMES, size=30)]
    assert [number_shown(entries[number]) for number in order] == order


def test_a_clip_trimmed_without_re_encoding(tmp_path):
    with av.open(film(tmp_path / "a.mp4")) as whole, av.open(tmp_path / "cut.mp4", "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for packet in filter(lambda packet: packet.size, whole.demux()):
            shift = 3 * packet.duration
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            cut.mux(packet)
    entries = open_dataset(tmp_path / "cut.mp4").entries
    assert list(map(number_shown, entries)) == list(range(3, FRAMES))
    assert (entries[0].seconds, entries[-1].end_seconds) == pytest.approx((0, 2.1))


def test_threads_share_a_video(tmp_path):
    film(tmp_path / "a.mp4")
    entries = pickle.loads(pickle.dumps(open_dataset(tmp_path).entries))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(number_shown, entries)) == list(range(FRAMES))


def test_reading_twice_or_a_little_out_of_order_does_not_start_over(tmp_path, monkeypatch):
    starts, start = [], video._Decoder._from
    monkeypatch.setattr(video._Decoder, "_from", lambda *at: starts.append(at) or start(*at))
    entries = open_dataset(film(tmp_path / "a.mp4")).entries
    order = [0, 0, 2, 1, 1, 5, 3, 4, 5]
    assert [number_shown(entries[number]) for number in order] == order
    assert len(starts) == 1


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
@pytest.mark.parametrize(("hflip", "vflip"), [(False, False), (True, False), (False, True)])
def test_rotation_and_mirroring_are_applied(tmp_path, rotation, hflip, vflip):
    stored = first_frame(film(tmp_path / "a.mp4", "mpeg4")).image
    path = film(tmp_path / "b.mp4", "mpeg4", rotation, hflip=hflip, vflip=vflip)
    shown = np.rot90(stored, rotation // 90)[:: -1 if vflip else 1, :: -1 if hflip else 1]
    assert np.array_equal(first_frame(path).image, shown)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_metadata_that_is_not_utf8(tmp_path, name):
    content = film(tmp_path / name, "mpeg4").read_bytes()
    assert b"TITLE" in content
    entries = open_dataset(save(tmp_path / name, content.replace(b"TITLE", b"caf\xe9\xff"))).entries
    assert number_shown(entries[3]) == 3


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_random_damage_gives_frames_or_a_message(tmp_path, name):
    whole, outcomes = np.frombuffer(film(tmp_path / name, "mpeg4").read_bytes(), np.uint8), set()
    for seed in range(DAMAGES):
        random, damaged = np.random.default_rng(seed), whole.copy()
        damaged[random.integers(len(whole), size=60)] = random.integers(256, size=60)
        try:
            for entry in open_dataset(save(tmp_path / f"{seed}{name}", damaged.tobytes())).entries:
                outcomes.add(entry.load().image.dtype.name)
        except CpvizError:
            outcomes.add("message")
    assert outcomes == {"uint8", "message"}


def test_a_changed_video_is_read_anew(tmp_path):
    entries = open_dataset(film(tmp_path / "a.mp4")).entries
    entries[0].load()
    before = {entry.fingerprint() for entry in entries}
    assert len(before) == FRAMES
    [_, second, *_] = open_dataset(film(tmp_path / "a.mp4", brightness=100)).entries
    assert second.fingerprint() not in before
    assert second.load().image[16:, 40:].mean() == pytest.approx(155, abs=3)


def test_too_long_a_video_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("cpviz.data.io.video.MAX_VIDEO_FRAMES", FRAMES - 1)
    with pytest.raises(CpvizError, match="over 23 frames"):
        open_dataset(film(tmp_path / "a.mkv"))


def test_damaged_videos_and_playlists_are_refused(tmp_path):
    whole = film(tmp_path / "whole.mp4").read_bytes()
    for content in (b"", whole[: len(whole) // 2], "ffconcat version 1.0\nfile whole.mp4\n"):
        with pytest.raises(CpvizError, match=r"bad\.mp4"):
            open_dataset(save(tmp_path / "bad.mp4", content))
