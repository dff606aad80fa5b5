"""A fitted β-VAE, whose losses tell how unfamiliar a frame looks, and its file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from cpviz.core.errors import CpvizError, quoted
from cpviz.core.storage import ASSETS
from cpviz.core.tensor_files import load_tensor_file, save_tensor_file
from cpviz.models.checkpoints import on_disk
from cpviz.models.training.vae_networks import FORMS, SIDE, VaeNetwork

_KIND, _VERSION = "VAE", 2
_BATCH = 64


def thumbnail(image: NDArray[np.uint8]) -> Tensor:
    """An (h, w, 3) picture stretched to (3, 64, 64), still uint8."""
    pixels = torch.from_numpy(np.require(image, requirements=["C", "W"])).permute(2, 0, 1)
    return interpolate(pixels[None], (SIDE, SIDE), mode="bilinear", antialias=True)[0].contiguous()


@dataclass(frozen=True, eq=False)
class Vae:
    network: VaeNetwork
    form: str
    beta: float
    fitted_on: NDArray[np.uint8]
    """One image signature for each frame that it saw. These never calibrate or test."""
    credit: str = ""
    """Whose data it was fitted on."""
    licence: str = ""

    @torch.no_grad()
    def losses(self, thumbnails: Tensor) -> tuple[Tensor, Tensor]:
        """The reconstruction loss and the KL divergence of (n, 3, 64, 64) uint8 thumbnails.

        Each is (n,), on the thumbnails' device. The mean latent is decoded, so nothing is random.
        """
        losses = torch.empty(2, len(thumbnails))
        for start in range(0, len(thumbnails), _BATCH):
            rows = slice(start, start + _BATCH)
            losses[:, rows] = torch.stack(self.network(thumbnails[rows].cpu() / 255))
        reconstruction, divergence = losses.to(thumbnails.device)
        return reconstruction, divergence


def save_vae(vae: Vae, path: Path) -> None:
    header = {"form": vae.form, "beta": vae.beta, "credit": vae.credit, "licence": vae.licence}
    tensors = {**vae.network.state_dict(), "fitted_on": torch.tensor(vae.fitted_on)}
    save_tensor_file(Path(path), _KIND, _VERSION, header, tensors)


def vae_path(name_or_path: str | Path) -> Path:
    """The names "conv" and "vit" stand for the shipped street-scene VAEs."""
    if name_or_path in FORMS:
        return ASSETS / f"vae-{name_or_path}.safetensors"
    path = on_disk(name_or_path)
    if path is None or not path.is_file():
        raise CpvizError(
            f"There is no VAE {quoted(name_or_path, 200)}. Give {', '.join(FORMS)} or a file "
            "made by `cpviz fit`."
        )
    return path


def load_vae(name_or_path: str | Path) -> Vae:
    path = vae_path(name_or_path)
    header, tensors = load_tensor_file(path, _KIND, _VERSION)
    try:
        fitted_on = tensors.pop("fitted_on").numpy()
        network = FORMS[header["form"]]()
        network.load_state_dict(tensors)
        network.eval().requires_grad_(False)
        return Vae(
            network, header["form"], header["beta"], fitted_on, header["credit"], header["licence"]
        )
    except (KeyError, RuntimeError) as error:
        raise CpvizError(f"The VAE {path} is damaged. Make it again with `cpviz fit`.") from error
