import re
from dataclasses import replace

import PIL.Image
import pytest
from playwright.sync_api import expect

from cpviz.analysis.notes import Notebook
from cpviz.api.datasets import experiment
from cpviz.core.choices import Task
from cpviz.evaluation.running import evaluate
from cpviz.render.export import report
from cpviz.render.export.report import build_report, write_report
from cpviz.render.export.report_frames import telling_frames
from cpviz.render.layers import ViewState
from tests.browser import watched_page
from tests.models import tiny
from tests.render.staged import MODEL_FOLDER, SCENES, stage

MARKUP = "</script><img src=x onerror=alert(1)> '\" {{ 7 * 7 }}"


def bookmarks(folder, *texts):
    notebook = Notebook(folder, SCENES)
    for entry, text in zip(SCENES.entries, texts, strict=False):
        notebook.save(entry, text, "clear", {})
    return notebook.notes()


def markers(page):
    """The last point of the first two charts."""
    read = "(charts) => charts.slice(0, 2).map(({ data }) => [data.at(-1).x[0], data.at(-1).y[0]])"
    return page.locator(".chart").evaluate_all(read)


def marked(result):
    places = ([result["kept_labelled"], result["risk"]], [1 - result.alpha, result["coverage"]])
    return list(map(pytest.approx, places))


def test_without_bookmarks_it_shows_typical_and_hard_test_frames(pixels):
    sample = pixels.evaluation.sample
    tested = [sample.entries[frame] for frame in sample.splits[0].test]
    ranked = sorted(tested, key=lambda each: float(pixels.inspect(each).metrics([0.1])["coverage"]))
    picks = telling_frames([pixels.evaluation], 0.1)
    assert [pick.shot.entry for pick in picks] == [ranked[len(ranked) // 2], *ranked[:4]]


def test_no_note_is_lost_and_no_folder_is_named(boxes, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_PICTURES", 1)
    notes = bookmarks(tmp_path, "first words", "second words", "third words")
    notes[0] = (replace(notes[0][0], name="elsewhere"), notes[0][1])
    page = build_report([boxes.evaluation], notes)
    assert page.count("data-blob=") == 1
    for words in ("first words", "second words", "third words", "not part of the data"):
        assert words in page
    assert MODEL_FOLDER not in page


@pytest.mark.browser
def test_the_report_works_offline_and_keeps_text_as_text(chromium, pixels, tmp_path):
    named = replace(SCENES, name=MARKUP)
    boxes = stage(named, Task.DETECTION, ("car", "truck", "person", MARKUP))
    path, evaluations = tmp_path / "report.html", [pixels.evaluation, boxes.evaluation]
    write_report(path, evaluations, bookmarks(tmp_path / "notes", MARKUP, "Größe"), ViewState(0.2))

    with watched_page(chromium, offline=True) as page:
        page.goto(path.as_uri())
        expect(page.locator(".chart .main-svg:first-child")).to_have_count(8)
        expect(page.locator("h1")).to_contain_text(MARKUP)
        expect(page.locator(".frames .note")).to_have_text([MARKUP, "Größe"])
        expect(page.locator("img")).to_have_count(2)
        expect(page.locator("dl").first).to_contain_text("20 frames of Generated scenes")

        viewer = page.locator("#viewer .viewer")
        measured = page.locator("[data-task=segmentation] .measured [data-figure=coverage]")
        opening, loosest = pixels.evaluation.results([0.2, 0.5])
        expect(measured).to_have_text(f"{opening['coverage']:.1%}")
        expect(page.locator(".columns table").first).to_contain_text(f"{opening['coverage']:.1%}")
        page.keyboard.press("ArrowRight")
        expect(viewer).to_have_attribute("data-frame", "generated-001")
        above, below = page.get_by_label("α", exact=True).all()
        above.press("End")
        expect(measured).to_have_text(f"{loosest['coverage']:.1%}")
        expect(page.locator("[data-alpha]:visible").first).to_contain_text(str(loosest.promise))
        assert markers(page) == marked(loosest)
        page.locator(".frames button").first.click()
        expect(viewer).to_have_attribute("data-frame", "generated-000")
        expect(page.locator(".alpha output")).to_have_text(["α = 0.5"] * 2)

        page.locator(".chart").first.scroll_into_view_if_needed()
        below.focus()
        page.keyboard.down("ArrowLeft")
        expect(page.locator(".chart").first).to_contain_text("α = 0.49")
        assert markers(page) == marked(*pixels.evaluation.results([0.49]))
        expect(page.locator(".alpha output")).to_have_text(["α = 0.49"] * 2)

        page.emulate_media(color_scheme="dark")
        expect(viewer).to_have_css("color-scheme", "dark")


@pytest.mark.browser
def test_a_classifiers_report_names_each_pictures_set(page, tmp_path):
    for seed in range(24):
        folder = tmp_path / "animals" / ("cat", "dog", "fox")[seed % 3]
        folder.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(tiny.picture(seed=seed)).save(folder / f"{seed}.png")
    model = tiny.save_classifier(tmp_path / "model")
    evaluation = evaluate(experiment(tmp_path / "animals", "classification", model=model))
    write_report(tmp_path / "report.html", [evaluation], state=ViewState(0.01))
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".note.left")).to_have_text(re.compile(r"^(cat|dog|fox)/\w+ \+1$"))
    expect(page.locator(".frame [data-figure=set_size]")).to_have_text("3.00")
