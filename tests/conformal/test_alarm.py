import pytest
import torch

from cpviz.conformal.shift.alarm import Alarm, fires_after
from cpviz.core.choices import DEFAULT_MODELS, Mode, Shift, Task
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.calibration_file import load_calibration
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.selection import shipped_path
from cpviz.scoring.scorer import Shot
from tests.models.real import real_folder

CRISP, FADED = torch.tensor([0.3]), torch.tensor([0.1])


def frames(count, spread=1.0, seed=0):
    return 30 + spread * torch.randn(count, 64, generator=torch.Generator().manual_seed(seed))


def fit(embeddings, **options):
    count = len(embeddings)
    return Alarm.fit(embeddings, CRISP.expand(count), torch.arange(count), **options)


def rate(alarm, embeddings, edges):
    return float(alarm.fires(embeddings, edges).float().mean())


def test_about_2_percent_of_familiar_frames_pass_the_limit():
    draws = frames(40 * 300).split(300)
    assert 0.01 < sum(rate(fit(each[:100]), each[100:], FADED) for each in draws) / 40 < 0.035


def test_a_frame_that_kept_its_contrast_must_be_stranger():
    alarm, other_street, alien = fit(frames(100)), frames(100, 1.4, 1), frames(100, 4, 2)
    assert rate(alarm, other_street, FADED) > 0.7
    assert (rate(alarm, other_street, CRISP), rate(alarm, alien, CRISP)) == (0, 1)


def test_a_feature_counts_by_its_own_spread_but_a_dead_one_does_not_decide():
    spread = torch.tensor([2.0] * 16 + [0.1] * 47 + [0])
    alarm, new = fit(frames(100, spread)), frames(100, spread, 1)
    assert rate(alarm, new + 3 * (torch.arange(64) == 20), CRISP) == 1
    assert rate(alarm, new + (spread == 0) * 0.1, CRISP) == 0


def test_a_calibration_on_a_drive_finds_only_faded_frames_strange():
    alarm, elsewhere = fit(frames(100, 0.1), independent=False), frames(100, 1, 1)
    assert (rate(alarm, elsewhere, CRISP), rate(alarm, elsewhere, FADED)) == (0, 1)


def test_weather_that_calibrated_does_not_lower_the_usual_contrast():
    edges, unit = torch.tensor([0.3, 0.05, 0.05]).repeat(20), torch.arange(60) // 3
    assert Alarm.fit(frames(60), edges, unit).faded_below == fit(frames(20)).faded_below


def test_it_takes_19_frames():
    assert [rate(fit(frames(count)), -frames(1), FADED) for count in (1, 18, 19)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("strange", "expected"),
    [
        (".x..xx.x.xx.", "............"),
        ("..xxx.xx.x.xxx.x", "....xxxxxxxxxxxx"),
        (".xxx............", "...xxxxxxxxxx..."),
        ("xxxx", "xxxx"),
        ("x...", "x..."),
    ],
)
def test_runs_of_frames_raise_and_hold_the_alarm(strange, expected):
    flags = [each == "x" for each in strange]
    assert "".join(".x"[fires_after(flags[: at + 1])] for at in range(len(flags))) == expected


@pytest.mark.weights
@pytest.mark.parametrize(
    ("task", "clear", "fog"),
    [
        (
            Task.SEGMENTATION,
            {"kitti_object": ["000030", "000058"], "kitti_tracking": ["0000/000116"]},
            ["foggy-099", "mist-002", "foggy-004"],
        ),
        (
            Task.DETECTION,
            {"kitti_semantics": ["000133_10"], "kitti_tracking": ["0000/000004"]},
            ["mist-124", "haze-094"],
        ),
    ],
)
def test_shipped_alarms_spare_clear_kitti_and_fire_in_real_fog(real_data, task, clear, fog):
    """Each set's strangest clear frames, and fog from its most familiar 5%, stand for the rest."""
    real_folder(DEFAULT_MODELS[task])
    shipped = [
        load_calibration(shipped_path(task, Mode.VANILLA, shift))
        for shift in (Shift.NONE, Shift.ADAPTIVE)
    ]
    for folder, names in (clear | {"dawn_fog": fog}).items():
        data = open_dataset(real_data / folder)
        scorer, entries = shipped[0].scorer(data), {each.name: each for each in data.entries}
        for name in names:
            scored = scorer.scored(Shot(entries[name]))
            found = [Inspection.of(scored, each).alarm for each in shipped]
            assert found == [folder == "dawn_fog"] * 2, name
