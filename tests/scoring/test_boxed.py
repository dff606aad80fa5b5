"""Failures, requirements and audits of boxes, once the frames are scored."""

import numpy as np
import pytest
import torch

from cpviz.analysis.audit import audit_labels
from cpviz.analysis.failures import hunt_failures, placed
from cpviz.analysis.requirements.checking import check_requirements
from cpviz.analysis.requirements.file import Requirement
from cpviz.core.choices import Task
from cpviz.core.objects import Objects
from cpviz.core.predictions import BoxPrediction
from cpviz.data.file_entries import FileEntry
from cpviz.evaluation.running import evaluate
from cpviz.scoring.boxed import Boxed, boxed_key
from cpviz.scoring.scorer import Shot
from tests.evaluation.experiments import experiment
from tests.streets import write_streets

FRAMES = 4


@pytest.fixture
def scored(tmp_path, model_runs):
    return evaluate(experiment(write_streets(tmp_path / "data", FRAMES), Task.DETECTION, splits=0))


def findings(evaluation):
    asked, scorer = evaluation.experiment, evaluation.sample.scorers[0]
    *_, found = hunt_failures(scorer, asked.data, None, None, evaluation.calibration, 0.5)
    loose = Requirement("Cars", ("car",), coverage=0.5, iou=0.1)
    [outcome] = check_requirements(asked.data, asked.source, [loose], 0.9).outcomes
    assert len(found.mistakes.items) == outcome.items == FRAMES
    tables = [each.to_csv() for each in vars(found.mistakes).values()]
    return tables, outcome.row(), audit_labels(asked).rows()


def test_they_read_no_picture_and_an_older_cache_reads_each_once(scored, tmp_path, monkeypatch):
    load, reads = FileEntry.load, []
    monkeypatch.setattr(FileEntry, "load", lambda entry: reads.append(entry) or load(entry))
    from_the_cache = findings(scored)
    assert not reads
    for entry in scored.sample.entries:
        key = boxed_key(scored.sample.scorers[0].key(Shot(entry)))
        (tmp_path / "cache" / "records" / key[:2] / key).unlink()
    assert findings(scored) == from_the_cache
    assert len(reads) == FRAMES


def test_a_record_of_other_boxes_is_summarised_anew(scored):
    scorer, (first, second) = scored.sample.scorers[0], map(Shot, scored.sample.entries[:2])
    right, mended = (placed(scorer, 1, first, scorer.record(each)) for each in (first, second))
    torch.testing.assert_close(mended.summary.columns, right.summary.columns, equal_nan=True)


_XYXY = np.array([[1, 2, 30, 40]], np.float32)
_WHOLE = Objects(
    _XYXY, np.array([2]), np.array([True]), np.array([1]), _XYXY + 5, 25 / 3, _XYXY[0, :1] / 3
)


@pytest.mark.parametrize(("objects", "boxes"), [(None, 2), (Objects.none(), 0), (_WHOLE, 2)])
def test_boxes_and_labels_come_back_exactly(objects, boxes):
    prediction = BoxPrediction(torch.rand(boxes, 4), torch.rand(boxes, 3), torch.zeros(0))
    Boxed(prediction, objects, (4 / 3, 10 / 7)).keep("key", 1)
    back = Boxed.kept("key")
    torch.testing.assert_close(vars(back.prediction), vars(prediction), rtol=0, atol=0)
    assert (back.scale, back.objects is None) == ((4 / 3, 10 / 7), objects is None)
    if objects is not None:
        np.testing.assert_equal(vars(back.objects), vars(objects))
