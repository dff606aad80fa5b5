"""The page, the report, the command line and the API agree, and none calls a blank a success."""

import html
import json
import re
import shutil

import numpy as np
import pytest

import cpviz
from cpviz.analysis.notes import Notebook
from cpviz.core.choices import Task
from cpviz.core.storage import home_dir
from cpviz.data.layouts import open_dataset
from cpviz.render.export.video import write_video
from cpviz.render.layers import ALPHAS
from tests.dashboard.harness import (
    button,
    charts,
    metrics,
    open_page,
    settle,
    shown_text,
    wide_tables,
)
from tests.models import tiny
from tests.render.staged import MODELS
from tests.render.written import Written
from tests.streets import tiny_model

pytestmark = pytest.mark.usefixtures("listed", "small_grid")

ALPHA = 0.3
CASES = {
    "clear": ({}, {}),
    "calibrated in fog": ({"weather": "fog"}, {"weather": "fog:3", "calibration_weather": "fog:3"}),
    "adaptive in fog": ({"weather": "fog", "shift": "adaptive"}, {"weather": "fog:3"}),
}
"""The page's address, and the same as options."""


class Asked:
    """One question, for each front end. The random detector would find nothing to agree on."""

    def __init__(self, task, model, street, run, folder):
        self.task, self.data, self.run, self.folder = task, street, run, folder
        self.options = {"model": str(model), "limit": 20, "difficulty": "all"}

    def page(self, name, **address):
        own = {"segmenter" if self.task is Task.SEGMENTATION else "detector": self.options["model"]}
        usual = {"task": self.task, "limit": 20, "difficulty": "all", "alpha": ALPHA}
        return settle(open_page(name, **usual | own | address))

    def api(self, **options):
        return cpviz.evaluate(self.data, self.task, alphas=ALPHA, **self.options | options)[0]

    def command(self, name, *words, **options):
        given = {"task": self.task, "alpha": ALPHA} | self.options | options
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
        return self.run(name, self.data, *flags, *words)

    def row(self, **options):
        return json.loads(self.command("evaluate", "--json", **options))[0]

    def report(self, **options):
        path = self.folder / "report.html"
        assert "Wrote" in self.command("report", "--no-tour", out=path, **options)
        return path.read_text(encoding="utf-8")


@pytest.fixture(params=[Task.SEGMENTATION, Task.DETECTION])
def asked(request, street, tiny_models, run, tmp_path):
    model = tiny_models[0] if request.param is Task.SEGMENTATION else MODELS[Task.DETECTION]
    return Asked(request.param, model, street, run, tmp_path)


def opening_figures(report):
    """The words that the report shows at the α it opens on."""
    [block] = re.findall(r'<div data-alpha="[\d.]+">(.*?)</details>', report, re.DOTALL)
    return html.unescape(re.sub("<[^>]+>", " ", block))


def frame_promises(report, alpha, views=""):
    read = Written(report)
    frames = (read.frame(name) for name in read.views if name.startswith(views))
    return {each["name"]: each["readouts"][0]["promises"][ALPHAS.index(alpha)] for each in frames}


@pytest.mark.parametrize("case", CASES)
def test_every_front_end_gives_the_same_figures_and_standing(asked, case, drawn):
    address, options = CASES[case]
    result = asked.api(**options)
    row, coverage = json.loads(json.dumps(result.row())), f"{result['coverage']:.1%}"
    assert 0.5 < row["coverage"] < 1 and not result.promise.rules_nothing_out
    assert (row["shift"], row["splits"]) == (
        ("adaptive", 1) if "shift" in address else ("none", 200)
    )
    assert asked.row(**options) == row

    risk = asked.page("risk_coverage", **address)
    assert metrics(risk)["Coverage"] == coverage
    promise = result.promise
    assert f"{promise.standing}. {promise.headline} Details {promise.details}" in shown_text(risk)

    # One frame lies within the limit, and one beyond it.
    data, frames = open_dataset(asked.data), {"000003_10": 3, "000040_10": 40}
    for index in frames.values():
        weather = options.get("weather", "clear")
        Notebook(home_dir() / "notes", data).save(data.entries[index], "", weather, {})
    report = asked.report(**options)
    assert re.search(f"Coverage +{coverage}", opening_figures(report))
    assert str(result.promise) in opening_figures(report)
    in_report = frame_promises(report, ALPHA, "bookmark")
    for frame in frames:
        assert coverage in shown_text(asked.page("inspect", frame=frame, **address), "finding")
        shown = drawn["scene"].evaluations[0].at(ALPHA)
        assert shown.promise == result.promise
        for name, figure in result.figures.items():
            assert shown[name] == pytest.approx(figure.value)
            assert shown.figures[name].interval == pytest.approx(figure.interval, abs=1e-5)
        own = drawn["first"].promise(ALPHA)
        assert in_report[frame] == {
            "standing": own.standing,
            "headline": own.headline,
            "text": own.details,
        }
    assert in_report["000040_10"]["standing"] == "Not checked for these frames"


def test_the_adverse_tables_calibrate_in_that_weather(asked):
    app = asked.page("risk_coverage", weather="fog", view="tables")
    tables = {title[:7]: table for title, table in wide_tables(app).items()}
    title, method, figure = {
        Task.SEGMENTATION: ("Table 2", "entropy", "kept_labelled"),
        Task.DETECTION: ("Table 4", "best-match", "coverage"),
    }[asked.task]
    fog = {"weather": "fog:3", "calibration_weather": "fog:3", "alpha": 0.2}
    for rule in (method, "sets"):
        [shown] = tables[title].query("rule == @rule and `tested on` == 'fog:3'")[
            f"{figure.replace('_', ' ')} at 80%"
        ]
        assert shown == f"{asked.row(method=rule, **fog)[figure]:.3f}"


def test_a_weather_cell_is_an_evaluation_over_twenty_splits(asked):
    app = asked.page("weather")
    if any(each.label == "Fill in the grid" for each in app.button):
        button(app, "Fill in the grid").click()
    cells = charts(settle(app))["Coverage by weather"]["data"][1]
    for shift, at in (("none", 1), ("adaptive", 4)):
        row = asked.row(weather="fog:3", shift=shift, splits=20)
        low, high = row["intervals"]["coverage"]
        assert cells["customdata"][at] == ["fog:3", shift]
        assert f"{row['coverage']:.1%} ({low:.1%} to {high:.1%})" in cells["hovertext"][at]
        assert cells["hovertext"][at].endswith(row["standing"])


def test_a_limit_means_the_same_frames_on_every_page(street, tmp_path):
    folder = shutil.copytree(street, tmp_path / "damaged")
    for number in range(5):
        (folder / f"image_2/{number:06d}_10.png").write_text("no picture")
    address = {"data": folder, "task": "segmentation", "limit": 20, "alpha": ALPHA}
    risk = shown_text(settle(open_page("risk_coverage", **address)))
    assert "Calibrated on 10 frames and tested on 10 others" in risk
    assert "20 frames at α" in shown_text(settle(open_page("failures", **address)))


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("inspect", {}),
        ("risk_coverage", {"view": "classes"}),
        ("weather", {"view": "methods"}),
        ("failures", {}),
        ("failures", {"view": "slices"}),
        ("sequence", {}),
    ],
)
def test_no_page_calls_it_a_success_to_rule_nothing_out(asked, name, address, tmp_path):
    if name == "sequence":
        write_video(tmp_path / "clip.mp4", [tiny.picture()] * 2, [0, 0.1, 0.2])
        address = {"data": tmp_path / "clip.mp4", "calibration": asked.data}
        asked.options["model"] = tiny_model(asked.task)
    app = asked.page(name, alpha=0.01, limit=10, **address)
    if any(each.label == "Fill in the grid" for each in app.button):
        settle(button(app, "Fill in the grid").click().run())
    text, drawn = shown_text(app), charts(app)
    assert re.search("nothing is ruled out|rules? nothing out|Unreachable", text)
    assert not re.search(r"is met|Nothing found|No object was missed|Guaranteed", text)
    assert not shown_text(app, "good") and "On target" not in json.dumps(drawn)
    if name == "weather":
        heat, _, costs, *_ = drawn["Coverage by weather"]["data"]
        costs, greens = np.array(costs["text"], float), np.ravel(heat["z"]) == 1
        # WQLCP takes no allowance for so few frames, so it may rule something out.
        assert not (greens & (costs >= costs[0])).any()
        assert list(app.table[0].value["Cells on target"][:3]) == ["0 of 3"] * 3


def test_nor_does_the_report(asked):
    report = asked.report(alpha=0.01, limit=10)
    assert "nothing is ruled out" in opening_figures(report) and "On target" not in report
    assert {each["standing"] for each in frame_promises(report, 0.01).values()} == {
        "Too few frames"
    }


def test_nor_does_the_tour():
    for step in (2, 3, 4):
        app = settle(open_page("tour", step=step, limit=10, task="segmentation"))
        assert "Add frames" in shown_text(app, "finding") and "is met" not in shown_text(app)
