"""From a model's name to its files and classes, without loading it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES
from cpviz.core.errors import CpvizError, quoted
from cpviz.data.signature import NO_SIGNATURES
from cpviz.models.checkpoints import (
    Checkpoint,
    awaited,
    locate,
    on_disk,
    read_config,
    weights_hash,
)
from cpviz.models.prompts import DETECTION_PROMPTS
from cpviz.models.stock_config import named_labels, task_of
from cpviz.models.training.head import DEFAULT_BACKBONE, SHIPPED_HEAD, Head, load_head

STOCK = "transformers"
"""The family of every model that runs through its own forward pass."""
MOST_PROMPTS = 100
_LONGEST_PROMPT = 200
_FOREIGN_WEIGHTS = (".pt", ".pth", ".bin", ".ckpt")


@dataclass(frozen=True)
class _Family:
    task: Task
    hub_name: str
    prompts: tuple[str, ...] = ()
    """The default ones. Empty for a model with fixed classes."""


# Keyed by the built-in name, which is also the `model_type` in config.json.
_FAMILIES = {
    "dinov2": _Family(Task.SEGMENTATION, DEFAULT_BACKBONE),
    "clipseg": _Family(Task.SEGMENTATION, "CIDAS/clipseg-rd64-refined", CITYSCAPES),
    "owlvit": _Family(Task.DETECTION, "google/owlvit-base-patch32", DETECTION_PROMPTS),
    "grounding-dino": _Family(
        Task.DETECTION, "IDEA-Research/grounding-dino-tiny", DETECTION_PROMPTS
    ),
}
BUILT_IN: dict[Task, tuple[str, ...]] = {
    Task.SEGMENTATION: ("dinov2", "clipseg"),
    Task.DETECTION: ("owlvit", "grounding-dino"),
    Task.CLASSIFICATION: ("microsoft/resnet-50", "google/vit-base-patch16-224"),
}


@dataclass(frozen=True)
class Weights:
    """All that can be known of a model without loading it. Equal ones give equal predictions."""

    task: Task
    name: str
    """A built-in name, a hub name or an absolute path."""
    family: str
    checkpoint: Checkpoint
    classes: tuple[str, ...]
    """An open-vocabulary model's classes are its prompts."""
    head: Head | None = field(default=None, compare=False, repr=False)
    head_hash: str = ""

    @property
    def revision(self) -> str:
        return "+".join(filter(None, (self.checkpoint.revision, self.head_hash)))

    @property
    def open_vocabulary(self) -> bool:
        return bool(default_prompts(self.family))

    @property
    def fitted_on(self) -> NDArray[np.uint8]:
        """The signatures of the frames that fitted it, as far as they are known."""
        return self.head.fitted_on if self.head else NO_SIGNATURES

    def has_revision(self, recorded: str) -> bool:
        checkpoint, _, head_hash = recorded.partition("+")
        return head_hash == self.head_hash and self.checkpoint.has_revision(checkpoint)


def default_prompts(family: str) -> tuple[str, ...]:
    """Empty for a family with fixed classes. A built-in name is its own family."""
    return _FAMILIES[family].prompts if family in _FAMILIES else ()


def hub_name(model: str) -> str:
    """Where a built-in model's weights come from. Any other name is returned as it is."""
    return _FAMILIES[model].hub_name if model in _FAMILIES else model


def task_of_model(model: str) -> Task:
    """A built-in model is not downloaded for this."""
    for task, names in BUILT_IN.items():
        if model in names:
            return task
    return _find(model).task


def find_weights(
    task: Task, model: str, prompts: Sequence[str] | None = None, revision: str = ""
) -> Weights:
    """For a built-in name, a hub name, a model's folder or a head's file.

    The default models are downloaded when they first run, and others now.
    A calibration's `revision` picks the shipped head that it was made with.
    """
    task = Task(task)
    if model in _FAMILIES:
        _check_task(model, _FAMILIES[model].task, task)
    weights = _find(model, revision.partition("+")[2])
    _check_task(model, weights.task, task)
    if prompts is not None:
        if not weights.open_vocabulary:
            raise CpvizError(
                f"{model} has fixed classes and takes no prompts. Leave them out, or choose an "
                "open-vocabulary model: clipseg, owlvit or grounding-dino."
            )
        weights = replace(weights, classes=_checked_prompts(prompts))
    if task != Task.DETECTION and len(weights.classes) < 2:
        remedy = "Add a prompt such as 'background'" if prompts else "Choose another"
        raise CpvizError(f"{model} needs at least two classes to choose between. {remedy}.")
    return weights


def _find(model: str, head_hash: str = "") -> Weights:
    built_in = model in _FAMILIES
    path = None if built_in else on_disk(model)
    name = str(path.resolve()) if path else model
    if path and path.is_file():
        head = _load_given_head(path)
        return _with_head(name, locate(head.backbone), head, path)
    if not (built_in or path or ("/" in model and not model.endswith(".safetensors"))):
        raise CpvizError(
            f"There is no model {quoted(model, 200)}. Give {', '.join(_FAMILIES)}, a hub name "
            "such as facebook/detr-resnet-50, a model's folder or a head made by `cpviz fit`."
        )
    if built_in and (checkpoint := awaited(hub_name(model))):
        return _of_family(name, model, checkpoint, head_hash)
    checkpoint = locate(hub_name(model))
    config = read_config(checkpoint.folder)
    kind, task = config.get("model_type"), task_of(config)
    if kind not in _FAMILIES and "text_config" in config and task == Task.DETECTION:
        raise CpvizError(
            f"{model} is an open-vocabulary detector of the family {kind}, which cpviz does not "
            "run. Use an OWL-ViT or a Grounding DINO."
        )
    # A DINOv2 classifier has the backbone's `model_type`, but needs no head of ours.
    if kind not in _FAMILIES or task == Task.CLASSIFICATION:
        if task is None:
            raise CpvizError(f"{model} is no segmenter, detector or image classifier.")
        return Weights(task, name, STOCK, checkpoint, tuple(named_labels(config, task).values()))
    return _of_family(name, kind, checkpoint, head_hash)


def _of_family(name: str, kind: str, checkpoint: Checkpoint, head_hash: str) -> Weights:
    if kind == "dinov2":
        shipped = SHIPPED_HEAD.parent.glob(f"{SHIPPED_HEAD.stem}*")
        path = next((each for each in shipped if _hash_of(each) == head_hash), SHIPPED_HEAD)
        return _with_head(name, checkpoint, load_head(path), path)
    return Weights(_FAMILIES[kind].task, name, kind, checkpoint, _FAMILIES[kind].prompts)


def _load_given_head(path: Path) -> Head:
    if (path.parent / "config.json").is_file() and path.name.startswith(("model", "config")):
        raise CpvizError(f"{path} is one file of a model. Give its folder, {path.parent}.")
    if path.suffix in _FOREIGN_WEIGHTS:
        raise CpvizError(
            f"cpviz loads no {path.suffix} files such as {path}. Give a folder written by "
            "transformers' save_pretrained, or a head made by `cpviz fit`."
        )
    return load_head(path)


def _hash_of(head: Path) -> str:
    return weights_hash(head)[:16]


def _with_head(name: str, checkpoint: Checkpoint, head: Head, path: Path) -> Weights:
    return Weights(
        Task.SEGMENTATION, name, "dinov2", checkpoint, head.classes, head, _hash_of(path)
    )


def _check_task(model: str, own: Task, wanted: Task) -> None:
    if own != wanted:
        others = " or ".join(BUILT_IN[wanted])
        raise CpvizError(f"{model} is a model for {own}. For {wanted}, try {others}.")


def _checked_prompts(prompts: Sequence[str]) -> tuple[str, ...]:
    if isinstance(prompts, str):
        raise CpvizError(f"Give the prompts as a list, such as [{prompts!r}].")
    tidy = tuple(" ".join(prompt.split()) for prompt in prompts)
    if not tidy:
        raise CpvizError("There are no prompts. Give a name for each class.")
    if len(tidy) > MOST_PROMPTS:
        raise CpvizError(f"There are {len(tidy)} prompts. Give at most {MOST_PROMPTS}.")
    counts = Counter(prompt.casefold() for prompt in tidy)
    for number, prompt in enumerate(tidy, 1):
        if not prompt:
            raise CpvizError(f"Prompt {number} is empty. Remove it, or name a class.")
        if len(prompt) > _LONGEST_PROMPT:
            raise CpvizError(f"The prompt '{prompt[:40]}…' is too long. Use a few words.")
        if counts[prompt.casefold()] > 1:
            raise CpvizError(f"The prompt {quoted(prompt)} is given more than once. Keep one.")
    return tidy
