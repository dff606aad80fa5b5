"""A calibration as a file, in every format version."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cpviz.conformal.bounds import binomial_bound
from cpviz.conformal.rules import rule_named
from cpviz.conformal.rules.rule import Tuning
from cpviz.conformal.shift.alarm import Alarm
from cpviz.conformal.thresholds import Thresholds
from cpviz.core.choices import Mode, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.tensor_files import load_tensor_file, save_tensor_file
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.verdicts import Origin
from cpviz.models.recipe import Recipe
from cpviz.scoring.sources.source import Identity

_KIND, _VERSION = "calibration", 3
_TENSORS = ("total_loss", "units", "upper_loss")
_UNSHIFTED = "unshifted:"


def save_calibration(calibration: Calibration, path: Path) -> None:
    """Of several splits, the first is saved."""
    tensors = {name: torch.tensor(getattr(calibration, name)) for name in ("signatures", "roles")}
    if calibration.alarm is not None:
        tensors |= {f"alarm/{name}": value for name, value in vars(calibration.alarm).items()}
    unshifted = {_UNSHIFTED + method: each for method, each in calibration.unshifted.items()}
    for method, each in (by_name := {**calibration.by_method, **unshifted}).items():
        own = {name: getattr(each, name) for name in _TENSORS}
        tensors |= {f"{method}/{name}": own[name][0] for name in own if own[name] is not None}
        tensors |= {f"{method}/state/{name}": value for name, value in each.states[0].items()}
    header = {
        "identity": asdict(calibration.identity),
        "origin": asdict(calibration.origin),
        "groups": calibration.rule.groups,
        "tuning": asdict(calibration.rule.tuning),
        "ceilings": calibration.ceilings,
        "alpha": calibration.alpha,
        "methods": [
            {"method": method, "shift": each.shift, "confidence": each.confidence}
            for method, each in by_name.items()
        ],
    }
    save_tensor_file(path, _KIND, _VERSION, header, tensors)


def load_calibration(path: Path) -> Calibration:
    header, tensors = load_tensor_file(path, _KIND, _VERSION)
    try:
        if header["version"] == 1:
            _upgrade_version_1(header, tensors)
        return _calibration(header, tensors)
    except (KeyError, TypeError, ValueError) as error:
        raise CpvizError(f"The calibration {path} is damaged. Calibrate anew.") from error


def _calibration(header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Calibration:
    def under(prefix: str) -> dict[str, Tensor]:
        names = (name for name in tensors if name.startswith(prefix))
        return {name.removeprefix(prefix): tensors[name] for name in names}

    fields = with_tuples(header["identity"])
    recipe = None if fields["recipe"] is None else Recipe(**with_tuples(fields["recipe"]))
    identity = replace(
        Identity(**fields), task=Task(fields["task"]), mode=Mode(fields["mode"]), recipe=recipe
    )
    tuning = Tuning(**with_tuples(header["tuning"]))
    by_method, unshifted = dict[str, Thresholds](), dict[str, Thresholds]()
    for each in header["methods"]:
        own = {name: value[None] for name, value in under(f"{each['method']}/").items()}
        rule = rule_named(identity.task, each["method"].removeprefix(_UNSHIFTED))
        (by_method if each["method"] == rule.name else unshifted)[rule.name] = Thresholds(
            rule(identity.task, identity.classes, header["groups"], tuning),
            Shift(each["shift"]),
            own["total_loss"],
            own["units"],
            (under(f"{each['method']}/state/"),),
            each["confidence"],
            own.get("upper_loss"),
        )
    return Calibration(
        identity,
        Origin(**with_tuples(header["origin"])),
        by_method,
        Alarm(**under("alarm/")) if under("alarm/") else None,
        tensors["signatures"].numpy(),
        tensors["roles"].numpy(),
        header["ceilings"],
        header["alpha"],
        unshifted,
    )


def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in fields.items()}


def _upgrade_version_1(header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """It had two groups, for pixels only, the default recipe and tuning, and no checksum."""
    scope = header["scope"]
    dynamic, runs, boxes = (
        scope.pop("dynamic"),
        bool(scope["revision"]),
        scope["task"] == "detection",
    )
    del scope["pipeline"]
    header["identity"] = scope | {
        "knows_weights": runs,
        "recipe": {} if runs else None,
        "tiled": scope["tiled"] and runs and boxes,
    }
    groups = ["dynamic" if each and not boxes else "static" for each in dynamic]
    header |= {"origin": header["source"], "groups": groups, "tuning": {}, "ceilings": {}}
    if header["origin"].setdefault("vae", "conv") in ("conv", "vit"):
        header["origin"]["vae"] += "-thumbnail"
    tensors["roles"] = torch.zeros(len(tensors["signatures"]), dtype=torch.uint8)
    if "alarm/embeddings" in tensors and not tensors["alarm/embeddings"].any(1).all():
        raise ValueError("An embedding is all zeros.")
    for each in header["methods"]:
        losses, units = (tensors[f"{each['method']}/{name}"] for name in _TENSORS[:2])
        if not (losses.diff() <= 0).all() or (losses[..., 0] > units * 1.001 + 1e-3).any():
            raise ValueError("The losses are no sums over these frames.")
        if boxes and not runs:
            # A score of 0 passed at the loosest level, where it is now no detection.
            losses[:, 0, -1] = losses[:, 0, -2]
        if each["confidence"] is not None:
            failure = (1 - each["confidence"]) / units.numel()
            upper = _hoeffding_bentkus(losses.double(), units[..., None].round().double(), failure)
            tensors[f"{each['method']}/upper_loss"] = upper


def _hoeffding_bentkus(losses: Tensor, units: Tensor, failure: float) -> Tensor:
    """The bound of Bates et al. (2021), which version 1 used for a confidence."""
    mean = (losses / units.clamp(min=1)).clamp(max=1)
    low, high = mean, torch.ones_like(mean)
    for _ in range(50):
        middle = (low + high) / 2
        divergence = mean.xlogy(mean / middle) + (1 - mean).xlogy((1 - mean) / (1 - middle))
        rejected = (-units * divergence).exp() <= failure
        low, high = low.where(rejected, middle), middle.where(rejected, high)
    return high.minimum(binomial_bound(losses, units, failure / torch.e))
