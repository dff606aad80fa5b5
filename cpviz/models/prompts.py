"""The class names that open-vocabulary detectors start with, and the phrases behind a name."""

DETECTION_PROMPTS = ("car", "truck", "person", "cyclist")
