import pytest

from cpviz.core.classes import match_classes
from cpviz.models.prompts import DETECTION_PROMPTS, Meaning, meaning_of, wordings


def test_the_default_prompts_cover_kittis_classes():
    matched = match_classes(["Car", "Truck", "Pedestrian", "Cyclist"], DETECTION_PROMPTS)
    assert matched == [0, 1, 2, 3]


@pytest.mark.parametrize("prompt", ["fire engine", "A Fire  Engine", " the fire engine"])
def test_case_spacing_and_articles_make_no_difference(prompt):
    assert meaning_of(prompt) == Meaning(("fire engine",))


def test_a_lone_article_is_a_name():
    assert meaning_of("A") == Meaning(("a",))


def test_a_whole_caption_is_not_wrapped_again():
    (phrase,) = meaning_of("A photo of a cat").phrases
    assert wordings(phrase) == ("a photo of a cat",)
