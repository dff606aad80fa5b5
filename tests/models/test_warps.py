import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cpviz.core.choices import Mode
from cpviz.models.inference.modes import SCHEDULES
from cpviz.models.inference.warps import Flip, Rotation, Warp
from tests.models import tiny

VIEWS = SCHEDULES[Mode.TTA].views
SIZES = st.tuples(st.integers(40, 130), st.integers(40, 400))
seeded = settings(derandomize=True, deadline=None, max_examples=15, database=None)


def ramps(height, width):
    """Each cell's own x and y as shares, which interpolation preserves."""
    y, x = torch.meshgrid(*((torch.arange(n) + 0.5) / n for n in (height, width)), indexing="ij")
    return torch.stack((x, y))


def test_tta_is_identity_flip_and_six_rotations():
    assert [type(view) for view in VIEWS] == [Warp, Flip, *[Rotation] * 6]
    assert len({view.degrees for view in VIEWS[2:]}) == 6


@pytest.mark.parametrize("view", VIEWS)
@seeded
@given(size_hw=SIZES, grid_hw=st.tuples(st.integers(30, 90), st.integers(30, 90)))
def test_maps_come_back_to_their_place_on_a_grid_of_any_shape(view, size_hw, grid_hw):
    warped = view.apply(ramps(*size_hw)[None])
    maps = torch.nn.functional.interpolate(warped, grid_hw, mode="bilinear")[0]
    restored, seen = view.restore_maps(maps, size_hw)
    error = (restored - ramps(*grid_hw) * seen).abs().amax(0)
    assert error.median() < 1e-5
    assert error.max() < 0.5 / 30  # At the edge of the view, within half a cell.


@pytest.mark.parametrize("view", VIEWS)
@seeded
@given(centre=st.tuples(st.integers(90, 310), st.integers(70, 130)), half=st.integers(6, 80))
def test_the_box_of_a_warped_object_comes_back_to_the_object(view, centre, half):
    x, y = centre
    picture = tiny.ellipse((200, 400), (x - half, y - 30, x + half, y + 30))[None, None].float()
    rows, columns = (view.apply(picture)[0, 0] > 0.5).nonzero().T
    hull = torch.tensor([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]).float()
    expected = torch.tensor([[x - half, y - 30, x + half, y + 30]]).float()
    torch.testing.assert_close(view.restore_boxes(hull, (200, 400)), expected, atol=1, rtol=0)


def test_corners_that_a_rotation_turns_out_of_view_have_no_weight():
    restored, seen = Rotation(6).restore_maps(torch.ones(1, 375, 1242), (375, 1242))
    assert seen[0, -1] == seen[-1, 0] == 0
    assert seen[187, 621] == 1
    assert 0.85 < seen.mean() < 0.95
    torch.testing.assert_close(restored[0], seen)


def test_a_classifiers_single_cell_is_seen_by_every_view():
    maps = torch.tensor([0.2, 0.8])[:, None, None]
    for view in VIEWS:
        restored, seen = view.restore_maps(maps, (375, 1242))
        torch.testing.assert_close(restored, maps)
        assert seen == 1


def test_a_box_too_thin_to_have_been_turned_keeps_an_area():
    (box,) = Rotation(6).restore_boxes(torch.tensor([[50.0, 0, 52, 200]]), (200, 400))
    assert (box[2:] > box[:2]).all()
