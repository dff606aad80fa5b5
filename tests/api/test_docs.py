import re
from dataclasses import dataclass
from pathlib import Path

import PIL.Image
import torch

import cpviz
from cpviz.conformal import rules
from cpviz.conformal.rules.pixel_sets import Sets
from cpviz.core.choices import DEFAULT_MODELS, Task
from cpviz.core.predictions import PixelPrediction
from cpviz.scoring.sources.source import Identity, PredictionSource
from tests.streets import photo, tiny_model, write_class_folders, write_streets


def examples_in(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(DEFAULT_MODELS, Task.DETECTION, tiny_model(Task.DETECTION))
    write_streets(tmp_path / "kitti_object")
    PIL.Image.fromarray(photo(99)).save("street.png")
    examples = examples_in("api.md")
    names = {}
    for example in examples:
        exec(example, names)
    assert len(examples) == 5
    assert len(names["detections"]) > 0


def test_the_rule_and_the_source_in_the_architecture_page_work(tmp_path, monkeypatch):
    names = {"dataclass": dataclass, "torch": torch, "Task": Task, "Sets": Sets}
    names |= {each.__name__: each for each in (PredictionSource, Identity, PixelPrediction)}
    for example in examples_in("architecture.md"):
        exec(example, names)
    monkeypatch.setattr(rules, "RULES", (*rules.RULES, names["Blanket"]))
    data = write_class_folders(tmp_path)
    [result] = cpviz.evaluate(data, "classification", model="guesses", method="blanket", alphas=0.3)
    assert result.promise.holds and result["set_size"] > 1
