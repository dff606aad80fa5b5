import io

import numpy as np
import PIL.Image

from cpviz.data.signature import COPY_BITS, SIGNATURE_BYTES, among, image_signature, same_picture
from tests.data.samples import picture


def half_size_jpeg(image):
    file = io.BytesIO()
    PIL.Image.fromarray(image).resize((image.shape[1] // 2, len(image) // 2)).save(
        file, "JPEG", quality=50
    )
    return np.array(PIL.Image.open(file))


def signatures(images):
    return np.array([image_signature(image) for image in images])


def test_copies_match_and_other_pictures_do_not():
    images = [picture(seed, (400, 240)) for seed in range(70)]
    same = same_picture(signatures(images), signatures(map(half_size_jpeg, images[:66])))
    assert np.array_equal(same, np.eye(70, 66, dtype=bool))


def test_among_finds_what_comparing_all_pairs_finds():
    random = np.random.default_rng(0)
    known = random.integers(0, 256, (600, SIGNATURE_BYTES), np.uint8)
    bits = np.arange(600)[:, None] % (2 * COPY_BITS)
    changed = known ^ np.packbits(random.random((600, 256)).argsort() < bits, axis=1)
    assert np.array_equal(among(changed, known), bits.ravel() <= COPY_BITS)
    assert among(
        signatures([picture()[:, ::-1], picture(1)]), signatures([picture()])
    ).tolist() == [True, False]
    assert (among(known[0], known[:0]).tolist(), among(known[:0], known).tolist()) == ([False], [])


def test_the_hash_that_shipped_weights_store_has_not_changed():
    image = (np.arange(30 * 50 * 3).reshape(30, 50, 3) ** 2 % 251).astype(np.uint8)
    assert image_signature(image).tobytes().hex() == (
        "114ffca293b054619fbc582993ac500197ecda29944320ce6f20a1b46356b1f5"
    )


def test_tiny_pictures_and_empty_lists():
    one = signatures([np.zeros((1, 1, 3), np.uint8)])
    assert one.shape == (1, SIGNATURE_BYTES)
    assert same_picture(one, one[:0]).shape == (1, 0)
    assert same_picture(one[:0], one).shape == (0, 1)
