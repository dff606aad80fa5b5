"""The script in Chromium, against the backend."""

import re
from dataclasses import asdict

import numpy as np
import PIL.Image
import pytest
import torch
from playwright.sync_api import expect

from cpviz.conformal.rules import rules_for
from cpviz.core.choices import Task
from cpviz.evaluation.results import Result
from cpviz.render import palette
from cpviz.render.box_marks import FAINTNESS, STRONGEST_FEW
from cpviz.render.layers import Layer, ViewState
from cpviz.render.overlays import draw_overlay
from cpviz.render.palette import LIGHT, rgb
from cpviz.render.viewer.scene import Scene
from cpviz.scoring.scorer import Shot
from tests.browser import watched_page
from tests.render.canvas import Canvas
from tests.render.staged import BOX_CLASSES, ENTRY, SCENES, stage

pytestmark = pytest.mark.browser
SOME_ALPHAS = (0.01, 0.05, 0.065, 0.1, 0.2, 0.35, 0.5)
BOX_COLOURS = [colour.lower() for colour in palette.class_colours(BOX_CLASSES)]
_SETS_OF_BOXES = """() => {
  const { strong, faint } = viewer.stage.shown[0].boxes;
  return [...strong, ...faint].map((box) => box.set.toSorted());
}"""


def outlines(strokes, colours, dashed=False):
    """As xyxy, in the order of drawing."""
    chosen = (each for each in strokes if each["colour"] in colours and each["dashed"] == dashed)
    xywh = np.array([each["rectangle"] for each in chosen]).reshape(-1, 4)
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])


@pytest.mark.parametrize("method", rules_for(Task.SEGMENTATION))
def test_abstained_pixels_equal_the_backends(page, pixels, method):
    inspection = pixels.inspect(method=method)
    canvas = Canvas(page, Scene([inspection]), marked=True)
    shares = set()
    for alpha in SOME_ALPHAS:
        canvas.change(alpha=alpha)
        expected = inspection.decide(alpha).abstained.numpy()
        assert np.array_equal(canvas.abstained(), expected), alpha
        shares.add(expected.mean())
    assert len(shares) >= 4


@pytest.mark.parametrize("method", rules_for(Task.DETECTION))
def test_retained_boxes_equal_the_backends(page, boxes, method):
    inspection = boxes.inspect(method=method)
    canvas, xyxy = Canvas(page, Scene([inspection])), inspection.prediction.xyxy
    counts = set()
    for alpha in SOME_ALPHAS:
        strokes, decision = canvas.change(alpha=alpha), inspection.decide(alpha)
        retained = decision.retained.nonzero()[:, 0]
        strong, faint = retained[:STRONGEST_FEW], retained[STRONGEST_FEW:]
        drawn = xyxy[torch.cat([faint, strong.flip(0)])]
        np.testing.assert_allclose(outlines(strokes, BOX_COLOURS), drawn, atol=1.5)
        opacities = [each["opacity"] for each in strokes if each["colour"] in BOX_COLOURS]
        assert opacities.count(pytest.approx(FAINTNESS)) == len(faint)
        note = re.compile(f"{len(retained)} boxes retained" if len(faint) else "^$")
        expect(page.locator(".note.left")).to_have_text(note)
        if method == "margins":
            outer = outlines(strokes, BOX_COLOURS, dashed=True)[::-1]
            np.testing.assert_allclose(outer, decision.outer_xyxy[strong], atol=1.5)
        sets = page.evaluate(_SETS_OF_BOXES)
        assert sets == [row.nonzero()[:, 0].tolist() for row in decision.sets[retained]]
        objects = len(inspection.record.summary["object.xyxy"])
        missed = objects * (1 - float(inspection.metrics([alpha])["coverage"]))
        assert len(outlines(strokes, [palette.ERROR.lower()])) == round(missed)
        counts.add(int(decision.retained.sum()))
    assert len(counts) >= 3 and max(counts) > STRONGEST_FEW


@pytest.mark.parametrize("fill", [Layer.PREDICTION, Layer.ENTROPY, Layer.TRUTH, Layer.SET_SIZE])
def test_the_canvas_looks_like_the_overlay(page, pixels, fill):
    inspection, layers = pixels.inspect(), [fill, Layer.ABSTAINED, Layer.SILENT_ERRORS]
    canvas = Canvas(page, Scene([inspection]))
    state = ViewState(0.1, layers, tuple(zip(layers, (1, 0.8, 0.3), strict=True)))
    canvas.change(**asdict(state))
    if extra := {Layer.ENTROPY: "entropy", Layer.SET_SIZE: "grid"}.get(fill):
        canvas.await_extra(extra)
    overlay = draw_overlay([inspection], 0.1, layers, opacities=state.opacity_by_layer)
    differs = np.abs(canvas.picture().astype(int) - overlay).max(-1) > 12
    # The canvas counts sets from float16, and shows its unfilled pixels through a JPEG.
    assert differs.mean() < 0.005


def test_each_layer_that_is_on_has_its_own_opacity(page, pixels, boxes):
    canvas = Canvas(page, Scene([pixels.inspect(), boxes.inspect()]))
    canvas.change(layers=[])
    bare = canvas.picture()
    canvas.change(layers=["truth", "abstained", "silent-errors", "boxes", "dropped"], alpha=0.2)
    sliders = page.locator(".opacities label:visible")
    expect(sliders).to_have_count(0)
    page.get_by_role("button", name="Opacity").click()
    expect(sliders).to_have_text(["Truth", "Abstained", "Silent errors", "Boxes", "Dropped"])
    for slider in sliders.locator("input").all():
        before = canvas.picture()
        slider.press("Home")
        assert not np.array_equal(canvas.picture(), before)
    assert np.array_equal(canvas.picture(), bare)
    state = ViewState(**canvas.reports()[-1][1])
    assert dict(state.opacities) == dict.fromkeys(state.layers, 0)


def test_a_drag_repaints_at_once_and_reports_on_release(page, pixels):
    inspection, measured = pixels.inspect(), pixels.evaluation
    canvas = Canvas(page, Scene([inspection], evaluations=[measured]), marked=True)
    marker = page.locator("circle").get_attribute("cx")
    track = page.get_by_label("α", exact=True).bounding_box()
    page.mouse.move(track["x"] + track["width"] * 0.6, track["y"] + 5)
    page.mouse.down()
    page.mouse.move(track["x"], track["y"] + 5, steps=3)
    expect(page.locator(".standing")).to_have_text("Too few frames")
    page.mouse.move(track["x"] + track["width"], track["y"] + 5, steps=3)

    expect(page.locator(".alpha output")).to_have_text("α = 0.5")
    assert np.array_equal(canvas.abstained(), inspection.decide(0.5).abstained)
    coverages = (float(inspection.metrics([0.5])["coverage"]), measured.at(0.5)["coverage"])
    expect(page.locator("[data-figure=coverage]")).to_have_text([f"{c:.1%}" for c in coverages])
    expect(page.locator(".promise")).to_contain_text(inspection.promise(0.5).aim)
    assert page.locator("circle").get_attribute("cx") != marker
    assert canvas.reports() == []
    page.mouse.up()
    assert [(event, state["alpha"]) for event, state in canvas.reports()] == [("view", 0.5)]


def test_the_keyboard_reaches_alpha_layers_and_frames(page, pixels):
    canvas = Canvas(page, Scene([pixels.inspect()]))
    page.keyboard.press("ArrowRight")
    page.get_by_label("α", exact=True).press("ArrowLeft")
    page.get_by_role("button", name="Entropy").press("Enter")
    step, (_, lowered), (_, switched) = canvas.reports()
    assert step == ["step", 1]
    assert lowered["alpha"] == 0.095
    assert set(switched["layers"]) == {"entropy", "abstained", "boxes", "missed"}
    expect(page.locator(".legend")).to_contain_text("entropy from 0 to 2.94 nats")


def test_a_pixel_tells_its_set_probabilities_and_truth(page, pixels):
    inspection = pixels.inspect()
    canvas, decision = Canvas(page, Scene([inspection])), inspection.decide(0.1)
    classes, mask = inspection.scorer.labelling.classes, inspection.frame.mask
    candidates = ((decision.sets.sum(0) == 3) & torch.tensor(mask >= 0)).nonzero()
    y, x = candidates[(candidates[:, 1] - mask.shape[1] // 2).abs().argmin()].tolist()
    canvas.point_at(x, y)

    tooltip = page.locator(".tooltip")
    expect(tooltip).to_contain_text(f"Abstained: a set of 3{x}, {y}")
    probabilities = inspection.prediction.at(mask.shape)[:, y, x]
    members = [at for at in probabilities.argsort(descending=True) if decision.sets[at, y, x]]
    expect(tooltip.locator(".member .name")).to_have_text([classes[at] for at in members])
    shown = [float(each[:-1]) for each in tooltip.locator(".member .value").all_inner_texts()]
    assert shown == pytest.approx([100 * float(probabilities[at]) for at in members], abs=0.1)
    entropy = float(re.search(r"Entropy: ([\d.]+)", tooltip.inner_text())[1])
    assert entropy == pytest.approx(float(torch.special.entr(probabilities).sum()), abs=0.02)
    expect(tooltip).to_contain_text(f"True class: {classes[mask[y, x]]}")


def test_a_box_tells_its_score_set_and_match(page, boxes):
    inspection = boxes.inspect()
    canvas, prediction = Canvas(page, Scene([inspection])), inspection.prediction
    summary = inspection.record.summary
    box = int((summary["box.match"] >= 0).nonzero()[0])
    canvas.change(alpha=0.5, layers=["boxes"])
    canvas.point_at(*prediction.xyxy[box].view(2, 2).mean(0).int().tolist())
    score, top = prediction.scores[box].max(0)
    tooltip = page.locator(".tooltip")
    expect(tooltip).to_contain_text(f"Retained boxscore {score:.3f}{BOX_CLASSES[top]}")
    expect(tooltip).to_contain_text(f"Matches a true {BOX_CLASSES[top]}")


def test_a_thin_box_answers_on_its_outline_only(page, boxes):
    inspection = boxes.inspect()
    canvas, found = Canvas(page, Scene([inspection])), inspection.prediction
    canvas.change(alpha=0.5, layers=["dropped"])
    dropped = ~inspection.decide(0.5).retained
    xyxy, scores = found.xyxy[dropped], found.scores[dropped].amax(1)
    leftmost = xyxy[:, 0].argmin()
    left, top, _, bottom = xyxy[leftmost].int().tolist()
    canvas.point_at(left, (top + bottom) // 2)
    expect(page.locator(".tooltip")).to_contain_text("Dropped box")
    shown = float(page.locator(".heading span").inner_text().split()[1])
    assert shown == pytest.approx(float(scores[leftmost]), rel=0.05)
    canvas.point_at(left + 5, (top + bottom) // 2)
    expect(page.locator(".tooltip")).to_be_hidden()


def test_a_card_leads_with_its_headline_and_the_slider_marks_its_limit(page, pixels):
    promise = (inspection := pixels.inspect()).promise(0.1)
    Canvas(page, Scene([inspection], evaluations=[pixels.evaluation]))
    expect(page.locator(".headline")).to_have_text(promise.headline)
    expect(details := page.get_by_text(promise.details)).to_be_hidden()
    page.locator("summary").press("Enter")
    page.evaluate("viewer.setTheme('dark')")
    expect(details).to_be_visible()
    expect(page.locator("summary")).to_be_focused()

    # Twenty frames certify α = 1/21 and more.
    mark = page.get_by_title("cannot certify segmentation at α = 0.045 or less").bounding_box()
    ticks = [page.locator(".ticks").get_by_text(each, exact=True) for each in ("0.03", "0.05")]
    low, high = (box["x"] + box["width"] / 2 for box in (each.bounding_box() for each in ticks))
    assert (low + high) / 2 < mark["x"] < high


def test_a_card_is_red_only_where_its_promise_is_broken(page, pixels, monkeypatch):
    monkeypatch.setattr(Result, "broken", property(lambda result: result.alpha == 0.2))
    canvas = Canvas(page, Scene([pixels.inspect()], evaluations=[pixels.evaluation]))
    for alpha, colour in ((0.2, LIGHT.bad), (0.3, LIGHT.good), (0.01, LIGHT.warning)):
        canvas.change(alpha=alpha)
        expect(page.locator(".standing")).to_have_css("background-color", f"rgb{rgb(colour)}")
        assert page.locator(".gap").text_content().startswith("Missed") == (alpha == 0.2)


def test_a_wipe_shows_each_scene_on_its_side(page, pixels):
    sides = [pixels.inspect(method=method) for method in ("entropy", "sets")]
    scenes = [
        Scene([each], caption) for each, caption in zip(sides, ("Theirs", "Ours"), strict=True)
    ]
    canvas = Canvas(page, *scenes, marked=True)
    expect(page.locator(".caption")).to_have_text(["Theirs", "Ours"])
    expect(page.locator(".standing")).to_have_text(["No guarantee", "Guaranteed"])
    canvas.point_at(canvas.shape[1] // 2, 40)
    page.mouse.down()
    canvas.point_at(80, 40)
    page.mouse.up()

    page.wait_for_function("reports.length")
    [(_, state)] = canvas.reports()
    edge = round(state["wipe"] * canvas.shape[1])
    assert edge == pytest.approx(80, abs=1)
    left, right = (each.decide(0.1).abstained.numpy() for each in sides)
    assert np.array_equal(canvas.abstained(), np.hstack([left[:, :edge], right[:, edge:]]))
    expect(page.locator(".wipe")).not_to_be_focused()
    page.keyboard.press("ArrowRight")
    assert canvas.reports()[-1] == ["step", 1]


def test_zoom_keeps_the_pixel_under_the_pointer_and_a_drag_pans(page, pixels):
    canvas, place = Canvas(page, Scene([pixels.inspect()])), page.locator(".heading span")
    canvas.point_at(100, 40)
    page.mouse.wheel(0, -500 * np.log(4))
    page.wait_for_selector(".zoomed")
    expect(place).to_have_text("100, 40")
    page.mouse.down()
    canvas.point_at(140, 40)
    page.mouse.up()
    canvas.point_at(100, 40)
    expect(place).to_have_text("90, 40")
    page.keyboard.press("0")
    expect(place).to_have_text("100, 40")


def test_fingers_tap_and_pinch(chromium, pixels):
    with watched_page(chromium, has_touch=True) as page:
        Canvas(page, Scene([pixels.inspect()]))
        page.locator("canvas").tap(position={"x": 150.5, "y": 40.5})
        expect(page.locator(".tooltip")).to_contain_text("Entropy")
        area, session = page.locator("canvas").bounding_box(), page.context.new_cdp_session(page)
        for kind, half_span in (("touchStart", 20), ("touchMove", 40), ("touchMove", 60)):
            xs = (area["x"] + 150 + side * half_span for side in (-1, 1))
            fingers = [{"x": x, "y": area["y"] + 40} for x in xs]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        page.wait_for_function("Math.abs(viewer.stage.viewport.zoom - 3) < 0.1")


def test_a_prediction_without_a_calibration_promises_nothing(page, pixels, boxes):
    parts = [each.scorer.scored(Shot(ENTRY)) for each in (pixels, boxes)]
    canvas = Canvas(page, Scene(parts), marked=True)
    assert len(outlines(canvas.change(alpha=0.2), BOX_COLOURS)) == STRONGEST_FEW
    canvas.change(layers=["prediction", "abstained"])
    assert not canvas.abstained().any()
    expect(page.locator(".card p")).to_contain_text(["Not calibrated yet"] * 2)
    shown = page.locator(".toolbar [aria-pressed]:visible")
    expect(shown).to_have_text(["Prediction", "Entropy", "Truth", "Boxes", "Objects"])
    canvas.point_at(150, 50)
    expect(page.locator(".tooltip")).to_contain_text("Entropy")


def test_names_stay_text(page):
    name = "<img src=x onerror=alert(1)>"
    staged = stage(SCENES, Task.DETECTION, ("car", "truck", "person", name))
    inspection = staged.inspect()
    canvas = Canvas(page, Scene([inspection], "<b>left</b>"), Scene([inspection], "<i>right"))
    canvas.change(alpha=0.01, layers=["boxes"], wipe=1)
    canvas.point_at(*inspection.prediction.xyxy[0].view(2, 2).mean(0).int().tolist())
    expect(page.locator(".tooltip")).to_contain_text(name)
    expect(page.locator(".caption")).to_have_text(["<b>left</b>", "<i>right"])
    expect(page.locator("img, i, b b")).to_have_count(0)


def test_the_view_saves_as_a_png(page, pixels):
    canvas = Canvas(page, Scene([pixels.inspect()]), marked=True)
    with page.expect_download() as download:
        page.get_by_label("Save this view as PNG").click()
    assert download.value.suggested_filename == "generated-000-alpha-0.1.png"
    saved, (height, width) = PIL.Image.open(download.value.path()), canvas.shape
    assert saved.format == "PNG" and saved.width == 2 * width and saved.height > 2 * height
    marked = (np.array(saved)[: 2 * height : 2, ::2, :3] == (255, 0, 255)).all(-1)
    assert np.array_equal(marked, canvas.abstained())
