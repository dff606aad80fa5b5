"""Thresholds as plain JSON, for programs that do without cpviz."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cpviz.conformal.grid import LOOSEST
from cpviz.conformal.rules.box_sets import BestMatch, BoxSets, Margins
from cpviz.conformal.rules.entropy import Abstain, Entropy
from cpviz.conformal.rules.pixel_rule import PixelRule
from cpviz.conformal.rules.pixel_sets import Sets
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.summaries.scores import RAPS_FREE_RANKS, RAPS_PENALTY, Score
from cpviz.core.choices import Mode, Task
from cpviz.core.storage import write_atomically
from cpviz.evaluation.calibration import Calibration
from cpviz.scoring.sources.source import Identity

_BOX = torch.tensor([[40.0, 20.0, 140.0, 70.0]])
_MOST_TESTED_CLASSES = 3


def export_calibration(calibration: Calibration, alpha: float) -> dict[str, Any]:
    fixed = calibration.fixed()
    levels = fixed.thresholds.fixed_levels(alpha)
    promise = fixed.promise(alpha)
    about: dict[str, Any] = {
        "alpha": alpha,
        "confidence": fixed.thresholds.confidence,
        "guaranteed": promise.holds,
        "standing": str(promise.standing),
        "text": str(promise),
        "calibrated_on": str(fixed.origin),
        "credit": fixed.origin.credit,
    }
    if fixed is not calibration:
        about["text"] += (
            f" These are fixed thresholds, without the '{calibration.thresholds.shift}' that "
            "`predict` uses, so they promise nothing in other weather."
        )
    return exported(fixed.rule, levels, fixed.identity, about)


def exported(
    rule: Rule,
    levels: Tensor,
    model: Identity,
    promise: Mapping[str, Any],
    unset: Collection[int] = (),
) -> dict[str, Any]:
    """`levels` is (constraints,). The `unset` classes must have level 0, and get no threshold."""
    by_class = levels[rule.constraint_of_class]
    cutoffs = {level: _cutoff(rule, level) for level in by_class.unique().tolist()}
    thresholds = [
        None if at in unset else cutoffs[each] for at, each in enumerate(by_class.tolist())
    ]
    first_with = {each: at for at, each in reversed([*enumerate(thresholds)]) if each is not None}
    tested = sorted(first_with.values())[:_MOST_TESTED_CLASSES]
    return {
        "format": "cpviz-thresholds",
        "version": 1,
        "task": str(rule.task),
        "method": rule.name,
        "promise": dict(promise),
        "model": {"name": model.model, "revision": model.revision, **_scoring(model)},
        "presumes": _presumptions(model),
        **_score(rule, levels),
        "classes": list(rule.classes),
        "thresholds": thresholds,
        "test_vectors": [vector for at in tested for vector in _test_vectors(rule, levels, at)],
    }


def json_text(content: Mapping[str, Any]) -> str:
    """A line for each key, as the lists can be long."""
    lines = (f" {json.dumps(key)}: {json.dumps(each)}" for key, each in content.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def save_json(content: dict[str, Any], path: str | Path | None) -> dict[str, Any]:
    if path is not None:
        write_atomically(Path(path), json_text(content).encode())
    return content


def _score(rule: Rule, levels: Tensor) -> dict[str, Any]:
    if isinstance(rule, BoxSets):
        margin = rule.named_thresholds(levels)["margin"] if isinstance(rule, Margins) else 0.0
        return {"score": "box", "top_class_only": isinstance(rule, BestMatch), "margin": margin}
    if isinstance(rule, Abstain | Entropy):
        return {"score": "entropy", "abstention_covers": rule.abstention_covers}
    assert isinstance(rule, Sets)
    penalty = (
        {"penalty": RAPS_PENALTY, "free_ranks": RAPS_FREE_RANKS} if rule.score is Score.RAPS else {}
    )
    return {"score": str(rule.score), **penalty}


def _cutoff(rule: Rule, level: int) -> float:
    cutoff = rule.threshold(torch.tensor(level))
    if isinstance(rule, Abstain | Entropy):
        # The ends of the grid keep no pixel and every pixel, whatever rounding does to an entropy.
        return cutoff + {0: -1, LOOSEST: 1}.get(int(rule.entropy_threshold(torch.tensor(level))), 0)
    return cutoff


def _scoring(model: Identity) -> dict[str, Any]:
    return {
        "revision_of": "weights" if model.knows_weights else "outputs",
        "classes_are_prompts": model.prompted,
        "class_subset": model.subset and list(model.subset),
        "mode": str(model.mode),
        "tiled": model.tiled,
        "recipe": model.recipe and asdict(model.recipe),
    }


def _presumptions(model: Identity) -> list[str]:
    own, boxes = model.recipe, model.task is Task.DETECTION
    sentences = {
        "The scores are cpviz's own for this model, with its resizing and precision. For any other "
        "way of running the model, calibrate on the outputs of that.": own,
        "cpviz's tiling: the picture is cut into overlapping tiles.": own and model.tiled,
        "cpviz's merging of overlapping boxes.": own and boxes,
        "cpviz's corrections of this model's boxes and scores.": own and own.polished,
        f"cpviz's average over the passes of the mode '{model.mode}'.": model.mode != Mode.VANILLA,
        "Only the classes of class_subset count, with probabilities scaled to sum 1.": model.subset,
        "Probabilities are enlarged bilinearly to the picture's size.": model.task
        is Task.SEGMENTATION,
        "The outputs are made as those that calibrated were, with the same filters.": not own,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _test_vectors(rule: Rule, levels: Tensor, index: int) -> list[dict[str, Any]]:
    """The rule's own decisions on the two sides of a class's threshold."""
    classes, steepness = len(rule.classes), torch.logspace(1.3, -2, 48)[:, None]
    if isinstance(rule, BoxSets):
        scores = _rounded(
            torch.eye(classes)[index] * (-steepness).exp() * (steepness < steepness[0])
        )
        boxes = rule.decide(_BOX.expand(len(scores), 4), scores, levels)
        outer = _BOX if boxes.outer_xyxy is None else boxes.outer_xyxy
        sets, rest = boxes.sets, {"xyxy": _BOX[0].tolist(), "outer_xyxy": outer[0].tolist()}
    else:
        assert isinstance(rule, PixelRule)
        rank = (torch.arange(classes) - index + 1) % classes
        scores = _rounded((-steepness * rank**2).softmax(1))
        sets, rest = rule.decide(scores[..., None, None], levels).sets[..., 0, 0], {}
    flips = (sets[1:, index] != sets[:-1, index]).nonzero()[:, 0].tolist()
    return [
        {"scores": _short(scores[at]), "set": sets[at].nonzero()[:, 0].tolist(), **rest}
        for at in ((flips[0], flips[0] + 1) if flips else (0, len(scores) // 2))
    ]


def _short(scores: Tensor) -> list[float]:
    return [float(f"{each:.4g}") for each in scores.tolist()]


def _rounded(scores: Tensor) -> Tensor:
    return torch.tensor([*map(_short, scores.masked_fill(scores < 1e-12, 0))])
