"""The GPU gives the CPU's summaries, thresholds and figures, without leaving the device."""

import pytest
import torch

from cpviz.conformal.calibrator import calibrate
from cpviz.conformal.curves import risk_curve
from cpviz.conformal.rules.box_sets import BoxSets, Margins
from cpviz.conformal.shift.alarm import Alarm
from cpviz.conformal.shift.difficulty import Looks
from cpviz.conformal.shift.online import OnlineThreshold
from cpviz.conformal.summaries.boxes import summarise_boxes
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.scores import Score
from cpviz.core.choices import Shift
from tests.conformal import test_box_rules, test_pixel_rules
from tests.conformal.simulated import (
    correlated_boxes,
    evidence_of,
    for_boxes,
    noisy_pixels,
    overall,
)

pytestmark = pytest.mark.usefixtures("gpu")
RULES = {**test_pixel_rules.RULES, "box sets": for_boxes(BoxSets), "margins": for_boxes(Margins)}


def findings(rule, shift, device):
    if isinstance(rule, BoxSets):
        summary = correlated_boxes(40).to(device)
    else:
        maps, truth = noisy_pixels(size=(60, 80))
        summary = summarise_pixels(maps.to(device), truth.to(device), tuple(Score))
    noise = torch.rand(40, 9, generator=torch.Generator().manual_seed(0)).to(device)
    pictures = (20 * noise[:, :3, None, None] * (torch.arange(64).to(device) % 2)).byte()
    pictures = pictures.expand(2, -1, -1, 64, -1)
    signals = {
        "difficulty": rule.difficulty(summary, Looks(*pictures)),
        "embedding": noise,
        "reconstruction": 1 + noise[:, 0],
    }
    evidence = evidence_of(rule, summary, **signals)
    calibration = calibrate(rule, evidence, shift, tests=[evidence.signals])
    if shift is Shift.ONLINE:
        levels = OnlineThreshold(calibration, [0.2]).follow(*evidence.losses, evidence.signals)
    else:
        levels = calibration.levels([0.2], evidence.signals)[0]
    assert levels.device.type == calibration.total_loss.device.type == device
    assert not calibration.reach(0.2).unmet
    return overall(rule.meter(summary)(levels)) | {
        "aurc": risk_curve(rule, [summary]).aurc,
        "by class": float(rule.meter(summary)(levels).covered.mean()),
        "alarm": int(Alarm.fit(noise, noise[:, 0], evidence.unit).fires(-noise, noise[:, 1]).sum()),
    }


@pytest.mark.parametrize(
    ("name", "shift"),
    [*((name, Shift.NONE) for name in RULES), *(("sets", each) for each in Shift)],
)
def test_figures_equal_the_cpus(name, shift):
    on_cpu = findings(RULES[name], shift, "cpu")
    assert findings(RULES[name], shift, "cuda") == pytest.approx(on_cpu, abs=2e-3)


def test_misplaced_tensors_are_refused():
    values, index = torch.ones(3), torch.arange(3)
    with pytest.raises(RuntimeError, match="device"):
        values.cuda() + values
    with pytest.raises(RuntimeError, match="device"):
        values[index.cuda()]
    with pytest.raises(TypeError, match="numpy"):
        values.cuda().numpy()


def test_box_summaries_equal_the_cpus():
    xyxy, scores, truth = test_box_rules.XYXY, test_box_rules.SCORES, test_box_rules.TRUTH
    on_gpu = summarise_boxes(xyxy.cuda(), scores.cuda(), truth)
    assert on_gpu.device.type == "cuda"
    torch.testing.assert_close(
        on_gpu.to("cpu").columns, summarise_boxes(xyxy, scores, truth).columns
    )
