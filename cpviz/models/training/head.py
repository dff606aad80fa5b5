"""A fitted segmentation head for DINOv2, and its file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from cpviz.core.errors import CpvizError
from cpviz.core.storage import ASSETS
from cpviz.core.tensor_files import load_tensor_file, save_tensor_file
from cpviz.models.training.head_network import HeadNetwork

SHIPPED_HEAD = ASSETS / "dinov2-head.safetensors"
DEFAULT_BACKBONE = "facebook/dinov2-small"

_KIND, _VERSION = "head", 2


@dataclass(frozen=True, eq=False)
class Head:
    network: HeadNetwork
    classes: tuple[str, ...]
    fitted_on: NDArray[np.uint8]
    """One image signature for each frame that the head saw. These never calibrate or test."""
    backbone: str = DEFAULT_BACKBONE
    credit: str = ""
    """Whose data it was fitted on."""
    licence: str = ""


def save_head(head: Head, path: Path) -> None:
    header = {
        "classes": head.classes,
        "backbone": head.backbone,
        "credit": head.credit,
        "licence": head.licence,
    }
    tensors = {**head.network.state_dict(), "fitted_on": torch.tensor(head.fitted_on)}
    save_tensor_file(path, _KIND, _VERSION, header, tensors)


def load_head(path: Path) -> Head:
    header, tensors = load_tensor_file(path, _KIND, _VERSION)
    try:
        fitted_on, classes = tensors.pop("fitted_on").numpy(), tuple(header["classes"])
        network = HeadNetwork(len(tensors["mean"]), len(classes)).requires_grad_(False)
        network.load_state_dict(tensors)
        return Head(
            network, classes, fitted_on, header["backbone"], header["credit"], header["licence"]
        )
    except (KeyError, RuntimeError) as error:
        raise CpvizError(f"The head {path} is damaged. Make it again with `cpviz fit`.") from error
