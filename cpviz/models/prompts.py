"""The class names that open-vocabulary detectors start with, and the phrases behind a name."""

from dataclasses import dataclass

DETECTION_PROMPTS = ("car", "truck", "person", "cyclist")

_ARTICLES = ("a", "an", "the")
_BICYCLE = ("cyclist", "person riding a bicycle"), "bicycle"
_MOTORCYCLE = ("motorcyclist", "person riding a motorcycle"), "motorcycle"
_RIDERS = {"cyclist": _BICYCLE, "bicyclist": _BICYCLE, "motorcyclist": _MOTORCYCLE}


@dataclass(frozen=True)
class Meaning:
    """What to look for when a class is named."""

    phrases: tuple[str, ...]
    """The class scores as the best of these."""
    vehicle: str | None = None
    """What it rides. Detectors box rider and vehicle apart, while labels hold both in one box."""


def meaning_of(prompt: str) -> Meaning:
    """Case and a leading article make no difference.

    >>> meaning_of("A cyclist")
    Meaning(phrases=('cyclist', 'person riding a bicycle'), vehicle='bicycle')
    """
    first, *rest = prompt.lower().split() or [""]
    name = " ".join(rest if rest and first in _ARTICLES else [first, *rest])
    if name in _RIDERS:
        return Meaning(*_RIDERS[name])
    return Meaning(("pedestrian", "person") if name == "pedestrian" else (name,))


def wordings(phrase: str) -> tuple[str, ...]:
    """The texts whose embeddings are averaged for a phrase, the bare one first.

    >>> wordings("ambulance")
    ('ambulance', 'a photo of an ambulance')
    """
    if phrase.startswith("photo of "):
        return (f"a {phrase}",)
    return phrase, f"a photo of {'an' if phrase.startswith(tuple('aeiou')) else 'a'} {phrase}"
