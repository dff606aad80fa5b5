"""How much likelier a frame is among test frames than among calibration frames."""

import torch
from torch import Tensor

# Embeddings have more dimensions than there are frames, so any two sets would be separable.
_DIRECTIONS = 8
_RIDGE = 1.0
_NEWTON_STEPS = 12


def fit_density_ratio(calibration: Tensor, test: Tensor) -> dict[str, Tensor]:
    """Logistic regression on the leading principal components of both sets of embeddings."""
    both = torch.cat([calibration, test]).float().cpu()
    centre = both.mean(0)
    centred = both - centre
    # Subspace iteration from evenly spaced frames: a full SVD of a large pool takes minutes.
    basis = centred[torch.linspace(0, len(both) - 1, min(_DIRECTIONS, len(both))).long()].T
    for _ in range(6):
        basis = torch.linalg.qr(centred.T @ (centred @ basis)).Q
    basis = basis / (centred @ basis).square().mean().sqrt().clamp(min=1e-12)
    features = torch.cat([centred @ basis, torch.ones(len(both), 1)], 1)
    is_test = (torch.arange(len(both)) >= len(calibration)).float()
    ridge = _RIDGE * torch.eye(features.shape[1])
    coefficients = torch.zeros(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = (features @ coefficients).sigmoid()
        gradient = features.T @ (chance - is_test) + ridge @ coefficients
        curvature = (features.T * chance * (1 - chance)) @ features + ridge
        coefficients -= torch.linalg.solve(curvature, gradient)
    direction = basis @ coefficients[:-1]
    # Scaled so that the calibration frames' weights average one.
    offset = -(centred[: len(calibration)] @ direction).exp().mean().log() - centre @ direction
    return {"direction": direction.to(test.device), "offset": offset.to(test.device)}


def density_ratio(state: dict[str, Tensor], embedding: Tensor) -> Tensor:
    return (embedding.float() @ state["direction"] + state["offset"]).clamp(max=30).exp()
