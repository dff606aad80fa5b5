"""How many levels looser a frame's threshold should be, judged without its labels.

Weather harms a model in two ways. Clutter, such as rain and snow, makes it hesitate, and its own
output shows that. Fog and darkness take detail away and leave it sure of itself, which only the
picture's contrast shows. Any formula keeps the guarantee, as long as it is fixed before
calibration; these constants only set the cost.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cpviz.conformal.grid import LOOSEST, probability_level
from cpviz.conformal.summaries.summary import Summary

_LEVELS_AT_FULL_ENTROPY = 135
_PIXELS_FADE = 0.018, 52
_BOXES_FADE = 0.037, 60
"""The contrast below which detail is lost, and the levels for each e-fold below it."""
_USUAL_BEST_SCORE = 0.5
_FLAT = 1e-3
_IMAGE_LEVELS_AT_FULL_ENTROPY = 190
_IMAGE_EDGES_FADE = 0.29, 150
_IMAGE_TONES_FADE = 0.95, 300
_IMAGE_EDGES_GRATE = 0.25, 350
"""The fine edges above which a photograph is unusual, and the levels for each e-fold above it."""
_HARDEST_IMAGE = 450
_HARDEST_BY_GRATING = 395
"""A harsh picture keeps its detail, so it needs less than the densest fog."""
_STRONG_SHARE = 0.02
_STRAY_PIXELS = 20
LOOKS = ("contrast", "edges", "fine_edges", "tonal_range")


@dataclass(frozen=True)
class Looks:
    """What each frame's picture is like. Each of LOOKS is (frames,), and worked out when asked."""

    thumbnails: Tensor
    patches: Tensor
    """Two views, as (frames, 3, 64, 64) uint8. The patches have the frame's own resolution."""
    known: Mapping[str, Tensor] = field(default_factory=dict)
    """Measures of the frames whose views were not kept, and NaN for the others."""

    def measure(self, name: str, of_views: Callable[[], Tensor]) -> Tensor:
        if (known := self.known.get(name)) is None:
            return of_views()
        return known if known.isfinite().all() else known.where(known.isfinite(), of_views())

    @property
    def contrast(self) -> Tensor:
        return self.measure("contrast", lambda: _steps(self.thumbnails).mean(1))

    @property
    def edges(self) -> Tensor:
        return self.measure("edges", lambda: _edges(self.thumbnails))

    @property
    def fine_edges(self) -> Tensor:
        return self.measure("fine_edges", lambda: _edges(self.patches))

    @property
    def tonal_range(self) -> Tensor:
        return self.measure("tonal_range", lambda: _tonal_range(self.thumbnails))


def _grey(pictures: Tensor) -> Tensor:
    return pictures.sum(1, dtype=torch.float32) / (3 * 255)


def _steps(pictures: Tensor) -> Tensor:
    """(frames, pairs) the step in brightness between each pair of neighbours."""
    grey = _grey(pictures)
    return torch.cat([grey.diff(dim=1).flatten(1), grey.diff().flatten(1)], 1).abs_()


def _edges(pictures: Tensor) -> Tensor:
    """(frames,) the step that the strongest 2% reach. Unlike contrast, it ignores empty space."""
    steps = _steps(pictures)
    return steps.topk(round(_STRONG_SHARE * steps.shape[1]), sorted=False).values.amin(1)


def _tonal_range(pictures: Tensor) -> Tensor:
    """(frames,) from the darkest to the brightest. A veil lifts the one; night lowers the other."""
    grey = _grey(pictures).flatten(1)
    brightest, darkest = (grey.topk(_STRAY_PIXELS, largest=end) for end in (True, False))
    return brightest.values[:, -1] - darkest.values[:, -1]


def _faded(contrast: Tensor, enough: float, levels: float) -> Tensor:
    return levels * (enough / contrast.clamp(min=_FLAT)).log().clamp(min=0)


def pixel_fading(looks: Looks) -> Tensor:
    return _faded(looks.contrast, *_PIXELS_FADE)


def _hesitation(summary: Summary) -> Tensor:
    return (summary["frame.entropy"] / math.log(max(summary.classes, 2))).clamp(min=0).sqrt()


def pixel_hesitation(summary: Summary) -> Tensor:
    return _LEVELS_AT_FULL_ENTROPY * _hesitation(summary)


def image_difficulty(summary: Summary, looks: Looks) -> Tensor:
    """For a classified image, where a loose threshold admits hundreds of classes.

    A model also hesitates over clear photographs of look-alike classes, so hesitation alone must
    not reach that far. The picture has to look damaged too: washed out, or harsher than a photo.
    """
    usual, levels = _IMAGE_EDGES_GRATE
    grating = levels * (looks.fine_edges / usual).clamp(min=1).log()
    fading = _faded(looks.edges, *_IMAGE_EDGES_FADE)
    fading += _faded(looks.tonal_range, *_IMAGE_TONES_FADE)
    plain = _IMAGE_LEVELS_AT_FULL_ENTROPY * _hesitation(summary) + fading
    return (plain + grating).clamp(max=_HARDEST_BY_GRATING).maximum(plain).clamp(max=_HARDEST_IMAGE)


def box_difficulty(summary: Summary, looks: Looks) -> Tensor:
    """Weather lowers all of a frame's scores together, so the threshold follows its best one."""
    levels = summary["box.levels"].amin(1).float().clamp(max=LOOSEST)
    best = levels.new_full((summary.frames,), LOOSEST)
    best.scatter_reduce_(0, summary.frame_of("box"), levels, "amin")
    usual = int(probability_level(torch.tensor(_USUAL_BEST_SCORE)))
    return best - usual + _faded(looks.contrast, *_BOXES_FADE)
