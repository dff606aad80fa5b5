from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cpviz.analysis.facets import Facet
from cpviz.conformal.rules.pixel_rule import PixelDecision
from cpviz.core.choices import Task
from cpviz.data.dataset import Frame
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import evaluate
from cpviz.render import palette
from cpviz.render.charts import risk as charts
from cpviz.render.charts.failures import confusion_chart, slices_chart
from cpviz.render.crops import crop_object, crop_region, outline_class
from cpviz.scoring.sources import open_model
from tests.evaluation.mistaken import failures_of, pixel_mistakes
from tests.streets import tiny_model, write_streets

MARKUP = '<a href="x">car</a>'
ESCAPED = '&lt;a href="x"&gt;car&lt;/a&gt;'


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    data = open_dataset(write_streets(tmp_path_factory.mktemp("street")))
    source = open_model(Task.SEGMENTATION, tiny_model(Task.SEGMENTATION), data)
    return lambda method: evaluate(Experiment(data, source, method, splits=3))


def test_the_curve_carries_its_area_and_the_marker_its_alpha(evaluated):
    evaluation = evaluated("entropy")
    [result] = evaluation.results([0.3])
    line, marker = charts.risk_coverage_chart({MARKUP: evaluation.curve}, result).data
    assert line.name == f"{ESCAPED} (AURC {result.aurc:.3f})"
    assert (marker.name, marker.x, marker.y) == (
        "α = 0.3",
        (result["kept_labelled"],),
        (result["risk"],),
    )


def test_the_papers_rule_is_judged_by_what_it_keeps(evaluated):
    results = evaluated("entropy").results([0.4, 0.2])
    kept, right, _ = charts.promised_against_measured_chart(results).data
    assert (kept.x, kept.y) == ((0.6, 0.8), tuple(each["kept_labelled"] for each in results))
    assert right.y == tuple(each["coverage"] for each in results)
    assert (
        charts.split_spread_chart(results[0]).data[0].x
        == results[0].figures["kept_labelled"].by_split
    )


def test_groups_show_their_intervals(evaluated):
    [result] = evaluated("sets").results([0.4])
    dynamic = charts.group_coverage_chart(result, palette.DARK).data[2]
    ends = dynamic.x[0] - dynamic.error_x.arrayminus[0], dynamic.x[0] + dynamic.error_x.array[0]
    assert ends == pytest.approx(result.figures["coverage_dynamic"].interval)


def test_classes_are_marked_when_short_or_rare(evaluated):
    coverage = {"road": (0.99, 30), MARKUP: (0.8, 20), "bus": (0.95, 2)}
    result = evaluated("sets").at(0.1)
    promise = replace(result.promise, rules_nothing_out=False, fallback=("bus", "train"))
    chart = charts.class_coverage_chart(replace(result, by_class=coverage, promise=promise))
    assert {bars.name: bars.y for bars in chart.data} == {
        "On target": ("road (30)",),
        "Below target": (f"{ESCAPED} (20)",),
        "No threshold of its own in some split": ("bus (2)",),
    }


def test_failure_charts_keep_names_as_text():
    failures = failures_of(pixel_mistakes(), classes=("road", "sky", MARKUP))
    matrix = confusion_chart(failures)
    assert matrix.layout.yaxis.ticktext == ("road", "sky", ESCAPED)
    assert matrix.data[1].text == ("100", "67", "33", "67", "33")
    assert list(matrix.data[1].customdata[3]) == [MARKUP, "road"]
    assert "<a" not in "".join(matrix.data[1].hovertext)
    [bars] = slices_chart(failures.slices(Facet.CLASS), 0.1, Task.SEGMENTATION).data
    assert bars.y == (f"{ESCAPED} (2)", "sky (1)", "road (1)")
    assert bars.marker.pattern.shape == ("/", "/", "/")


def test_a_regions_crop_shows_its_largest_wrong_patch():
    frame = Frame("a", np.zeros((60, 90, 3), np.uint8), np.zeros((60, 90), np.int16))
    top = torch.zeros(60, 90).long()
    top[5:10, 5:10], top[20:40, 50:80] = 1, 2
    decision = PixelDecision(top, torch.arange(3)[:, None, None] == top, top < 0)
    inspection = SimpleNamespace(frame=frame, decide=lambda alpha: decision)
    picture, xyxy = crop_region(inspection, 0.1, true_class=0, said=None)
    assert (xyxy, picture[120, 120].any(), picture[50, 120].any()) == (
        (50, 20, 80, 40),
        True,
        False,
    )
    assert crop_region(inspection, 0.1, true_class=0, said=1).xyxy == (5, 5, 10, 10)
    assert not frame.image.any()


def test_a_class_of_one_pixel_is_outlined_on_a_thumbnail():
    frame = Frame("a", np.zeros((60, 90, 3), np.uint8), np.zeros((60, 90), np.int16))
    frame.mask[30, 60] = 1
    white = np.argwhere(outline_class(np.zeros((20, 30, 3), np.uint8), frame, 1)[..., 0] == 255)
    assert (white.min(0).tolist(), white.max(0).tolist()) == ([6, 16], [14, 24])


def test_a_crop_centres_its_object_even_at_the_edge():
    image = np.zeros((100, 200, 3), np.uint8)
    image[:40, :20] = 255
    crop = crop_object(image, (0, 0, 20, 40))
    assert crop[120, 120].tolist() == [255, 255, 255]
    assert tuple(crop[120, 80]) == palette.rgb(palette.ERROR)
    assert tuple(crop[120, 20]) == palette.rgb(palette.INK)
