"""From a model's name to its card, which is cheap, and from the card to its adapter, which is not.

Nothing here imports transformers until an adapter is loaded.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpviz.core.choices import Task
from cpviz.core.classes import CITYSCAPES
from cpviz.core.errors import CpvizError
from cpviz.data.signature import SIGNATURE_BYTES
from cpviz.models.adapter import Adapter, Runtime
from cpviz.models.adapters.stock_config import named_labels, task_of
from cpviz.models.checkpoints import (
    Checkpoint,
    explaining_failure,
    fingerprint,
    locate,
    on_disk,
    read_config,
)
from cpviz.models.prompts import DETECTION_PROMPTS
from cpviz.models.training.head import DEFAULT_BACKBONE, SHIPPED_HEAD, Head, load_head

STOCK = "transformers"
"""The family of every model that runs through its own forward pass."""
MOST_PROMPTS = 100
_LONGEST_PROMPT = 200
_FOREIGN_WEIGHTS = (".pt", ".pth", ".bin", ".ckpt", ".onnx")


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
class ModelCard:
    """All that can be known of a model without loading it. Equal cards give equal predictions."""

    task: Task
    name: str
    """A built-in name, a hub name or an absolute path."""
    family: str
    revision: str
    """Changes with the checkpoint, and with the head where there is one."""
    classes: tuple[str, ...]
    """An open-vocabulary model's classes are its prompts."""
    open_vocabulary: bool
    fitted_on: NDArray[np.uint8] = field(
        default_factory=lambda: np.zeros((0, SIGNATURE_BYTES), np.uint8), compare=False, repr=False
    )
    """The signatures of the frames that fitted it, as far as they are known."""


@dataclass(frozen=True)
class _Files:
    name: str
    checkpoint: Checkpoint
    config: dict[str, Any]
    family: str
    revision: str
    head: Head | None = None

    @property
    def task(self) -> Task | None:
        return _FAMILIES[self.family].task if self.family in _FAMILIES else task_of(self.config)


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
    if (own := _find(model).task) is None:
        raise CpvizError(f"{model} is no segmenter, detector or image classifier.")
    return own


def describe(task: Task, model: str, prompts: Sequence[str] | None = None) -> ModelCard:
    """The card of a built-in name, a hub name, a model's folder or a head's file.

    Downloads the model if it is not on disk, but loads no weights of it.
    """
    task = Task(task)
    if model in _FAMILIES:
        _check_task(model, _FAMILIES[model].task, task)
    files = _find(model)
    _check_task(model, files.task, task)
    known = (task, files.name, files.family, files.revision)
    if defaults := default_prompts(files.family):
        classes = defaults if prompts is None else _checked_prompts(prompts)
        card = ModelCard(*known, classes, True)
    elif prompts is not None:
        raise CpvizError(
            f"{model} has fixed classes and takes no prompts. Leave them out, or choose an "
            "open-vocabulary model: clipseg, owlvit or grounding-dino."
        )
    elif files.head:
        card = ModelCard(*known, files.head.classes, False, files.head.fitted_on)
    else:
        card = ModelCard(*known, tuple(named_labels(files.config, task).values()), False)
    if task != Task.DETECTION and len(card.classes) < 2:
        remedy = "Add a prompt such as 'background'" if card.open_vocabulary else "Choose another"
        raise CpvizError(f"{model} needs at least two classes to choose between. {remedy}.")
    return card


def load_adapter(card: ModelCard, runtime: Runtime) -> Adapter:
    files = _find(card.name)
    if files.revision != card.revision:
        raise CpvizError(f"The files of {card.name} have changed since it was chosen. Run again.")
    with explaining_failure(files.checkpoint.folder):
        return _build(card, files, runtime)


def _build(card: ModelCard, files: _Files, runtime: Runtime) -> Adapter:
    folder = files.checkpoint.folder
    if files.head:
        from cpviz.models.adapters.dinov2 import Dinov2Segmenter

        return Dinov2Segmenter(folder, files.head, runtime)
    if card.family == "clipseg":
        from cpviz.models.adapters.clipseg import ClipSegSegmenter

        return ClipSegSegmenter(folder, card.classes, runtime)
    if card.family == "owlvit":
        from cpviz.models.adapters.owlvit import OwlVitDetector

        return OwlVitDetector(folder, card.classes, runtime)
    if card.family == "grounding-dino":
        from cpviz.models.adapters.grounding_dino import GroundingDinoDetector

        return GroundingDinoDetector(folder, card.classes, runtime)
    from cpviz.models.adapters.stock import STOCK_ADAPTERS

    return STOCK_ADAPTERS[card.task](folder, runtime)


def _find(model: str) -> _Files:
    built_in = model in _FAMILIES
    path = None if built_in else on_disk(model)
    name = str(path.resolve()) if path else model
    if path and path.is_file():
        head = _load_given_head(path)
        return _with_head(name, locate(head.backbone), head, path)
    if not (built_in or path or ("/" in model and not model.endswith(".safetensors"))):
        raise CpvizError(
            f"There is no model '{model}'. Give {', '.join(_FAMILIES)}, a hub name such as "
            "facebook/detr-resnet-50, a model's folder or a head made by `cpviz fit`."
        )
    checkpoint = locate(hub_name(model))
    config = read_config(checkpoint.folder)
    kind = config.get("model_type")
    if kind not in _FAMILIES and "text_config" in config and task_of(config) == Task.DETECTION:
        raise CpvizError(
            f"{model} is an open-vocabulary detector of the family {kind}, which cpviz does not "
            "run. Use an OWL-ViT or a Grounding DINO."
        )
    # A DINOv2 classifier has the backbone's `model_type`, but needs no head of ours.
    if kind not in _FAMILIES or task_of(config) == Task.CLASSIFICATION:
        return _Files(name, checkpoint, config, STOCK, checkpoint.revision)
    if kind == "dinov2":
        return _with_head(name, checkpoint, load_head(SHIPPED_HEAD), SHIPPED_HEAD)
    return _Files(name, checkpoint, config, kind, checkpoint.revision)


def _load_given_head(path: Path) -> Head:
    if (path.parent / "config.json").is_file() and path.name.startswith(("model", "config")):
        raise CpvizError(f"{path} is one file of a model. Give its folder, {path.parent}.")
    if path.suffix in _FOREIGN_WEIGHTS:
        raise CpvizError(
            f"cpviz loads no {path.suffix} files such as {path}. Give a folder written by "
            "transformers' save_pretrained, or a head made by `cpviz fit`."
        )
    return load_head(path)


def _with_head(name: str, checkpoint: Checkpoint, head: Head, head_path: Path) -> _Files:
    revision = f"{checkpoint.revision}+{fingerprint(head_path)[:16]}"
    return _Files(name, checkpoint, read_config(checkpoint.folder), "dinov2", revision, head)


def _check_task(model: str, own: Task | None, wanted: Task) -> None:
    if own != wanted:
        what = f"is a model for {own}" if own else "is no transformers model for this task"
        raise CpvizError(f"{model} {what}. For {wanted}, try {' or '.join(BUILT_IN[wanted])}.")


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
            raise CpvizError(f"The prompt '{prompt}' is given more than once. Keep one.")
    return tidy
