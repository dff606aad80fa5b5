"""How the choices are named on screen."""

from cpviz.conformal.rules import RULES
from cpviz.core.choices import MODE_TITLES, Shift

MODES = MODE_TITLES
METHODS = {rule.name: rule.title for rule in RULES}
SHIFTS = {
    Shift.NONE: "Calibrated in clear weather",
    Shift.ADAPTIVE: "Adaptive: the weather is unknown",
    Shift.CONDITIONS: "Each real condition",
    Shift.RLSCP: "RLSCP (paper)",
    Shift.WQLCP: "WQLCP (paper)",
    Shift.WEIGHTED: "Weighted",
    Shift.SSCP: "SSCP",
}


def shift_of(shift: Shift, calibration_weather: object) -> str:
    return f"Calibrated in {calibration_weather}" if calibration_weather else SHIFTS[shift]
