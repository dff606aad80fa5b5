"""A drive with its overlays: as a film for the viewer, and as a video file."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cpviz.analysis.timeline import Drive, Moment
from cpviz.core.errors import FrameError
from cpviz.core.pipelining import map_ahead
from cpviz.core.progress import Progress
from cpviz.data.dataset import Image
from cpviz.data.sequences import times_of
from cpviz.evaluation.inspection import Inspection
from cpviz.render.export.video import write_video
from cpviz.render.layers import ViewState
from cpviz.render.overlays import draw_overlay, to_jpeg
from cpviz.render.viewer.film import film_frame

REEL_FRAMES = 300
"""A longer drive is played in parts, so that neither the server nor the browser holds it whole."""


@dataclass
class Reel:
    """One part of a drive. It can be read while it is being filled."""

    frames: range
    pictures: dict[int, bytes] = field(default_factory=dict)
    moments: dict[int, Moment] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)

    def fill(self, drive: Drive, state: ViewState, progress: Progress) -> None:
        progress("Scoring ahead", 0, len(self.frames))
        for index, found in drive.follow(self.frames.stop, self.frames.start):
            if index not in self.frames:
                progress("Following the earlier frames", index + 1, self.frames.start)
                continue
            if isinstance(found, FrameError):
                self.skipped.append(str(found))
                # Playback would wait for ever on a frame without a picture.
                self.pictures[index] = to_jpeg(np.zeros((8, 8, 3), np.uint8))
            else:
                self.moments[index], inspections = found
                self.pictures[index] = film_frame(inspections, state)
            progress("Scoring ahead", len(self.pictures), len(self.frames))


def reels_of(frames: range) -> list[range]:
    """
    >>> reels_of(range(0, 650, 2))
    [range(0, 600, 2), range(600, 650, 2)]
    """
    return [frames[start : start + REEL_FRAMES] for start in range(0, len(frames), REEL_FRAMES)]


def export_drive(path: Path, drive: Drive, state: ViewState, progress: Progress) -> None:
    """Write the whole drive as an MP4, at the frames' own size and speed, a few at a time."""

    def scored() -> Iterator[list[Inspection] | None]:
        for index, found in drive.follow(len(drive.entries)):
            progress("Writing frames", index // drive.every, len(drive.frames))
            yield None if isinstance(found, FrameError) else found[1]

    def draw(inspections: list[Inspection] | None) -> Image | None:
        if inspections is None:
            return None
        return draw_overlay(inspections, state.alpha, state.layers, None, state.opacity_by_layer)

    # Drawing a frame takes as long as reading and encoding it, so the two run side by side.
    with ThreadPoolExecutor(1) as painter:
        pictures = map_ahead(painter, draw, scored(), 2)
        write_video(path, pictures, times_of(drive.entries, drive.frames))
