import numpy as np
import PIL.Image
import pytest

from cpviz.core.errors import FrameError
from cpviz.data.io.images import read_image
from cpviz.data.io.limits import MAX_PIXELS, WORKING_PIXELS
from tests.data.samples import first_frame, kitti_row, picture, png_bytes, save, stripes

ORIENTATION = 0x0112
TURN = PIL.Image.Transpose
STORED_AS = {
    2: TURN.FLIP_LEFT_RIGHT,
    3: TURN.ROTATE_180,
    4: TURN.FLIP_TOP_BOTTOM,
    5: TURN.TRANSPOSE,
    6: TURN.ROTATE_90,
    7: TURN.TRANSVERSE,
    8: TURN.ROTATE_270,
}


def save_turned(path, orientation):
    exif = PIL.Image.Exif()
    exif[ORIENTATION] = orientation
    stored = PIL.Image.fromarray(picture()).transpose(STORED_AS[orientation])
    return save(path, stored, exif=exif, quality=98, subsampling=0)


@pytest.mark.parametrize("orientation", STORED_AS)
@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_exif_rotation_is_applied_once(tmp_path, orientation, suffix):
    image = first_frame(save_turned(tmp_path / f"a{suffix}", orientation)).image
    assert np.abs(image.astype(int) - picture()).max() <= (8 if suffix == ".jpg" else 0)


def test_labels_belong_to_the_upright_picture(tmp_path):
    save_turned(tmp_path / "image_2/0.png", 6)
    save(tmp_path / "semantic/0.png", stripes(7, 26))
    assert np.array_equal(first_frame(tmp_path).mask, stripes(0, 13))


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.webp", "RGB"), ("a.BMP", "RGB"), ("a.tiff", "RGB"), ("a.PNG", "RGBA"), ("a.tif", "CMYK")],
)
def test_lossless_forms_equal_the_clean_one(tmp_path, name, mode):
    stored = PIL.Image.fromarray(picture()).convert(mode)
    save(tmp_path / "Straße é 1" / name, stored, lossless=True)
    assert np.array_equal(first_frame(tmp_path).image, picture())


def test_cmyk_jpeg_keeps_its_colours(tmp_path):
    path = save(tmp_path / "a.JPEG", PIL.Image.fromarray(picture()).convert("CMYK"), quality=98)
    assert np.abs(first_frame(path).image.astype(int) - picture()).mean() < 2


def test_palette_picture_with_transparency(tmp_path):
    stored = PIL.Image.fromarray(picture()).quantize()
    path = save(tmp_path / "a.png", stored, transparency=bytes(range(256)))
    assert np.array_equal(first_frame(path).image, stored.convert("RGB"))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_grey_in_8_and_16_bits(tmp_path, name, scale):
    grey = picture()[..., 0]
    image = first_frame(save(tmp_path / name, grey * scale)).image
    assert np.array_equal(image, np.dstack([grey] * 3))


def test_colour_in_16_bits(tmp_path):
    import cv2

    cv2.imwrite(str(tmp_path / "a.png"), picture()[..., ::-1] * np.uint16(257))
    assert np.array_equal(first_frame(tmp_path).image, picture())


@pytest.mark.parametrize("size_wh", [(1, 1), (3, 2), (90, 400), (2048, 1024)])
def test_sizes_within_the_working_limit_stay(tmp_path, size_wh):
    frame = first_frame(save(tmp_path / "a.bmp", picture(size_wh=size_wh)))
    assert frame.image.shape == (*size_wh[::-1], 3)
    assert frame.original_wh is None


def test_24_megapixels_are_scaled_down_with_their_boxes(tmp_path):
    save(tmp_path / "image_2/0.jpg", PIL.Image.new("RGB", (4000, 6000), "teal"))
    save(tmp_path / "label_2/0.txt", kitti_row(xyxy=(2000, 3000, 4000, 3030)))
    frame = first_frame(tmp_path)
    height, width, _ = frame.image.shape
    assert 0.99 * WORKING_PIXELS < width * height <= WORKING_PIXELS
    assert frame.original_wh == (4000, 6000)
    assert frame.objects.xyxy[0] == pytest.approx([width / 2, height / 2, width, height * 0.505])
    assert not frame.objects.ignored[0], "difficulty is judged in the file's pixels"


def test_a_scaled_mask_gains_no_classes(tmp_path, monkeypatch):
    monkeypatch.setattr("cpviz.data.io.images.WORKING_PIXELS", 80 * 48)
    save(tmp_path / "image_2/0.png")
    save(tmp_path / "semantic/0.png", stripes(7, 26))
    assert np.array_equal(first_frame(tmp_path).mask, stripes(0, 13)[::2, ::2])


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".bmp", ".tif"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_picture_is_named(tmp_path, suffix):
    path = save(tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(FrameError, match=rf"cut\{suffix}.*Replace or remove"):
        read_image(path)


@pytest.mark.parametrize(
    "content", [b"", b"<html>", b"%!PS-Adobe-3.0 EPSF-3.0\n", png_bytes()[:20]]
)
def test_other_content_is_no_picture(tmp_path, content):
    with pytest.raises(FrameError, match=r"a\.png"):
        read_image(save(tmp_path / "a.png", content))


@pytest.mark.parametrize("width", [MAX_PIXELS // 1000 + 1, 10**6])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, width):
    with pytest.raises(FrameError, match="80 megapixels"):
        read_image(save(tmp_path / "a.pgm", f"P5 {width} 1000 255 "))


def test_floating_point_pixels_are_refused(tmp_path):
    with pytest.raises(FrameError, match="floating-point"):
        read_image(save(tmp_path / "a.tif", np.ones((4, 4), np.float32)))
