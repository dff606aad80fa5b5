from itertools import pairwise

import pytest
import torch

from cpviz.models.inference.merging import merge_boxes
from cpviz.models.inference.tiling import MOST_TILES, Window, from_tiles, tile_windows


def seen_in_tiles(objects, size_hw, device="cpu"):
    """Merged output of a perfect detector that boxes what each tile shows of each object."""
    windows = tile_windows(size_hw)
    bounds = torch.tensor(windows).float()[:, None]
    origin, size = bounds[..., :2], bounds[..., 2:] - bounds[..., :2]
    shares = ((torch.tensor(objects) - origin.repeat(1, 1, 2)) / size.repeat(1, 1, 2)).clamp(0, 1)
    visible = (shares[..., 2:] > shares[..., :2]).all(-1, keepdim=True)
    xyxy, scores = merge_boxes(*from_tiles(shares.to(device), 0.8 * visible.to(device), windows))
    return xyxy.cpu(), scores[:, 0].cpu()


@pytest.mark.parametrize("size_hw", [(1, 1), (360, 480), (1080, 1920), (1920, 1080)])
def test_ordinary_photos_are_one_tile(size_hw):
    assert tile_windows(size_hw) == [Window(0, 0, size_hw[1], size_hw[0])]


@pytest.mark.parametrize("size_hw", [(375, 1242), (376, 1241), (374, 1238), (370, 1224)])
def test_every_kitti_size_is_two_tiles(size_hw):
    assert len(tile_windows(size_hw)) == 2


@pytest.mark.parametrize("size_hw", [(1, 2), (1, 999), (100, 191), (375, 1242), (300, 20000)])
def test_tiles_have_one_size_overlap_and_cover_the_picture(size_hw):
    height, width = size_hw
    windows = tile_windows(size_hw)
    assert 2 <= len(windows) <= MOST_TILES
    assert (windows[0].left, windows[-1].right) == (0, width)
    assert len({window.crop(torch.empty(size_hw)).shape for window in windows}) == 1
    assert all(one.right - other.left >= height / 3 for one, other in pairwise(windows))
    upright = [Window(0, window.left, height, window.right) for window in windows]
    assert tile_windows((width, height)) == upright


@pytest.mark.parametrize("portrait", [False, True])
@pytest.mark.parametrize(
    ("width", "left", "right"),
    [
        pytest.param(1242, 0, 90, id="at the picture's own edge"),
        pytest.param(1242, 580, 660, id="inside the overlap"),
        pytest.param(1242, 650, 800, id="cut in one tile"),
        pytest.param(1242, 350, 900, id="wider than the overlap"),
        pytest.param(1242, 0, 1242, id="as wide as the picture"),
        pytest.param(3000, 300, 2700, id="across many tiles"),
    ],
)
def test_an_object_is_found_once_and_whole(width, left, right, portrait):
    box, size_hw = [left, 100.0, right, 300], (375, width)
    if portrait:
        box, size_hw = [100.0, left, 300, right], (width, 375)
    xyxy, scores = seen_in_tiles([box], size_hw)
    torch.testing.assert_close(xyxy[0], torch.tensor(box), atol=0.01, rtol=0)
    assert scores[0] == pytest.approx(0.8)
    assert (scores[1:] < 0.2).all()


def test_pieces_of_different_objects_are_not_joined():
    objects = [[300.0, 20, 800, 120], [450, 200, 1000, 350]]
    xyxy, scores = seen_in_tiles(objects, (375, 1242))
    assert sorted(xyxy[scores > 0.2].round().tolist()) == objects


def test_one_tile_only_scales_and_clips():
    shares, scores = torch.tensor([[[-0.1, 0.5, 1.0, 1.2]]]), torch.tensor([[[0.5, 0.25]]])
    xyxy, kept = from_tiles(shares, scores, tile_windows((100, 150)))
    assert (xyxy.tolist(), kept.tolist()) == ([[0, 50, 150, 100]], [[0.5, 0.25]])


def test_tiles_without_boxes():
    xyxy, scores = from_tiles(torch.empty(2, 0, 4), torch.empty(2, 0, 3), tile_windows((375, 1242)))
    assert (xyxy.shape, scores.shape) == ((0, 4), (0, 3))


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu():
    scene = [[300.0, 100, 2700, 300]], (375, 3000)
    torch.testing.assert_close(seen_in_tiles(*scene, "cuda")[0][0], seen_in_tiles(*scene)[0][0])
