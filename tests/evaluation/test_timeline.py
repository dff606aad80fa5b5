from dataclasses import replace

import av
import pytest
import torch

import cpviz
from cpviz.analysis.timeline import Drive
from cpviz.conformal.shift.alarm import Alarm
from cpviz.conformal.shift.online import OnlineThreshold
from cpviz.core.choices import Task
from cpviz.core.progress import no_progress
from cpviz.data.layouts import open_dataset
from cpviz.data.scenes import generated_drive
from cpviz.evaluation.running import evaluate
from cpviz.render.charts.sequence import timeline_chart, timeline_table
from cpviz.render.export.footage import Reel, export_drive
from cpviz.render.layers import ViewState
from cpviz.scoring.records import Record
from cpviz.weather import Weather
from tests.evaluation.experiments import experiment
from tests.streets import write_streets

TASK = Task.SEGMENTATION
ALPHAS = (0.2, 0.4)


@pytest.fixture
def drive(tmp_path):
    data = open_dataset(write_streets(tmp_path, 11))
    evaluation = evaluate(experiment(data, splits=0))
    entries = [replace(each, position=at) for at, each in enumerate(data.entries)]
    return Drive(entries, [(evaluation.sample.scorers[0], evaluation.calibration)], ALPHAS)


def test_weather_rolls_in():
    drive = Drive(generated_drive(11).entries, [], ALPHAS, Weather("fog", 4), rolls_in=True)
    weathers = [drive.shot(index).weather for index in range(11)]
    assert [each and each.severity for each in weathers] == [
        *(None, None, None),
        *(0.8, 1.6, 2.4, 3.2, 4, 4, 4, 4),
    ]
    assert replace(drive, rolls_in=False).shot(0).weather == Weather("fog", 4)


def test_nothing_is_guaranteed_along_a_drive(drive):
    elsewhere = replace(drive, entries=generated_drive(2, (64, 48)).entries)
    assert [each.promise(0.4).holds for _, (_, [each]) in elsewhere.follow(2)] == [False, False]


def test_a_drive_its_parts_and_predict_raise_the_alarm_on_the_same_runs(drive, monkeypatch):
    data = generated_drive(16, (64, 48))
    drive, [(scorer, calibration)] = replace(drive, entries=data.entries), drive.models
    strange = [scorer.scored(drive.shot(at)).record.embedding for at in (2, 3, 4, 13, 15)]
    monkeypatch.setattr(
        Alarm, "fires", lambda _, embedding, edges: any(map(embedding.equal, strange))
    )
    expected = [False] * 4 + [True] * 10 + [False] * 2
    assert [moment.alarm for _, (moment, _) in drive.follow(16)] == expected
    assert [each.alarm for each in cpviz.Predictor(calibration).inspect(data)] == expected
    moment, [held] = dict(drive.follow(16, start=13))[13]
    assert moment.alarm and held.situation.alarm
    last = scorer.scored(drive.shot(15))
    assert drive.inspect(last, None).alarm
    assert not drive.inspect(last, dict(drive.follow(16, start=15))[15][0]).alarm


def test_only_independent_frames_give_the_alarm_a_margin(drive, tmp_path):
    along = evaluate(experiment(generated_drive(3, (64, 48)), splits=0))
    cpviz.Predictor(along.calibration).save(tmp_path / "saved")
    alarm, [record] = cpviz.load(tmp_path / "saved").calibration.alarm, along.batches
    assert (float(drive.models[0][1].alarm.margin), float(alarm.margin)) == (2, float("inf"))
    assert alarm.faded_below == 0.65 * record.looks.edges.median()


def test_online_thresholds_are_those_of_the_whole_sequence(drive):
    inspections = [each for _, (_, [each]) in replace(drive, online=True).follow(11, start=6)]
    record, calibration = (
        Record.join([each.record for each in inspections]),
        drive.models[0][1].thresholds,
    )
    signals = record.signals(calibration.rule, calibration.shift, "conv")
    expected = OnlineThreshold(calibration, ALPHAS).follow(
        calibration.rule.losses(record.summary), signals
    )
    assert torch.equal(torch.stack([each.levels(ALPHAS) for each in inspections], 1), expected)
    assert len(expected[1].unique(dim=0)) > 1
    assert "long run" in inspections[-1].promise(0.4).reason


def test_a_reel_holds_its_own_frames_and_survives_a_bad_one(drive, tmp_path):
    (tmp_path / "training/image_2/000005_10.png").write_bytes(b"no picture")
    reel = Reel(range(3, 7))
    reel.fill(replace(drive, online=True), ViewState(0.4), no_progress)
    assert (list(reel.pictures), list(reel.moments)) == ([3, 4, 5, 6], [3, 5, 6])
    assert "000005_10.png" in reel.skipped[0]
    timeline = timeline_table(drive.entries, reel.moments, 1)
    assert list(timeline)[2:] == ["pixel coverage", "abstained", "severity", "alarm"]
    assert timeline[["frame", "seconds"]].values.tolist() == [[4, 0.3], [6, 0.5], [7, 0.6]]
    assert timeline["pixel coverage"][0] == float(reel.moments[3].metrics[TASK]["coverage"][1])
    chart = timeline_chart(timeline, [0.3, 0.4, 0.5, 0.6, 0.7], 0.5, 0.4)
    assert (chart.layout.shapes[-1].x0, chart.data[0].customdata) == (0.5, (4, 6, 7))


@pytest.mark.parametrize(("every", "frames"), [(1, 11), (4, 3)])
def test_the_video_lasts_as_long_as_the_drive(drive, tmp_path, every, frames):
    export_drive(tmp_path / "drive.mp4", replace(drive, every=every), ViewState(0.4), no_progress)
    with av.open(str(tmp_path / "drive.mp4")) as video:
        assert [(each.width, each.height) for each in video.decode(video=0)] == [(64, 48)] * frames
        assert video.duration / av.time_base == 1.1
