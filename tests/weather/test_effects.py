import cv2
import numpy as np
import pytest

from cpviz.weather import KINDS, SEVERITIES, Weather, apply_weather

every_kind = pytest.mark.parametrize("kind", KINDS)
SKY, FAR, NEAR = np.s_[:30, 280:340], np.s_[92:102, 290:330], np.s_[170:, 290:330]


@pytest.fixture(scope="module")
def street():
    """Blue sky between chequered walls, over a faintly chequered road."""
    rows, columns = np.indices((188, 620))
    chequer = ((rows // 5 + columns // 5) % 2)[..., None]
    image = np.where(rows[..., None] < 90, (90, 60, 50) + 60 * chequer, (100,) * 3 + 20 * chequer)
    image[:80, 220:400] = (140, 180, 240)
    image = image.astype(np.uint8)
    image.flags.writeable = False
    return image


def distance(first, second):
    return np.abs(first.astype(float) - second).mean()


def test_clear_changes_nothing(street):
    assert np.array_equal(apply_weather(street, None, 0), street)


@every_kind
def test_the_seed_fixes_the_look(street, kind):
    first, again, other = (apply_weather(street, Weather(kind, 3), s) for s in (1, np.int64(1), -2))
    assert np.array_equal(first, again)
    assert distance(first, other) > 2


@every_kind
def test_change_grows_smoothly_from_clear(street, kind):
    def at(severity):
        return apply_weather(street, Weather(kind, severity), 0)

    changes = [distance(at(severity), street) for severity in (1e-4, 0.5, *SEVERITIES)]
    assert changes[0] < 0.5
    assert changes == sorted(changes)
    assert distance(at(2.99), at(3.01)) < 1


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "drawing"])
def test_light_is_steady_along_a_sequence_while_detail_moves(street, kind):
    first, later = (apply_weather(street, Weather(kind, 4), 0, position) for position in (0, 7))
    assert distance(first, later) > 0.5
    assert distance(cv2.blur(first, (91, 91)), cv2.blur(later, (91, 91))) < 1.5


@every_kind
@pytest.mark.parametrize(
    "size_hw", [(1, 1), (2, 3), (1, 5000), (5000, 1), (224, 224), (640, 360), (1080, 1920)]
)
def test_any_size(kind, size_hw):
    image = np.full((*size_hw, 3), (200, 30, 30), np.uint8)[..., ::-1]
    result = apply_weather(image, Weather(kind, 5), 0)
    assert (result.shape, result.dtype) == (image.shape, np.uint8)
    assert distance(result, image) > 10


def test_fog_takes_more_contrast_from_far_than_from_near(street):
    foggy = apply_weather(street, Weather("fog", 3), 0)[..., 1]

    def contrast(region):
        light = street[region][..., 1] > 110
        return foggy[region][light].mean() - foggy[region][~light].mean()

    assert contrast(FAR) < 0.5 * contrast(NEAR)


def test_rain_darkens_the_road_and_snow_whitens_it(street):
    wet, white = (apply_weather(street, Weather(kind, 4), 0)[NEAR] for kind in ("rain", "snow"))
    assert np.median(wet) < np.median(street[NEAR]) < np.median(white) - 30


def test_at_night_the_headlights_outshine_the_sky(street):
    night = apply_weather(street, Weather("night", 4), 0)
    assert night[NEAR].mean() > 3 * night[SKY].mean()


def test_a_drawing_has_flat_colours_and_ends_as_ink_along_the_edges():
    image = np.tile(np.linspace(110, 250, 256).astype(np.uint8)[:, None, None], (1, 256, 3))
    image[:, 128:] //= 4
    flat, lines = (apply_weather(image, Weather("drawing", at), 0)[..., 0] for at in (3, 5))
    assert len(np.unique(flat[:, 50])) == 4
    assert lines[:, 128].max() < 40 < 240 < lines[:, np.r_[:120, 136:256]].min()


def test_noise_has_the_spread_that_it_states():
    noisy = apply_weather(np.full((200, 200, 3), 128, np.uint8), Weather("noise", 2), 0)
    assert Weather("noise", 2).describe() == "noise, 31 grey levels"
    assert (noisy.mean(), noisy.std()) == pytest.approx((128, 30.6), abs=0.3)
