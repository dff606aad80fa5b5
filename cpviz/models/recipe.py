"""How scores are made, beyond the weights, the prompts and the mode."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """A calibration records its recipe, and is always applied with that one.

    Each default is what calibrations that lack the field were made with, so it must never change.
    """

    polished: bool = False
    """Whether a detector's boxes and scores get the corrections that were chosen for OWL-ViT."""

    compact: bool = False
    """Whether probability maps are rounded to a byte, which lets the cache hold large datasets."""

    int8: bool = False
    """Whether a built-in encoder multiplies in 8-bit integers, where the runtime can."""

    merge_tokens: bool = False
    """Whether the built-in DINOv2's later layers treat patches that look alike as one."""


PLAIN = Recipe()


def usual_recipe(family: str) -> Recipe:
    """For a new calibration."""
    return Recipe(
        polished=family == "owlvit",
        compact=True,
        int8=family in ("dinov2", "owlvit"),
        merge_tokens=family == "dinov2",
    )
