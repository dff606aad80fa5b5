"""An MP4 that browsers play."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate, chain, pairwise
from pathlib import Path

import av
import cv2
import numpy as np

from cpviz.core.errors import CpvizError
from cpviz.core.storage import replacing
from cpviz.data.dataset import Image

# With reordered frames, an MP4 of uneven rate would state a wrong duration.
_ENCODING = {"preset": "veryfast", "crf": "20", "bf": "0"}
_TICK = Fraction(1, 120_000)
"""A frame lasts a whole number of these at 24, 25, 30 and 60 a second, and at their NTSC rates."""


def write_video(path: Path, pictures: Iterable[Image | None], times: Sequence[float]) -> None:
    """Encode one picture at a time as H.264. Later pictures are scaled to the first one's size.

    `times` are the seconds at which they appear, and then the end. A neighbour fills in for None.
    """
    remaining = _without_gaps(pictures)
    if (first := next(remaining, None)) is None:
        raise CpvizError(f"There are no frames to write to {path.name}. Score some frames first.")
    height, width = first.shape[:2]
    # Some recorders give two frames the same time, which an MP4 cannot hold.
    exact = (round((each - times[0]) / _TICK) for each in times)
    ticks = list(accumulate(exact, lambda last, tick: max(tick, last + 1)))
    ends = dict(pairwise(ticks))
    with (
        replacing(path) as scratch,
        av.open(str(scratch), "w", format="mp4", options={"movflags": "faststart"}) as container,
    ):
        mean_rate = (len(ends) / (ticks[-1] * _TICK)).limit_denominator(10_000)
        stream = container.add_stream("libx264", mean_rate, _ENCODING)
        assert isinstance(stream, av.VideoStream)
        stream.time_base = stream.cctx.time_base = _TICK
        # The only pixel format that every browser plays needs even sides.
        stream.cctx.pix_fmt = "yuv420p"
        stream.cctx.width, stream.cctx.height = width + width % 2, height + height % 2

        def encode(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                assert packet.pts is not None
                packet.duration = ends[packet.pts] - packet.pts
                container.mux(packet)

        for picture, tick in zip(chain([first], remaining), ends, strict=True):
            sized = np.asarray(cv2.resize(picture, (width, height)), np.uint8)
            even = np.pad(sized, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            frame = av.VideoFrame.from_ndarray(even, format="rgb24")
            frame.pts, frame.time_base = tick, _TICK
            encode(frame)
        encode(None)


def _without_gaps(pictures: Iterable[Image | None]) -> Iterator[Image]:
    latest, owed = None, 0
    for picture in pictures:
        latest, owed = latest if picture is None else picture, owed + 1
        if latest is not None:
            yield from [latest] * owed
            owed = 0
