import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from cpviz.core.choices import Task
from cpviz.engine.notes import Notebook
from cpviz.render import report
from cpviz.render.layers import ViewState
from cpviz.render.report import build_report, write_report
from cpviz.render.report_frames import Subject, telling_frames
from tests.browser import watched_page
from tests.render.staged import SCENES, stage

MARKUP = "</script><img src=x onerror=alert(1)> '\" {{ 7 * 7 }}"


def bookmarks(folder, *texts):
    notebook = Notebook(folder, SCENES)
    for entry, text in zip(SCENES.entries, texts, strict=False):
        notebook.save(entry, text, "clear", {})
    return notebook.notes()


def test_without_bookmarks_it_shows_typical_and_hard_test_frames(pixels):
    findings = pixels.findings
    tested = [findings.plan.entries[frame] for frame in findings.splits[0].test]
    ranked = sorted(tested, key=lambda each: float(pixels.inspect(each).figures([0.1])["coverage"]))
    picks = telling_frames([Subject(findings)], 0.1)
    assert [pick.shot.entry for pick in picks] == [ranked[len(ranked) // 2], *ranked[:4]]


def test_no_note_is_lost_and_no_folder_is_named(boxes, staged_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_PICTURES", 1)
    notes = bookmarks(tmp_path, "first words", "second words", "third words")
    notes[0] = (replace(notes[0][0], name="elsewhere"), notes[0][1])
    page = build_report([boxes.findings], notes)
    assert page.count("data-blob=") == 1
    for words in ("first words", "second words", "third words", "not part of the data"):
        assert words in page
    assert staged_folder.name not in page


@pytest.mark.browser
def test_the_report_works_offline_and_keeps_text_as_text(chromium, pixels, tmp_path):
    named = replace(SCENES, name=MARKUP)
    boxes = stage(tmp_path, named, Task.DETECTION, ("car", "truck", "person", MARKUP))
    path, findings = tmp_path / "report.html", [pixels.findings, boxes.findings]
    write_report(path, findings, bookmarks(tmp_path / "notes", MARKUP, "Größe"), ViewState(0.2))

    with watched_page(chromium, offline=True) as page:
        page.goto(path.as_uri())
        expect(page.locator(".chart .main-svg:first-child")).to_have_count(7)
        expect(page.locator("h1")).to_contain_text(MARKUP)
        expect(page.locator(".frames .note")).to_have_text([MARKUP, "Größe"])
        expect(page.locator("img")).to_have_count(2)
        expect(page.locator("dl").first).to_contain_text("20 frames of Generated scenes")

        measured = page.locator("[data-task=segmentation] .measured [data-figure=coverage]")
        opening, loosest = pixels.findings.results([0.2, 0.5])
        expect(measured).to_have_text(f"{opening['coverage']:.1%}")
        expect(page.locator(".columns table").first).to_contain_text(f"{opening['coverage']:.1%}")
        page.keyboard.press("ArrowRight")
        expect(page.locator(".viewer")).to_have_attribute("data-frame", "generated-001")
        page.get_by_label("α", exact=True).press("End")
        expect(measured).to_have_text(f"{loosest['coverage']:.1%}")
        page.locator(".frames button").first.click()
        expect(page.locator(".viewer")).to_have_attribute("data-frame", "generated-000")
        expect(page.locator(".alpha output")).to_have_text("α = 0.5")

        page.emulate_media(color_scheme="dark")
        expect(page.locator(".viewer")).to_have_css("color-scheme", re.compile("dark"))
