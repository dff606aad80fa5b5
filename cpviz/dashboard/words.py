"""How the choices are named on screen."""

from cpviz.core.choices import Method, Mode, Shift

MODES = {
    Mode.VANILLA: "Vanilla",
    Mode.MC_DROPOUT: "MC dropout",
    Mode.TTA: "TTA",
    Mode.HYBRID: "Hybrid",
}
METHODS = {
    Method.SETS: "Prediction sets",
    Method.CLASS_SETS: "Sets for each class",
    Method.ABSTAIN: "Abstain",
    Method.ENTROPY: "Entropy (paper)",
    Method.MARGINS: "Sets with margins",
    Method.BEST_MATCH: "Best match (paper)",
}
SHIFTS = {
    Shift.NONE: "Clear-weather calibration",
    Shift.ADAPTIVE: "Adaptive",
    Shift.RLSCP: "RLSCP (paper)",
    Shift.WQLCP: "WQLCP (paper)",
    Shift.WEIGHTED: "Weighted",
    Shift.SSCP: "SSCP",
}
