"""The named choices of the product. Light to import, so that the command line starts fast."""

from enum import StrEnum


class Task(StrEnum):
    SEGMENTATION = "segmentation"
    DETECTION = "detection"
    CLASSIFICATION = "classification"


class Mode(StrEnum):
    VANILLA = "vanilla"
    MC_DROPOUT = "mc-dropout"
    TTA = "tta"
    HYBRID = "hybrid"


class Shift(StrEnum):
    NONE = "none"
    ADAPTIVE = "adaptive"
    RLSCP = "rlscp"
    WQLCP = "wqlcp"
    WEIGHTED = "weighted"
    SSCP = "sscp"
    ONLINE = "online"
    CONDITIONS = "conditions"

    @property
    def is_fixed(self) -> bool:
        """Whether every frame gets the same thresholds."""
        return self in (Shift.NONE, Shift.CONDITIONS)


class Difficulty(StrEnum):
    """KITTI's cumulative levels. Objects beyond the level are neither hits nor misses."""

    EASY = "easy"
    MODERATE = "moderate"
    HARD = "hard"
    ALL = "all"


class Preset(StrEnum):
    """Kinds of sweep."""

    MODES = "modes"
    PAPER = "paper"
    WEATHER = "weather"
    SLIDES = "slides"


MODE_TITLES = {
    Mode.VANILLA: "Vanilla",
    Mode.MC_DROPOUT: "MC dropout",
    Mode.TTA: "TTA",
    Mode.HYBRID: "Hybrid",
}
DEFAULT_METHOD = "sets"
USUAL_SPLITS, MOST_SPLITS = 200, 2000
DEFAULT_ALPHAS = (0.2, 0.1, 0.05)
DEFAULT_MODELS = {
    Task.SEGMENTATION: "dinov2",
    Task.DETECTION: "owlvit",
    Task.CLASSIFICATION: "microsoft/resnet-50",
}
