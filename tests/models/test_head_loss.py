import pytest
import torch

from cpviz.core.classes import VOID
from cpviz.models.training.head_loss import GroupLoss

CLASSES = ("road", "sky", "car", "truck", "person", "bicycle")
LOSS = GroupLoss(CLASSES, torch.device("cpu"))


def best_probabilities(*labels):
    """What the loss teaches for pixels that look alike and have these labels."""
    logits = torch.zeros(len(CLASSES), requires_grad=True)
    optimiser = torch.optim.LBFGS([logits], max_iter=60, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        probabilities = logits.softmax(0)[None, :, None, None].expand(1, -1, 1, len(labels))
        loss = LOSS(probabilities, torch.tensor([[labels]]), torch.ones(1, len(CLASSES)))
        loss.backward()
        return loss

    optimiser.step(closure)
    return logits.softmax(0).tolist()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ((1, VOID), [0, 1, 0, 0, 0, 0]),
        ((2,), [0, 0, 1.015 / 1.03, 0.015 / 1.03, 0, 0]),
        ((4,), [0, 0, 0, 0, 0.75, 0.25]),
        ((0, 0, 0, 0, 0, 0, 5), [0.5, 0, 0, 0, 0.125, 0.375]),
    ],
    ids=["static", "vehicle", "person", "one person weighs as six others"],
)
def test_doubt_stays_inside_a_group(labels, expected):
    assert best_probabilities(*labels) == pytest.approx(expected, abs=1e-3)


def test_a_rarer_group_weighs_more():
    labels = torch.tensor([0] * 50 + [1] * 40 + [2] * 9 + [4] + [VOID] * 30)
    shares = torch.tensor([0.9, 0.9, 0.09, 0.09, 0.01, 0.01])
    torch.testing.assert_close(LOSS.class_weights(labels), shares**-0.3)
