"""The effects. Each takes its look from the seed alone, so a sequence does not flicker."""

import cv2
import numpy as np
from numpy.random import Generator

from cpviz.data.dataset import Image
from cpviz.weather.conditions import (
    KINDS,
    Weather,
    at_severity,
    fog_visibility_m,
    night_stops,
    noise_grey_levels,
    rain_mm_per_hour,
    snow_visibility_m,
)
from cpviz.weather.light import (
    add_grain,
    airlight,
    overcast,
    paint,
    regrade,
    relight,
    soften,
    tint,
    transmission,
)
from cpviz.weather.particles import RAIN, SNOW, draw_particles
from cpviz.weather.rendition import redraw
from cpviz.weather.street import Field, Street, guess_street, ramp

RENDERER_VERSION = 1
"""Part of every cache key. Raise it whenever a pixel of any effect changes."""

_SODIUM_LAMP = np.array([1.0, 0.68, 0.36])
_LED_LAMP = np.array([0.86, 0.94, 1.0])


def apply_weather(image: Image, weather: Weather | None, seed: int, position: float = 0) -> Image:
    """The picture in that weather. The input is left as it is.

    Frames of a sequence share a `seed` and differ in `position`: light and density then stay
    steady, while rain, snow and sensor noise move.
    """
    if weather is None:
        return image
    rng = np.random.default_rng([int(seed) % 2**64, KINDS.index(weather.kind)])
    image = np.ascontiguousarray(image)
    if weather.kind == "drawing":
        return redraw(image, weather.severity, rng)
    if weather.kind == "noise":
        return _noise(image, weather.severity, _grain(rng, position))
    effect = {"fog": _fog, "rain": _rain, "snow": _snow, "night": _night}[weather.kind]
    return effect(image, guess_street(image, rng), weather.severity, rng, position)


def _fog(image: Image, street: Street, severity: float, rng: Generator, position: float) -> Image:
    air = airlight(rng, 0.62, 0.86)
    clear = transmission(street, fog_visibility_m(severity), rng)
    glow = (1 - clear) * (1 - rng.uniform(0.1, 0.4) * street.down)
    image = overcast(image, street, air, at_severity(severity, 0, 0.7, 0.9, 1, 1, 1))
    image = soften(image, at_severity(severity, 0, 0.6))
    image = relight(image, clear, tint(glow, air))
    return add_grain(image, at_severity(severity, 0, rng.uniform(1, 3)), _grain(rng, position))


def _rain(image: Image, street: Street, severity: float, rng: Generator, position: float) -> Image:
    rate = rain_mm_per_hour(severity)
    air = airlight(rng, 0.55, 0.72)
    # Extinction grows as the rate to the power 2/3. The factor allows for spray.
    clear = transmission(street, 2000 / rate ** (2 / 3), rng)
    puddles = ramp(street.ground_patches(rng, 1.1, 3.0), -1.5, 1.5)
    wet = street.ground * at_severity(severity, 0, 0.35, 0.6, 0.8, 0.9, 1)
    mirror = wet * (0.2 + 0.3 * puddles)
    exposure = at_severity(severity, 1, rng.uniform(0.7, 0.9))
    gain = (1 - 0.3 * wet) * (1 - mirror) * clear * exposure
    glow = _reflection(street) * (mirror * clear * exposure)[..., None] + tint(1 - clear, air)

    image = overcast(image, street, air * 1.15, at_severity(severity, 0, 0.7, 0.9, 1, 1, 1))
    image = relight(soften(image, at_severity(severity, 0, 0.9)), gain, glow)
    density = (rate / 100) ** 0.7 * rng.uniform(0.8, 1.25)
    drops = draw_particles(image, RAIN, density=density, flutter=0.05, rng=rng, position=position)
    return paint(image, air * 1.3, drops, at_severity(severity, 0.6, 1))


def _snow(image: Image, street: Street, severity: float, rng: Generator, position: float) -> Image:
    air = airlight(rng, 0.76, 0.88)
    clear = transmission(street, snow_visibility_m(severity), rng)
    drifts = 0.7 * street.ground_patches(rng, 0.45, 14) + 0.4 * street.ground_patches(rng, 0.1, 0.5)
    lying = street.ground * at_severity(severity, 0, 0.25, 0.42, 0.56, 0.68, 0.78)
    lying *= 0.45 + 0.55 * ramp(drifts, -1.1, 0.4)
    glow = tint(1 - clear + lying * clear * 1.1, air)

    image = overcast(image, street, air, at_severity(severity, 0, 0.7, 0.9, 1, 1, 1))
    image = relight(soften(image, at_severity(severity, 0, 0.4)), (1 - lying) * clear, glow)
    density = at_severity(severity, 0, 0.1, 0.25, 0.45, 0.7, 1) * rng.uniform(0.8, 1.25)
    flakes = draw_particles(image, SNOW, density=density, flutter=0.6, rng=rng, position=position)
    return paint(image, air / air.max() * 0.97, flakes, 1)


def _night(image: Image, street: Street, severity: float, rng: Generator, position: float) -> Image:
    dusk = at_severity(severity, 0, 0.5, 0.8, 0.95, 1, 1)
    moonlight = 1 - dusk * rng.uniform(0.3, 1) * np.array([0.35, 0.2, 0])
    lamp = _SODIUM_LAMP + rng.uniform() * (_LED_LAMP - _SODIUM_LAMP)
    ambient = 2 ** -(night_stops(severity) * rng.uniform(0.9, 1.1))
    pools = ramp(street.patches(rng, 3, 8), 0, 2) * ramp(street.down, -0.3, 0)
    lit = _headlights(street, rng) * at_severity(severity, 1, 0.9)
    gain = (
        tint(np.full_like(lit, ambient), moonlight)
        + tint(pools * dusk * ambient * 2, lamp)
        + tint(lit * (1 - ambient), (lamp + 2) / 3)
    )
    glow = tint(dusk * (0.012 + 0.03 * ramp(np.abs(street.down), 0.25, 0) + 0.03 * pools), lamp)

    image = regrade(image, saturation=1 - 0.4 * dusk, gamma=1 - 0.25 * dusk, white=1 - 0.2 * dusk)
    image = paint(image, np.array([0.08, 0.12, 0.24]), street.sky, 0.95 * dusk)
    image = relight(soften(image, at_severity(severity, 0, 0.8)), gain, glow)
    spread = at_severity(severity, 0, 1, 2.5, 4, 5.5, 7) * rng.uniform(0.7, 1.3)
    return add_grain(image, spread, _grain(rng, position))


def _noise(image: Image, severity: float, rng: Generator) -> np.ndarray:
    noise = rng.standard_normal(image.shape, np.float32) * noise_grey_levels(severity)
    return cv2.add(image, noise, dtype=cv2.CV_8U)


def _grain(rng: Generator, position: float) -> Generator:
    return np.random.default_rng([int(rng.integers(2**63)), int(position) % 2**64])


def _reflection(street: Street) -> Field:
    """The scene mirrored just below the horizon and smeared, as wet asphalt shows it."""
    down = street.down[:, 0]
    mirrored = street.colour[np.searchsorted(down, 0.07 - down).clip(max=len(down) - 1)]
    smeared = cv2.blur(mirrored, (2, len(down) // 8 + 1))
    return 0.3 * smeared + 0.5 * cv2.cvtColor(smeared, cv2.COLOR_RGB2GRAY)[..., None]


def _headlights(street: Street, rng: Generator) -> Field:
    """Dipped beams: a pool on the road that is cut off near the horizon and fades with distance."""
    width = rng.uniform(0.8, 1.25) * (0.14 + 0.9 * np.maximum(street.down, 0))
    beam = np.exp(-((street.across / width) ** 2)) * ramp(street.down, -0.04, 0.1)
    return beam / (1 + (street.depth_m / rng.uniform(16, 26)) ** 2)
