"""The share that abstains is of the whole frame, wherever it is shown."""

import json
import zlib
from dataclasses import replace

import pytest

from cpviz.analysis.failures import Ranking
from cpviz.analysis.mistakes import Mistakes
from cpviz.analysis.requirements.counting import Counts
from cpviz.analysis.requirements.file import Requirement
from cpviz.core.classes import CITYSCAPES, VOID
from cpviz.render.export.prediction_files import _frame_files
from cpviz.render.layers import ALPHAS
from cpviz.render.viewer.payload import _scene_blobs
from cpviz.scoring.records import Record
from tests.evaluation.mistaken import failures_of

ALPHA = 0.3


def partly_labelled(inspection):
    """Most of what abstains loses its label."""
    mask = inspection.frame.mask.copy()
    mask[:70][inspection.decide(ALPHA).abstained.numpy()[:70]] = VOID
    frame = replace(inspection.frame, mask=mask)
    [record] = Record.of(inspection.scorer.labelling, [frame], [inspection.prediction])
    return replace(inspection, frame=frame, record=record)


@pytest.mark.parametrize("method", ["sets", "entropy"])
def test_the_screen_predict_evaluate_failures_and_requirements_agree(pixels, method):
    inspection = partly_labelled(pixels.inspect(method=method))
    striped = float(inspection.decide(ALPHA).abstained.float().mean())
    _, predicted = _frame_files(inspection, ALPHA, [])
    assert (predicted["abstained"], 1 - predicted["kept"]) == pytest.approx((striped, striped))

    content = zlib.decompress(_scene_blobs([inspection]).first.content)
    [readout] = json.loads(content[4 : 4 + int.from_bytes(content[:4], "little")])["readouts"]
    shown = {each["figure"]: each["texts"][ALPHAS.index(ALPHA)] for each in readout["columns"]}
    assert shown["abstained"] == f"{striped:.1%}"

    # The others read a lattice of the same pixels.
    measured = {name: float(each) for name, each in inspection.metrics([ALPHA]).items()}
    assert measured["abstained"] == pytest.approx(striped, abs=0.02)
    assert measured["kept"] == pytest.approx(1 - measured["abstained"])
    assert 1 - measured["kept_labelled"] < striped - 0.1
    summary, levels = inspection.record.summary, inspection.levels([ALPHA])
    mistakes = Mistakes.of(inspection.calibration.rule, summary, levels, [0])
    failures = failures_of(mistakes, classes=CITYSCAPES)
    assert failures.ranked(Ranking.ABSTAINED)[0][1] == pytest.approx(measured["abstained"], 1e-4)
    if method == "sets":
        counts = Counts(Requirement("all"), tuple(range(len(CITYSCAPES))), None, frozenset())
        counts.add(0, summary)
        level = levels[:, None, :1].expand(1, 1, levels.shape[1])
        at_one_level = inspection.calibration.rule.meter(summary)(level).metrics["abstained"]
        assert counts.rows[0].cost[levels[0, 0]] == pytest.approx(
            float(at_one_level.values()), 1e-4
        )
