import json
from dataclasses import replace

import numpy as np
import pytest

from cpviz.conformal.metrics import Estimate
from cpviz.conformal.rules import rules_for
from cpviz.core.choices import Task
from cpviz.core.predictions import PixelPrediction
from cpviz.evaluation.calibration import Role
from cpviz.evaluation.results import frame_gap
from cpviz.evaluation.verdicts import Standing
from cpviz.render.layers import ALPHAS, Layer, ViewState
from cpviz.render.overlays import draw_overlay
from cpviz.render.viewer.blob import pack
from cpviz.render.viewer.memo import Memo
from cpviz.render.viewer.payload import scene_payload
from cpviz.render.viewer.payload_boxes import box_payload
from cpviz.render.viewer.payload_pixels import pixel_payload
from cpviz.render.viewer.readouts import frame_readout
from cpviz.render.viewer.scene import Scene
from cpviz.scoring.records import Record
from cpviz.weather import Weather
from tests.render.staged import SCENES


@pytest.mark.parametrize("method", rules_for(Task.SEGMENTATION))
def test_the_table_gives_the_backends_abstention_at_every_alpha(pixels, method):
    inspection = pixels.inspect(SCENES.entries[3], method)
    payload = pixel_payload(inspection)
    for stop, alpha in enumerate(ALPHAS):
        decision = inspection.decide(alpha)
        assert np.array_equal(
            payload["abstains"][stop, payload["code"]], decision.abstained.ravel()
        )
    assert np.array_equal(payload["top"], decision.top.ravel())


def test_class_sets_can_abstain_again_as_alpha_rises(pixels):
    """The reason why a pixel's code is not just the α at which it stops abstaining."""
    inspection = pixels.inspect(method="class-sets")
    assert (np.diff(pixel_payload(inspection)["abstains"].astype(int), axis=0) > 0).any()


def test_a_prediction_at_the_frames_size_is_left_as_it_was(pixels):
    inspection = pixels.inspect()
    full = inspection.prediction.at(inspection.frame.image.shape[:2])
    prediction = PixelPrediction(full.clone(), inspection.prediction.embedding)
    pixel_payload(replace(inspection, prediction=prediction))
    assert prediction.probabilities.equal(full)


def test_equal_scenes_share_a_blob_and_other_scenes_do_not(pixels):
    def blob(inspection):
        return scene_payload(Scene([inspection]))["blob"]

    first = pixels.inspect()
    assert blob(replace(first, calibration=pixels.evaluation.calibration)) is blob(first)
    others = (
        pixels.inspect(SCENES.entries[1]),
        pixels.inspect(method="abstain"),
        pixels.borrowed(),
    )
    assert len({blob(each) for each in (first, *others)}) == 4


def test_each_alpha_has_the_engines_promise(pixels):
    for inspection in (pixels.inspect(), pixels.borrowed()):
        for alpha, shown in zip(ALPHAS, frame_readout(inspection)["promises"], strict=True):
            promise = inspection.promise(alpha)
            assert shown["standing"] == promise.standing
            assert promise.reason in shown["text"] and promise.aim in shown["text"]


@pytest.mark.parametrize(
    ("coverage", "line", "tone"),
    [
        (0.91, "", "good"),
        (0.8996, "", "good"),
        (0.89, "89.0% on", "good"),
        (0.85, "Missed:", "error"),
    ],
)
def test_only_chance_is_excused_and_only_a_broken_promise_is_red(pixels, coverage, line, tone):
    kept = pixels.evaluation.at(0.1)
    figures = kept.figures | {
        "coverage": Estimate(coverage, (coverage - 0.02, coverage + 0.02), ())
    }
    result = replace(kept, figures=figures)
    assert (result.gap()[: len(line) or None], result.tone) == (line, tone)
    lacking = replace(kept.promise, standing=Standing.UNREACHABLE, rules_nothing_out=True)
    never_made = replace(result, promise=lacking)
    assert (never_made.gap(), never_made.tone) == ("", "warning")


def relabelled(inspection, mask):
    frame = replace(inspection.frame, mask=mask)
    [record] = Record.of(inspection.scorer.labelling, [frame], [inspection.prediction])
    return replace(inspection, frame=frame, record=record)


def test_a_frame_below_its_guarantee_says_why_both_are_true(pixels):
    worst = relabelled(own := pixels.inspect(), np.roll(own.frame.mask, 20, 0))
    coverages = worst.metrics(ALPHAS)["coverage"].tolist()
    gaps = frame_readout(worst)["gaps"]
    for alpha, coverage, gap in zip(ALPHAS, coverages, gaps, strict=True):
        below = max(coverage, round(coverage, 3)) < round(1 - alpha, 3)
        assert gap.startswith(f"{coverage:.1%}") == (below and worst.promise(alpha).holds)
    assert any(gaps) and not frame_gap(pixels.borrowed().promise(0.1), 0.1, 0.5)


def test_a_frame_that_calibrated_is_not_said_to_while_it_is_unfamiliar(pixels):
    inspections = map(pixels.inspect, SCENES.entries)
    own = next(each for each in inspections if each.role is Role.CALIBRATED)
    assert "helped to calibrate" in frame_readout(own)["detail"]
    foggy = replace(own, shot=replace(own.shot, weather=Weather("fog", 5)))
    vars(foggy)["alarm"] = True
    readout = frame_readout(foggy)
    assert readout["detail"] == "this frame is unfamiliar"
    assert readout["promises"][-1]["standing"] is Standing.NO_GUARANTEE


def test_figures_of_another_method_are_not_shown(pixels):
    def shown(method):
        scene = Scene([pixels.inspect(method=method)], evaluations=[pixels.evaluation])
        return list(scene_payload(scene)["measured"])

    assert (shown("sets"), shown("entropy")) == ([Task.SEGMENTATION], [])


@pytest.mark.parametrize("method", rules_for(Task.DETECTION))
def test_a_frame_with_no_boxes_and_no_labels_can_be_shown(boxes, method):
    inspection = boxes.inspect(method=method)
    frame, found = replace(inspection.frame, objects=None), inspection.prediction
    nothing = replace(found, xyxy=found.xyxy[:0], scores=found.scores[:0])
    [record] = Record.of(inspection.scorer.labelling, [frame], [nothing])
    empty = replace(inspection, frame=frame, prediction=nothing, record=record)
    payload = box_payload(empty)
    assert (payload["xyxy"].size, payload["matches"], any(payload["notes"])) == (0, None, False)
    assert [each["texts"][0] for each in frame_readout(empty)["columns"]][:3] == ["–", "0", "–"]
    assert np.array_equal(draw_overlay([empty], 0.01, list(Layer)), frame.image)


def test_a_blob_points_to_aligned_arrays():
    content = pack({"odd": b"abc", "nested": [np.array([1.5, 2], np.float32)]})
    length = int.from_bytes(content[:4], "little")
    [pointer] = json.loads(content[4 : 4 + length])["nested"]
    start = 4 + length + pointer["offset"]
    assert start % 4 == 0
    assert np.frombuffer(content, pointer["array"], pointer["length"], start).tolist() == [1.5, 2]


def test_a_memo_forgets_what_was_used_longest_ago():
    memo = Memo(4, len)
    for key in "abac":
        memo.get(key, lambda: "xx")
    assert memo.get("a", lambda: "new") == "xx"
    assert memo.get("b", lambda: "new") == "new"


def test_a_view_state_is_put_in_order():
    assert {0.01, 0.05, 0.1, 0.2, 0.5} <= set(ALPHAS)
    state = ViewState(0.333, ["missed", "unknown", "entropy"])
    assert state == ViewState(0.33, (Layer.ENTROPY, Layer.MISSED))
    state = ViewState(opacities=[["missed", 0.5], ["boxes", 1], ["truth", 0]])
    assert {state} == {ViewState(opacities=((Layer.TRUTH, 0), (Layer.MISSED, 0.5)))}
