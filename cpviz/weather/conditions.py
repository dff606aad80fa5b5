"""A kind of weather at a severity, and what that means in physical units."""

import math
from dataclasses import dataclass

import numpy as np

from cpviz.core.errors import CpvizError, quoted

BANK = ("fog", "rain", "snow", "night")
"""What `adaptive` calibrates in. The other kinds test it on shifts that it has never seen."""
KINDS = (*BANK, "drawing", "noise")
SEVERITIES = (1, 2, 3, 4, 5)
_DEFAULT_SEVERITY = 3


def at_severity(severity: float, *levels: float) -> float:
    """Interpolate between `levels`, which are spaced evenly from clear to the top severity."""
    return float(np.interp(severity, np.linspace(0, SEVERITIES[-1], len(levels)), levels))


def fog_visibility_m(severity: float) -> float:
    # Interpolating the density keeps the way to clear air, with endless visibility, smooth.
    density = at_severity(severity, 0, 1 / 300, 1 / 120, 1 / 60, 1 / 40, 1 / 25)
    return 1 / density if density else math.inf


def rain_mm_per_hour(severity: float) -> float:
    return at_severity(severity, 0, 5, 12, 25, 50, 100)


def snow_visibility_m(severity: float) -> float:
    density = at_severity(severity, 0, 1 / 1000, 1 / 500, 1 / 250, 1 / 150, 1 / 100)
    return 1 / density if density else math.inf


def night_stops(severity: float) -> float:
    """The loss of displayed brightness outside the lamps' reach, in powers of two."""
    return at_severity(severity, 0, 0.8, 1.4, 1.9, 2.3, 2.7)


def drawing_tones(severity: float) -> int:
    """How many tones are left in each colour channel."""
    return round(at_severity(severity, 12, 10, 8, 6, 5, 4))


def noise_grey_levels(severity: float) -> float:
    """The standard deviation. The five steps are those of ImageNet-C's Gaussian noise."""
    return 255 * at_severity(severity, 0, 0.08, 0.12, 0.18, 0.26, 0.38)


@dataclass(frozen=True, order=True)
class Weather:
    """Severity runs from 1 to 5. Fractions fade in from clear, which is None.

    >>> Weather("fog", 2).describe()
    'fog, 120 m visibility'
    """

    kind: str
    severity: float

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise CpvizError(
                f"Unknown weather {quoted(self.kind)}. Choose one of: clear, {', '.join(KINDS)}."
            )
        if not 0 < self.severity <= SEVERITIES[-1]:
            raise CpvizError(
                f"The severity of {self.kind} must be above 0 and at most {SEVERITIES[-1]}, "
                f"not {self.severity:g}. For no weather, choose clear."
            )
        object.__setattr__(self, "severity", float(self.severity))

    @classmethod
    def parse(cls, text: str) -> "Weather | None":
        """Read "fog:3", "fog" (severity 3), or "clear" and "none", which give None."""
        kind, colon, severity = (part.strip() for part in text.casefold().partition(":"))
        if kind in ("clear", "none") and not colon:
            return None
        try:
            return cls(kind, float(severity) if colon else _DEFAULT_SEVERITY)
        except ValueError:
            raise CpvizError(
                f"Cannot read the weather {quoted(text)}. Give a kind and a number, such as fog:3."
            ) from None

    def __str__(self) -> str:
        # Every digit is kept, so that the text is safe as a cache key.
        return f"{self.kind}:{str(self.severity).removesuffix('.0')}"

    def describe(self) -> str:
        amount = {
            "fog": f"{fog_visibility_m(self.severity):.0f} m visibility",
            "rain": f"{rain_mm_per_hour(self.severity):.3g} mm/h",
            "snow": f"{snow_visibility_m(self.severity):.0f} m visibility",
            "night": f"{night_stops(self.severity):.2g} stops darker",
            "drawing": f"{drawing_tones(self.severity)} tones",
            "noise": f"{noise_grey_levels(self.severity):.2g} grey levels",
        }
        return f"{self.kind}, {amount[self.kind]}"
