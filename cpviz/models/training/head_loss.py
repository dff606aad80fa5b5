"""What a head is fitted to: a right top class, and small prediction sets for every group."""

from collections.abc import Sequence

import torch
from torch import Tensor

from cpviz.core.classes import VOID, group_of, is_dynamic

_GROUPS = ("static", "vehicles", "people")
_BALANCE = 0.3
_VEHICLE_SMOOTHING = 0.03
_PEOPLE_SMOOTHING = 0.5
_FINDING_PEOPLE = 6.0
_FLOOR = 1e-8


def classes_in(group: str, classes: Sequence[str]) -> list[int]:
    """The indices of a group's classes.

    >>> classes_in("people", ["road", "Pedestrian", "car", "bike"])
    [1, 3]
    """
    return [at for at, name in enumerate(classes) if group_of(name, is_dynamic(name)) == group]


class GroupLoss:
    """Cross-entropy, balanced between the groups and smoothed inside them.

    A few dozen frames show hardly any trucks or riders. Smoothing keeps such a class plausible on
    any member of its group, so sets reach it without a threshold so low that it floods the rest.
    It never crosses groups, or every car's set would hold all the classes of people.
    """

    def __init__(self, classes: Sequence[str], device: torch.device) -> None:
        group = torch.zeros(len(classes), dtype=torch.long)
        for index, name in enumerate(_GROUPS):
            group[classes_in(name, classes)] = index
        self._group = group.to(device)
        self._vehicles, self._people = (classes_in(name, classes) for name in _GROUPS[1:])

    def class_weights(self, labels: Tensor) -> Tensor:
        """Coverage is judged frame by frame and group by group, so a lone far car weighs more."""
        groups = self._group[labels[labels != VOID].long().to(self._group.device)]
        shares = groups.bincount(minlength=len(_GROUPS)) / len(groups)
        return shares.clamp_min(1e-3)[self._group] ** -_BALANCE

    def __call__(self, probabilities: Tensor, labels: Tensor, class_weights: Tensor) -> Tensor:
        """Of (batch, classes, h, w) probabilities, with (batch, classes) weights."""
        probabilities, truth = probabilities.flatten(2), labels.clamp_min(0).flatten(1)
        _, is_vehicle, is_person = (self._group[truth] == at for at in range(len(_GROUPS)))
        losses = _surprise(probabilities.gather(1, truth[:, None])[:, 0])
        if self._vehicles:
            spread = _surprise(probabilities[:, self._vehicles]).mean(1)
            losses = losses + _VEHICLE_SMOOTHING * is_vehicle * spread
        if self._people:
            # Noticing that someone is there counts for far more than telling a rider from a walker.
            people = probabilities[:, self._people]
            anyone = _surprise(people.sum(1))
            which = torch.lerp(losses, _surprise(people).mean(1), _PEOPLE_SMOOTHING) - anyone
            losses = torch.where(is_person, _FINDING_PEOPLE * anyone + which, losses)
        return (losses * class_weights.gather(1, truth) * (labels != VOID).flatten(1)).mean()


def _surprise(probabilities: Tensor) -> Tensor:
    return -(probabilities + _FLOOR).log()
