import pytest

from cpviz.core.errors import CpvizError
from cpviz.weather import Weather


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fog:2", Weather("fog", 2)),
        ("rain", Weather("rain", 3)),
        (" Snow : 0.5 ", Weather("snow", 0.5)),
        ("clear", None),
        ("None", None),
    ],
)
def test_parse(text, expected):
    assert Weather.parse(text) == expected


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("hail:2", "hail.*fog, rain, snow, night"),
        ("", "Unknown weather"),
        ("fog:", "fog:3"),
        ("fog:thick", "fog:thick"),
        ("fog:0", "choose clear"),
        ("fog:6", "at most 5, not 6"),
        ("fog:nan", "not nan"),
    ],
)
def test_bad_text_names_the_cause(text, named):
    with pytest.raises(CpvizError, match=named):
        Weather.parse(text)


def test_text_loses_nothing():
    assert str(Weather("fog", 3)) == str(Weather("fog", 3.0)) == "fog:3"
    assert Weather.parse(str(Weather("rain", 1 / 3))) == Weather("rain", 1 / 3)


def test_weathers_sort_and_hash_by_value():
    weathers = {Weather("rain", 1), Weather("fog", 5), Weather("fog", 2), Weather("fog", 2.0)}
    assert [str(weather) for weather in sorted(weathers)] == ["fog:2", "fog:5", "rain:1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("fog:0.5", "fog, 600 m visibility"),
        ("rain:3", "rain, 25 mm/h"),
        ("rain:5", "rain, 100 mm/h"),
        ("snow:1", "snow, 1000 m visibility"),
        ("night:5", "night, 2.7 stops darker"),
    ],
)
def test_describe(text, words):
    assert Weather.parse(text).describe() == words
