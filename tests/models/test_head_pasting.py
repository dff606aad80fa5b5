import numpy as np
import pytest

from cpviz.models.training.head_pasting import cut_out, paste

ROAD, CAR, RIDER, BICYCLE = range(4)
PEOPLE = (RIDER, BICYCLE)
GREYS = np.array([20, 40, 250, 250], np.uint8)


def painted(mask):
    return GREYS[mask][..., None].repeat(3, -1)


def street():
    """A cyclist, a rider whom the frame's side cuts off, and a speck."""
    mask = np.full((200, 400), ROAD, np.int16)
    mask[80:100, 50:60], mask[100:130, 40:80] = RIDER, BICYCLE
    mask[80:120, 390:] = mask[10:12, 200:202] = RIDER
    return painted(mask), mask


def empty(height, width, label=ROAD):
    mask = np.full((height, width), label, np.int16)
    return painted(mask), mask


def test_a_rider_and_a_bicycle_are_cut_out_as_one():
    image, mask = street()
    [cyclist] = cut_out(image, mask, PEOPLE)
    assert (cyclist.top, cyclist.height) == (0.4, 0.25)
    np.testing.assert_array_equal(cyclist.mask, mask[80:130, 40:80])
    np.testing.assert_array_equal(cyclist.inside, cyclist.mask != ROAD)


@pytest.mark.parametrize("seed", range(10))
def test_labels_go_where_the_pixels_go(seed):
    image, mask = empty(400, 600)
    cutouts = cut_out(*street(), PEOPLE)
    pasted, labels = paste(image, mask, cutouts, 1, (), np.random.default_rng(seed))
    change = pasted.mean(-1) - GREYS[ROAD]
    assert change[labels != ROAD].min() > 0.4 * change.max() > 0
    assert change[labels == ROAD].max() < 0.6 * change.max()
    assert 0.3 < np.nonzero(labels)[0].min() / 400 < 0.6
    assert (mask == ROAD).all()
    assert (image == GREYS[ROAD]).all()


def test_most_copies_hide_behind_occluders():
    cutouts, rng = cut_out(*street(), PEOPLE), np.random.default_rng(0)
    frames = [paste(*empty(100, 100, CAR), cutouts, 1, [CAR], rng) for _ in range(100)]
    hidden = [image for image, mask in frames if (mask == CAR).all()]
    assert 55 < len(hidden) < 85
    assert np.mean([(image == GREYS[CAR]).all() for image in hidden]) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 3)])
def test_copies_fit_any_frame(shape):
    cutouts = cut_out(*street(), PEOPLE)
    image, mask = paste(*empty(*shape), cutouts, 30, (), np.random.default_rng(0))
    assert image.shape == (*shape, 3)
    assert set(mask.flat) <= {ROAD, *PEOPLE}
    assert (image != GREYS[ROAD]).any()
