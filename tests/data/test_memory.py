import pytest

from cpviz.core.errors import CpvizError
from cpviz.data.memory import dataset_of_picture
from tests.data.samples import HEIGHT, WIDTH, picture


def test_a_picture_is_known_by_its_pixels():
    first, same, other = (dataset_of_picture(picture(seed)).entries[0] for seed in (0, 0, 1))
    assert first.fingerprint() == same.fingerprint() != other.fingerprint()


def test_a_large_picture_is_scaled_down(monkeypatch):
    monkeypatch.setattr("cpviz.data.io.images.WORKING_PIXELS", 80 * 48)
    frame = dataset_of_picture(picture()).entries[0].load()
    assert (frame.image.shape, frame.original_wh) == ((48, 80, 3), (WIDTH, HEIGHT))


@pytest.mark.parametrize("image", [picture() / 255, picture()[..., 0], picture()[:0]])
def test_another_kind_of_array_is_refused(image):
    with pytest.raises(CpvizError, match="Pass uint8"):
        dataset_of_picture(image)
