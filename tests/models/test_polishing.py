import numpy as np
import pytest
import torch

from cpviz.core.choices import Mode
from cpviz.core.geometry import box_iou
from cpviz.models.inference.merging import MOST_BOXES
from cpviz.models.inference.modes import predict
from cpviz.models.inference.polishing import merge_polished
from cpviz.models.recipe import Recipe, usual_recipe
from tests.models import tiny
from tests.models.test_merging import crowd
from tests.models.test_modes import BrightSpot

SIZE_HW = (300, 900)


def polished(xyxy, scores):
    return merge_polished(torch.tensor(xyxy).float(), torch.tensor(scores), SIZE_HW)


@pytest.mark.parametrize(
    ("top", "bottom", "lowered"),
    [(100, 160, 162), (100, 110, 111), (240, 299, 300)],
    ids=["by the picture", "by a low box", "by the edge"],
)
def test_a_box_grows_downwards_within_limits(top, bottom, lowered):
    xyxy, _ = polished([[0, top, 100, bottom]], [[0.5]])
    assert xyxy.tolist() == [[0, top, 100, lowered]]


def test_a_distant_person_is_matched_by_a_slim_twin_that_ranks_far_behind():
    xyxy, scores = polished([[100, 100, 120, 130]], [[0.0, 0.1]])
    person = torch.tensor([[106.0, 100, 114, 132]])
    assert box_iou(xyxy, person)[:, 0].tolist() == pytest.approx([8 / 20, 8 / 12])
    assert scores[:, 0].tolist() == [0, 0]
    assert 0 < scores[1, 1] < scores[0, 1] / 3


@pytest.mark.parametrize(
    ("width", "height", "factor"),
    [(100, 50, 1), (40, 80, 2), (40, 200, 2.7), (100, 22, (22 / 26) ** 5), (100, 5, 0.2)],
    ids=["wide", "upright", "pole", "small", "tiny"],
)
def test_a_shape_scales_the_odds_of_every_class(width, height, factor):
    _, scores = polished([[0, 300 - height, width, 300]], [[0.5, 0.2, 1, 0]])
    expected = [factor / (factor + 1), factor / (factor + 4), 1, 0]
    assert scores.tolist() == [pytest.approx(expected)]


def test_boxes_are_ranked_after_their_shape_has_counted():
    tiny_box, car = [0, 290, 50, 300], [200, 200, 400, 300]
    xyxy, scores = polished([tiny_box, car], [[0.5], [0.25]])
    assert xyxy.tolist() == [car, tiny_box]
    assert scores[:, 0].tolist() == pytest.approx([0.25, 2**-0.45 / 6])


def test_a_crowd_gives_a_short_sorted_list_that_agreeing_views_leave_as_it_is():
    xyxy, scores = crowd(200)
    _, rows = merge_polished(xyxy, scores, (1100, 1100))
    assert rows.shape == (MOST_BOXES, 3)
    assert (rows.amax(1).diff() <= 0).all()
    assert 0 <= rows.min() <= rows.max() <= 1
    once, twice = (
        merge_polished(xyxy[:50].repeat(views, 1), scores[:50].repeat(views, 1), (1100, 1100))
        for views in (1, 2)
    )
    torch.testing.assert_close(twice, once)


def test_no_boxes():
    xyxy, scores = merge_polished(torch.empty(0, 4), torch.empty(0, 3), SIZE_HW)
    assert (xyxy.shape, scores.shape) == ((0, 4), (0, 3))


@pytest.mark.parametrize(
    ("recipe", "bottom"),
    [(Recipe(), 230), (usual_recipe("grounding-dino"), 230), (usual_recipe("owlvit"), 232.5)],
    ids=["saved earlier", "another detector", "owlvit"],
)
def test_only_new_calibrations_of_owlvit_are_polished(recipe, bottom):
    picture = np.zeros((375, 1242, 3), np.uint8)
    picture[tiny.ellipse((375, 1242), (1030, 170, 1130, 230))] = 255
    (found,) = predict(BrightSpot(), [picture], Mode.VANILLA, [0], True, recipe)
    assert found.xyxy.tolist() == [pytest.approx([1030, 170, 1130, bottom], abs=0.5)]
