"""Fitting a β-VAE to patches of pictures."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cpviz.core.errors import CpvizError, quoted
from cpviz.models.training.vae import Vae
from cpviz.models.training.vae_networks import FORMS

DEFAULT_BETA = 1.2
DEFAULT_STEPS = 500
_BATCH = 16
_LEARNING_RATE = 2e-3
_WARM_UP = 0.05


def fit_vae(
    patches: Tensor,
    form: str,
    *,
    fitted_on: NDArray[np.uint8],
    beta: float = DEFAULT_BETA,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    device: torch.device | str = "cpu",
    on_progress: Callable[[int, int], None] | None = None,
) -> Vae:
    """Minimise reconstruction loss + β × KL on (n, 3, 64, 64) uint8 `patches`.

    `fitted_on` holds their frames' signatures. `on_progress` gets the steps done and in all.
    """
    _check(patches, form, beta, steps)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = FORMS[form]().to(device)
    random = torch.Generator().manual_seed(seed)
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * _rate((step + 0.5) / steps)
        chosen = torch.randint(len(patches), (_BATCH,), generator=random)
        pictures = patches[chosen].to(device) / 255
        reconstruction, divergence = network(pictures, random)
        optimiser.zero_grad()
        (reconstruction + beta * divergence).mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        if on_progress:
            on_progress(step + 1, steps)
    optimiser.zero_grad()
    return Vae(network.cpu().eval().requires_grad_(False), form, beta, fitted_on)


def _check(patches: Tensor, form: str, beta: float, steps: int) -> None:
    if form not in FORMS:
        raise CpvizError(f"{quoted(form)} is no form of VAE. Choose from: {', '.join(FORMS)}.")
    if not len(patches):
        raise CpvizError("There are no frames to fit a VAE on. Give a folder with images.")
    if not 0 <= beta < math.inf:
        raise CpvizError(f"β is {beta}. Give a number from 0 up, such as {DEFAULT_BETA}.")
    if steps < 1:
        raise CpvizError(f"A VAE cannot be fitted in {steps} steps. Give at least 1.")


def _rate(progress: float) -> float:
    return min(progress / _WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
