"""What the viewer shows: one picture, and what each model says about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from cpviz.evaluation.evaluation import Evaluation
from cpviz.scoring.scorer import Scored


@dataclass(frozen=True)
class Scene:
    parts: Sequence[Scored]
    """Of one shot: at least one, and at most one a task. An `Inspection` once it is calibrated."""
    caption: str = ""
    evaluations: Sequence[Evaluation] = ()
    """Each is shown beside the inspection of the same task and method, if there is one."""
    bare: bool = False
    """Hides the α slider and the cards."""
