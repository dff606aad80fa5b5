"""The two forms of β-VAE. Both keep a small map of latents, which few frames suffice to fit."""

import torch
from torch import Tensor, nn

SIDE = 64
"""Of what a VAE sees, in pixels."""


class VaeNetwork(nn.Module):
    encoder: nn.Module
    """Pictures in [-1, 1] to means and log variances, stacked on the channel axis."""
    decoder: nn.Module

    def forward(
        self, pictures: Tensor, noise: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Summed squared error and KL divergence of each (3, SIDE, SIDE) picture in [0, 1].

        Without `noise`, which is a CPU generator, the posterior's mean is decoded.
        """
        mean, log_variance = self.encoder(pictures * 2 - 1).chunk(2, 1)
        latent = mean
        if noise is not None:
            draws = torch.randn(mean.shape, generator=noise).to(mean.device)
            latent = mean + draws * (log_variance / 2).exp()
        error = self.decoder(latent).sigmoid() - pictures
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance) / 2
        return error.square().sum((1, 2, 3)), divergence.sum((1, 2, 3))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.SiLU(),
            nn.Conv2d(width, width // 2, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(width // 2, width, 3, padding=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class ConvVae(VaeNetwork):
    """Residual blocks at 16, 8 and 4 cells a side, and 4 × 4 × 8 latents."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(3, 32, 4, stride=4),
            _Residual(32),
            nn.Conv2d(32, 48, 4, stride=2, padding=1),
            _Residual(48),
            nn.Conv2d(48, 64, 4, stride=2, padding=1),
            _Residual(64),
            nn.Conv2d(64, 16, 1),
        )
        self.decoder = nn.Sequential(
            nn.Conv2d(8, 64, 3, padding=1),
            _Residual(64),
            nn.ConvTranspose2d(64, 48, 4, stride=2, padding=1),
            _Residual(48),
            nn.ConvTranspose2d(48, 32, 4, stride=2, padding=1),
            _Residual(32),
            nn.ConvTranspose2d(32, 3, 4, stride=4),
        )


class _Transformer(nn.Module):
    """Self-attention among the cells of a feature map."""

    def __init__(self, width: int, cells: int, depth: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(cells, width) * 0.1)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, 2, 2 * width, dropout=0, batch_first=True, norm_first=True
                )
                for _ in range(depth)
            )
        )

    def forward(self, features: Tensor) -> Tensor:
        tokens = self.layers(features.flatten(2).mT + self.positions)
        return tokens.mT.reshape(features.shape)


class VitVae(VaeNetwork):
    """Two transformer layers each way on patches of 8 pixels, and 4 × 4 × 8 latents."""

    def __init__(self) -> None:
        super().__init__()
        width, cells = 64, (SIDE // 8) ** 2
        self.encoder = nn.Sequential(
            nn.Conv2d(3, width, 8, stride=8),
            _Transformer(width, cells, depth=2),
            nn.Conv2d(width, 16, 2, stride=2),
        )
        self.decoder = nn.Sequential(
            nn.ConvTranspose2d(8, width, 2, stride=2),
            _Transformer(width, cells, depth=2),
            nn.ConvTranspose2d(width, 3, 8, stride=8),
        )


FORMS: dict[str, type[VaeNetwork]] = {"conv": ConvVae, "vit": VitVae}
