"""What a calibration is valid for, and where it came from."""

from dataclasses import dataclass

from cpviz.core.choices import Mode, Task
from cpviz.scoring.scorer import Scorer
from cpviz.scoring.setups import PIPELINE_VERSION, Setup


@dataclass(frozen=True)
class Scope:
    task: Task
    model: str
    revision: str
    classes: tuple[str, ...]
    dynamic: tuple[bool, ...]
    prompted: bool = False
    """Whether the classes are the model's prompts."""
    subset: tuple[int, ...] | None = None
    mode: Mode = Mode.VANILLA
    tiled: bool = True
    pipeline: int = PIPELINE_VERSION

    @staticmethod
    def of(scorer: Scorer) -> "Scope":
        card, setup, labelling = scorer.card, scorer.setup, scorer.labelling
        return Scope(
            task=card.task,
            model=card.name,
            revision=card.revision,
            classes=labelling.classes,
            dynamic=labelling.dynamic,
            prompted=card.open_vocabulary,
            subset=labelling.subset,
            mode=setup.mode,
            tiled=setup.tiled,
        )

    def setup(self) -> Setup:
        prompts = self.classes if self.prompted else None
        return Setup(self.task, self.model, prompts, self.mode, self.tiled)

    def differences(self, other: "Scope") -> list[str]:
        """What keeps a calibration made for this scope from serving the other."""
        words = {
            "task": "task",
            "revision": "model weights",
            "classes": "classes or prompts",
            "mode": "mode",
            "tiled": "tiling",
            "pipeline": "scoring code",
        }
        if _same_weights(self, other):
            del words["revision"]
        return [word for name, word in words.items() if getattr(self, name) != getattr(other, name)]


def _same_weights(recorded: Scope, other: Scope) -> bool:
    return bool(other.revision) and other.setup().card().has_revision(recorded.revision)


@dataclass(frozen=True)
class Source:
    dataset: str
    frames: int
    weather: str | None = None
    bank: tuple[str, ...] = ()
    """The kinds of simulated weather that each frame was also calibrated in."""
    independent: bool = True
    """False if the frames include neighbours in a sequence."""
    vae: str = "conv"
    credit: str = ""
    unjudged: tuple[str, ...] = ()
    """Classes of the data that the model lacks."""

    def __str__(self) -> str:
        weather = f" in {self.weather}" if self.weather else ""
        bank = f", also in simulated {', '.join(self.bank)}" if self.bank else ""
        return f"{self.frames} frames of {self.dataset}{weather}{bank}"
