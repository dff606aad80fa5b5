import json
import re

import pytest
from playwright.sync_api import expect
from streamlit.runtime.uploaded_file_manager import DeletedFile

import cpviz
from cpviz.dashboard.pages import requirements, requirements_form
from cpviz.dashboard.server import hosting
from cpviz.dashboard.widgets.gallery import Card
from tests.dashboard.harness import button, charts, open_page, rerun, settle, shown_text
from tests.dashboard.test_analysis_browser import download

BOXES = {"task": "detection", "limit": 10}
FILE = b"""data = "elsewhere"
task = "detection"
model = "nobody/nothing"
[[require]]
name = "<i>Tight</i>"
classes = ["car"]
iou = 0.99
coverage = 0.9
"""


def field(app, label):
    [found] = [each for each in app.number_input if each.label == label]
    return found


@pytest.mark.usefixtures("listed")
def test_the_form_edits_adds_and_removes():
    app = settle(open_page("requirements", task="segmentation", limit=10))
    field(app, "Found, at least").set_value(0.35)
    field(app, "Abstained, at most").set_value(0.4)
    app = settle(rerun(button(app, "Check").click()))
    assert "at least 35% found, at most 40% abstained" in shown_text(app)
    assert "Frames with missed pixels" in str([each.value for each in app.html])
    assert (len(app.image) > 0, shown_text(app, "error")) == (True, "")
    [allowed] = charts(app)["Misses and cost"]["layout"]["shapes"]
    assert (allowed["x1"], allowed["y1"]) == (0.4, 0.65)
    app = settle(rerun(button(app, "Add another").click()))
    assert "(every class: at least 80% found)" in shown_text(app)
    field(app, "Found, at least").set_value(0)
    assert "coverage must be" in shown_text(rerun(button(app, "Check").click()), "error")
    assert "every class" not in shown_text(settle(rerun(button(app, "Remove").click())))


@pytest.mark.usefixtures("listed")
def test_a_visitors_file_opens_nothing_that_it_names(monkeypatch):
    monkeypatch.setattr(hosting, "is_local_user", lambda: False)
    app = open_page("requirements", **BOXES)
    assert "not TOML" in shown_text(rerun(app.file_uploader[0].upload("a.toml", b"\xff")), "error")
    app = settle(rerun(app.file_uploader[0].upload("mine.toml", FILE)))
    assert "<i>Tight</i>: not met." in shown_text(app)
    assert "confidence, on street." in shown_text(app)
    made = []
    monkeypatch.setattr(requirements, "Card", lambda *a, **k: made.append(a) or Card(*a, **k))
    [missed] = re.findall(r"Missed objects: (\d+)", str([each.value for each in rerun(app).html]))
    assert len(made) == len(app.image) == 6 < int(missed)
    measured = charts(app)["Misses and cost"]["data"][0]
    assert len({*zip(measured["x"], measured["y"], strict=True)}) == len(measured["customdata"])


def test_a_file_that_a_slow_browser_names_again_is_not_loaded_twice(monkeypatch):
    state = {"file": DeletedFile("freed"), "requirements_loaded": 1}
    monkeypatch.setattr(requirements_form.st, "session_state", state)
    requirements_form._load("file")
    assert state["requirements_loaded"] == 1 and "requirements_said" not in state


@pytest.mark.browser
def test_a_loaded_file_is_saved_for_the_command_line_and_leads_to_misses(server, page):
    page.goto(server.url("requirements", **BOXES))
    page.get_by_role("button", name="Load a file").click()
    upload = {"name": "mine.toml", "mimeType": "text/plain", "buffer": FILE}
    page.locator("input[type=file]").set_input_files(upload)
    verdict = page.get_by_role("alert").filter(has_text="<i>Tight</i>: not met.")
    expect(verdict).to_be_visible()
    page.keyboard.press("Escape")
    [outcome] = cpviz.check(download(page, "Save the file")).outcomes
    expect(verdict).to_contain_text(f"{outcome.measured} {outcome.reason}")
    expect(page.get_by_text(f"Missed objects: {outcome.items}")).to_be_visible()
    page.locator("[data-testid=stColumn] a").first.click()
    page.get_by_role("button", name="Export").click()
    file = json.loads(download(page, "Thresholds for detection").read_text())
    assert (file["format"], file["promise"]["alpha"]) == ("cpviz-thresholds", 0.1)
