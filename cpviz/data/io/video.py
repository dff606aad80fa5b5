"""Videos, as sequences of unlabelled frames."""

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import PIL.Image

from cpviz.core.errors import CpvizError, FrameError
from cpviz.data.dataset import DRIVE_RATE, Entry, Frame
from cpviz.data.fingerprints import content_hash, file_stamp
from cpviz.data.io.images import to_working_image
from cpviz.data.io.limits import MAX_PIXELS, MAX_VIDEO_FRAMES

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
# FFmpeg goes by content, and a playlist under a video's name would make it open other files.
_CONTAINERS_ONLY = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "file"}
_RECENT_FRAMES = 8
"""As many as threads read ahead, in any order."""


class Keyframe(NamedTuple):
    shown_at: int
    decoded_at: int


@dataclass(frozen=True)
class VideoEntry(Entry):
    path: Path
    keyframe: Keyframe
    """Where decoding must start to reach this frame."""
    after_keyframe: int
    """How many frames later this one is shown."""

    def load(self) -> Frame:
        with _reading(self.path):
            decoder = _decoder(self.path, file_stamp(self.path), os.getpid())
            picture = decoder.picture(self.keyframe, self.after_keyframe)
        if picture is None:
            raise FrameError(f"{self.path} is damaged at frame {self.position}. Export it again.")
        image = to_working_image(picture)
        scaled = picture.size != image.shape[1::-1]
        return Frame(self.name, image, original_wh=picture.size if scaled else None)

    def fingerprint(self) -> str:
        return content_hash(_video_hash(self.path, file_stamp(self.path)), self.position)


def video_entries(path: Path, name: str) -> list[VideoEntry]:
    """One entry a frame, from the container's packets and without decoding them."""
    packets = []
    with _reading(path), _open(path) as container:
        stream = container.streams.video[0]
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise CpvizError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Scale it down.")
        for packet in container.demux(stream):
            if packet.size and packet.pts is not None:
                times = Keyframe(packet.pts, packet.pts if packet.dts is None else packet.dts)
                packets.append((times, packet.is_keyframe, packet.is_discard, packet.duration or 0))
            if max(stream.frames, len(packets)) > MAX_VIDEO_FRAMES:
                raise CpvizError(f"{path} has over {MAX_VIDEO_FRAMES:,} frames. Cut it shorter.")
        tick = stream.time_base or 0
    places, stamps = [], []
    keyframe, after, last_length = None, 0, 0
    # A clip that was trimmed without re-encoding starts with frames that are decoded, not shown.
    for times, is_keyframe, is_hidden, length in sorted(packets):
        if is_keyframe:
            keyframe, after = times, 0
        if keyframe is not None and not is_hidden:
            places.append((keyframe, after))
            stamps.append(times.shown_at)
            after, last_length = after + 1, length
    if not places:
        raise CpvizError(f"{path} has no frames. Export it again as MP4.")
    # Phones vary their rate within a clip, so each frame has its own time.
    starts = [float((stamp - stamps[0]) * tick) for stamp in stamps]
    usual_length = starts[-1] / max(len(starts) - 1, 1) or 1 / DRIVE_RATE
    timings = pairwise([*starts, starts[-1] + (float(last_length * tick) or usual_length)])
    return [
        VideoEntry(f"{name}/{number:06d}", frozenset(), name, number, path, *place, timing=timing)
        for number, (place, timing) in enumerate(zip(places, timings, strict=True))
    ]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise FrameError(
            f"Cannot read the video {path}: {error.strerror}. Export it again as MP4."
        ) from error


def _open(path: Path) -> "InputContainer":
    import av

    container = av.open(str(path), container_options=_CONTAINERS_ONLY)
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise FrameError(f"{path} has no picture track that can be read. Export it again as MP4.")
    return container


class _Decoder:
    """Keeps its place and its last few frames, since going back means decoding from a keyframe."""

    def __init__(self, path: Path) -> None:
        self._container = _open(path)
        self._lock = threading.Lock()
        self._frames: Iterator[tuple[int, VideoFrame]] = iter(())
        self._place: tuple[Keyframe, int] | None = None
        self._recent: dict[tuple[Keyframe, int], VideoFrame] = {}

    def picture(self, keyframe: Keyframe, after: int) -> PIL.Image.Image | None:
        with self._lock:
            if (keyframe, after) not in self._recent:
                self._decode_up_to(keyframe, after)
            if (frame := self._recent.get((keyframe, after))) is None:
                return None
            return _upright(frame)

    def _decode_up_to(self, keyframe: Keyframe, after: int) -> None:
        place, self._place = self._place, None
        if place is None or place[0] != keyframe or place[1] >= after:
            self._frames = enumerate(self._from(keyframe))
        for number, frame in self._frames:
            self._recent[keyframe, number] = frame
            if len(self._recent) > _RECENT_FRAMES:
                del self._recent[next(iter(self._recent))]
            if number == after:
                self._place = keyframe, after
                return

    def _from(self, keyframe: Keyframe) -> Iterator["VideoFrame"]:
        stream = self._container.streams.video[0]
        # Containers differ on which time they seek by, so aim early and skip ahead.
        self._container.seek(min(keyframe), stream=stream)
        packets = self._container.demux(stream)
        for packet in dropwhile(lambda packet: packet.pts != keyframe.shown_at, packets):
            for frame in packet.decode():
                if frame.pts is not None and frame.pts >= keyframe.shown_at:
                    yield frame


def _upright(frame: "VideoFrame") -> PIL.Image.Image:
    """Turned and mirrored as the display matrix says. `frame.rotation` misreads a mirror."""
    picture, turn = frame.to_image(), PIL.Image.Transpose
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return picture
    x_from_x, y_from_x, _, x_from_y, y_from_y = struct.unpack_from("5i", bytes(matrix))
    if abs(y_from_x) > abs(x_from_x):
        picture, x_from_x, y_from_y = picture.transpose(turn.TRANSPOSE), x_from_y, y_from_x
    if x_from_x < 0:
        picture = picture.transpose(turn.FLIP_LEFT_RIGHT)
    return picture.transpose(turn.FLIP_TOP_BOTTOM) if y_from_y < 0 else picture


@lru_cache(maxsize=4)
def _decoder(path: Path, stamp: tuple[int, ...], process: int) -> _Decoder:
    """A changed file gets a new one. So does a forked worker, which would share the offset."""
    return _Decoder(path)


@lru_cache(maxsize=64)
def _video_hash(path: Path, stamp: tuple[int, ...]) -> str:
    return content_hash(path)
