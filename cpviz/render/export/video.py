"""An MP4 that browsers play."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np

from cpviz.core.errors import CpvizError
from cpviz.core.storage import replacing
from cpviz.data.dataset import Image
from cpviz.render.viewer.film import FRAMES_PER_SECOND

_ENCODING = {"preset": "veryfast", "crf": "20"}


def write_video(path: Path, pictures: Iterable[Image]) -> None:
    """Encode one picture at a time as H.264. Later pictures are scaled to the first one's size."""
    remaining = iter(pictures)
    if (first := next(remaining, None)) is None:
        raise CpvizError(f"There are no frames to write to {path.name}. Score some frames first.")
    height, width = first.shape[:2]
    with (
        replacing(path) as scratch,
        av.open(str(scratch), "w", format="mp4", options={"movflags": "faststart"}) as container,
    ):
        stream = container.add_stream("libx264", FRAMES_PER_SECOND, _ENCODING)
        assert isinstance(stream, av.VideoStream)
        # The only pixel format that every browser plays needs even sides.
        stream.cctx.pix_fmt = "yuv420p"
        stream.cctx.width, stream.cctx.height = width + width % 2, height + height % 2
        for picture in chain([first], remaining):
            sized = np.asarray(cv2.resize(picture, (width, height)), np.uint8)
            even = np.pad(sized, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())
