import pytest
import torch

from cpviz.models.inference.merging import MOST_BOXES, discount_doubtful, merge_boxes

BOX = [0.0, 0, 100, 100]


def merged(xyxy, scores):
    xyxy, scores = merge_boxes(torch.tensor(xyxy), torch.tensor(scores))
    return xyxy.tolist(), scores


def crowd(count):
    generator = torch.Generator().manual_seed(0)
    corner, size = torch.rand(2, count, 2, generator=generator)
    xyxy = torch.cat([corner * 1000, corner * 1000 + 10 + size * 90], 1)
    return xyxy, torch.rand(count, 3, generator=generator)


def test_no_boxes():
    xyxy, scores = merge_boxes(torch.empty(0, 4), torch.empty(0, 3))
    assert (xyxy.shape, scores.shape) == ((0, 4), (0, 3))


def test_separate_boxes_are_only_sorted():
    xyxy, scores = merged([BOX, [90, 0, 190, 100]], [[0.25, 0.125], [0.125, 0.5]])
    assert xyxy == [[90, 0, 190, 100], BOX]
    assert scores.tolist() == [[0.125, 0.5], [0.25, 0.125]]


def test_copies_become_the_best_box_with_the_best_score_of_each_class():
    xyxy, scores = merged([[2, 0, 102, 100], BOX], [[0.125, 0.5], [0.75, 0.25]])
    assert (xyxy, scores.tolist()) == ([BOX], [[0.75, 0.5]])


@pytest.mark.parametrize(
    ("other", "share"),
    [([25, 0, 125, 100], 0.219), ([10, 10, 30, 30], 0.55)],
    ids=["overlapping", "part"],
)
def test_a_box_that_a_better_one_explains_is_lowered_but_stays(other, share):
    xyxy, scores = merged([BOX, other], [[0.8], [0.5]])
    assert xyxy == [BOX, other]
    assert scores[:, 0].tolist() == pytest.approx([0.8, 0.5 * share], abs=1e-3)


def test_a_person_in_front_of_a_car_keeps_its_score():
    _, scores = merged([BOX, [20, 0, 80, 100]], [[0.75, 0], [0, 0.5]])
    assert scores.tolist() == [[0.75, 0], [0, 0.5]]


def test_boxes_without_area_or_score_give_no_nan():
    _, scores = merged([[5.0, 5, 5, 5], [5, 5, 5, 5], BOX], [[0.5], [0], [0]])
    assert scores.tolist() == [[0.5], [0], [0]]


def test_a_crowd_gives_a_short_sorted_list_whatever_its_order():
    xyxy, scores = crowd(3000)
    boxes, rows = merge_boxes(xyxy, scores)
    assert rows.shape == (MOST_BOXES, 3)
    assert (rows.amax(1).diff() <= 0).all()
    assert 0 <= rows.min() <= rows.max() <= scores.max()
    torch.testing.assert_close(merge_boxes(xyxy.flip(0), scores.flip(0)), (boxes, rows))


def test_views_that_agree_change_nothing():
    xyxy, scores = crowd(50)
    repeated = merge_boxes(xyxy.repeat(8, 1), scores.repeat(8, 1))
    torch.testing.assert_close(repeated, merge_boxes(xyxy, scores))


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu():
    xyxy, scores = crowd(200)
    on_gpu = merge_boxes(xyxy.cuda(), scores.cuda())
    torch.testing.assert_close(on_gpu, merge_boxes(xyxy, scores), check_device=False)


def test_tiny_boxes_later_boxes_and_runner_up_classes_are_discounted():
    tiny, scores = [0.0, 0, 30, 12], torch.tensor([[0.8, 0.025], [0.5, 0.0]])
    xyxy, scores = discount_doubtful(torch.tensor([tiny, BOX]), scores)
    assert xyxy.tolist() == [BOX, tiny]
    assert scores.flatten().tolist() == pytest.approx([0.5 * 2**-0.2, 0, 0.8 / 4, 0.025 / 4 / 2])
    assert discount_doubtful(torch.empty(0, 4), torch.empty(0, 3))[1].shape == (0, 3)
