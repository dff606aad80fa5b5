"""Changes of light that the effects share, in saturating uint8 arithmetic."""

import cv2
import numpy as np
from numpy.random import Generator

from cpviz.data.dataset import Image
from cpviz.weather.street import Field, Street, enlarge

# Visibility is the distance at which 5% of the contrast is left.
_EXTINCTION_AT_VISIBILITY = -float(np.log(0.05))


def airlight(rng: Generator, darkest: float, brightest: float) -> np.ndarray:
    """The colour of the air, from 0 to 1: a grey between slightly warm and cold."""
    cold = rng.uniform(-0.025, 0.055)
    return (rng.uniform(darkest, brightest) * np.array([1 - cold, 1, 1 + cold])).astype(np.float32)


def transmission(street: Street, visibility_m: float, rng: Generator) -> Field:
    """t = exp(−β·depth), in air of uneven density."""
    density = rng.uniform(0.9, 1.1) * np.exp(rng.uniform(0.05, 0.2) * street.patches(rng, 3, 7))
    return np.exp(-_EXTINCTION_AT_VISIBILITY / visibility_m * density * street.depth_m)


def regrade(image: Image, *, saturation: float, gamma: float, white: float) -> np.ndarray:
    """Drain colour, bend the tones by `gamma`, and bring the highlights down to `white`."""
    tones = np.linspace(0, 1, 256) ** gamma
    curve = cv2.convertScaleAbs(tones * (1 - (1 - white) * tones), alpha=255)
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.LUT(cv2.addWeighted(image, saturation, grey, 1 - saturation, 0), curve)


def overcast(image: Image, street: Street, cloud: np.ndarray, amount: float) -> np.ndarray:
    """Take the sun away: softer shadows, duller colours and a grey sky."""
    dull = regrade(
        image, saturation=1 - 0.4 * amount, gamma=1 - 0.15 * amount, white=1 - 0.27 * amount
    )
    return paint(dull, cloud, street.sky, amount)


def paint(image: Image, colour: np.ndarray, cover: np.ndarray, opacity: float) -> np.ndarray:
    """Lay one colour over the picture, through a full-size uint8 `cover`."""
    cover = cv2.convertScaleAbs(cover, alpha=opacity)
    kept = cv2.multiply(image, cv2.cvtColor(255 - cover, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    return cv2.add(kept, cv2.merge([cv2.convertScaleAbs(cover, alpha=float(c)) for c in colour]))


def relight(image: Image, gain: Field, glow: Field) -> np.ndarray:
    """image × gain + glow. The gain may be grey or coloured."""
    factor = enlarge(gain, image)
    if factor.ndim == 2:
        factor = cv2.cvtColor(factor, cv2.COLOR_GRAY2RGB)
    return cv2.add(cv2.multiply(image, factor, scale=1 / 255), enlarge(glow, image))


def tint(field: Field, colour: np.ndarray) -> Field:
    return cv2.merge([field * float(channel) for channel in colour])


def soften(image: Image, amount: float) -> np.ndarray:
    """Lose fine detail, as scattering, a wet windscreen or a long exposure does."""
    reach = 2 * round(min(image.shape[:2]) / 190) + 1
    return cv2.addWeighted(image, 1 - amount, cv2.blur(image, (reach, reach)), amount, 0)


def add_grain(image: Image, spread: float, rng: Generator) -> np.ndarray:
    """Sensor noise with a standard deviation of `spread` grey levels."""
    # Averaging raw random bytes is near enough to Gaussian, and ten times faster to draw.
    raw = rng.bit_generator.random_raw(image.size // 8 + 1).view(np.uint8)
    noise = cv2.blur(raw[: image.size].reshape(image.shape), (2, 2))
    weight = spread / 37
    return cv2.addWeighted(image, 1, noise, weight, -127.8 * weight)
