"""A fitted β-VAE, whose losses tell how unfamiliar a frame looks, and its file."""

import functools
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
_PATCHES_A_SIDE = 4
SHIPPED = (*FORMS, *(f"{form}-thumbnail" for form in FORMS))
"""The street-scene VAEs. Those that see thumbnails serve calibrations of format version 1."""


def thumbnail(image: NDArray[np.uint8]) -> Tensor:
    """An (h, w, 3) picture stretched to (3, 64, 64), still uint8."""
    pixels = torch.from_numpy(np.require(image, requirements=["C", "W"])).permute(2, 0, 1)
    return interpolate(pixels[None], (SIDE, SIDE), mode="bilinear", antialias=True)[0].contiguous()


def patches(image: NDArray[np.uint8], rng: np.random.Generator | None = None) -> Tensor:
    """(3, 64, 64) uint8: sixteen patches at the picture's own resolution, side by side.

    They keep the lines and the noise that a thumbnail averages away. They lie on an even lattice,
    or with `rng` on a random one.
    """
    side, lines = SIDE // _PATCHES_A_SIDE, []
    for length in image.shape[:2]:
        even = np.arange(1, _PATCHES_A_SIDE + 1) / (_PATCHES_A_SIDE + 1)
        starts = (even if rng is None else rng.random(_PATCHES_A_SIDE)) * max(length - side, 0)
        lines.append((starts.astype(int)[:, None] + np.arange(side)).ravel() % length)
    return torch.from_numpy(image[np.ix_(*lines)]).permute(2, 0, 1).contiguous()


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
    sees_patches: bool = True
    """Otherwise it was fitted on thumbnails."""

    @torch.no_grad()
    def losses(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The reconstruction loss and the KL divergence of (n, 3, 64, 64) uint8 pictures.

        Each is (n,), on the pictures' device. The mean latent is decoded, so nothing is random.
        """
        losses = torch.empty(2, len(pictures))
        for start in range(0, len(pictures), _BATCH):
            rows = slice(start, start + _BATCH)
            losses[:, rows] = torch.stack(self.network(pictures[rows].cpu() / 255))
        reconstruction, divergence = losses.to(pictures.device)
        return reconstruction, divergence


def save_vae(vae: Vae, path: Path) -> None:
    header = {"form": vae.form, "beta": vae.beta, "credit": vae.credit, "licence": vae.licence}
    header["sees_patches"] = vae.sees_patches
    tensors = {**vae.network.state_dict(), "fitted_on": torch.tensor(vae.fitted_on)}
    save_tensor_file(Path(path), _KIND, _VERSION, header, tensors)


def vae_path(name_or_path: str | Path) -> Path:
    if name_or_path in SHIPPED:
        return ASSETS / f"vae-{name_or_path}.safetensors"
    path = on_disk(name_or_path)
    if path is None or not path.is_file():
        raise CpvizError(
            f"There is no VAE {quoted(name_or_path, 200)}. Give {', '.join(FORMS)} or a file "
            "made by `cpviz fit`."
        )
    return path


def load_vae(name_or_path: str | Path) -> Vae:
    return (_read_shipped if name_or_path in SHIPPED else _read)(vae_path(name_or_path))


def _read(path: Path) -> Vae:
    header, tensors = load_tensor_file(path, _KIND, _VERSION)
    try:
        fitted_on = tensors.pop("fitted_on").numpy()
        network = FORMS[header["form"]]()
        network.load_state_dict(tensors)
        network.eval().requires_grad_(False)
        credits, sees_patches = (header["credit"], header["licence"]), header.get("sees_patches")
        return Vae(network, header["form"], header["beta"], fitted_on, *credits, bool(sees_patches))
    except (KeyError, RuntimeError) as error:
        raise CpvizError(f"The VAE {path} is damaged. Make it again with `cpviz fit`.") from error


_read_shipped = functools.cache(_read)
