from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import supervision as sv
import torch

import cpviz
from cpviz import CpvizError
from cpviz.api.show import _Answering
from cpviz.core.choices import Task
from cpviz.data.dataset import Frame
from cpviz.data.layouts import open_dataset
from cpviz.scoring.sources import open_model
from tests.sources.made import CLASSES
from tests.streets import photo, write_streets

BOXES = np.array([[0.0, 12, 36, 44], [30, 10, 50, 30]])
SETTINGS = SimpleNamespace()


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    return open_dataset(write_streets(tmp_path_factory.mktemp("streets")))


def returning(output, classes=CLASSES, **attributes):
    def model(image):
        return output

    vars(model).update(classes=classes, **attributes)
    return model


def predicted(model, task, data):
    return open_model(task, model, data).predict([None], [Frame("a", photo(1))], [0])[0]


def segmenter():
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 4, 4), torch.nn.Dropout())
    module.classes, module.outputs = ["road", "sky", "car"], "logits"
    return module


@pytest.mark.parametrize(
    "model",
    [
        returning(sv.Detections(BOXES, None, np.array([0.25, 0.5]), np.array([0, 2]))),
        returning(
            sv.Detections(BOXES, None, np.array([0.25, 0.5]), data={"class_name": ["car", "bus"]})
        ),
        returning((torch.tensor(BOXES), [[0.25, 0, 0], [0, 0, 0.5]])),
        returning(
            {"boxes": BOXES, "labels": torch.tensor([3, 6]), "scores": [0.25, 0.5]},
            {0: "N/A", 3: "car", 4: "person", 6: "bus"},
        ),
    ],
)
def test_each_form_of_boxes_is_used_as_given(model, streets):
    found = predicted(model, Task.DETECTION, streets)
    assert found.xyxy.tolist() == BOXES[::-1].tolist()
    assert found.scores.tolist() == [[0, 0, 0.5], [0.25, 0, 0]]


def test_a_module_gets_a_batch_from_0_to_1_without_dropout_and_is_left_as_it_was(streets):
    module = segmenter()
    wanted = module[0](torch.tensor(photo(1)).permute(2, 0, 1) / 255).softmax(0)
    assert torch.allclose(predicted(module, Task.SEGMENTATION, streets).probabilities, wanted)
    assert module.training and module[1].training


@pytest.mark.parametrize(
    ("model", "task", "message"),
    [
        (lambda image: image, Task.DETECTION, r"model\.classes = \["),
        (returning(None), Task.DETECTION, "this NoneType. For detection, return"),
        (returning(sv.Detections(BOXES)), Task.DETECTION, "with `class_id` and `confidence`"),
        (returning((BOXES / 64, np.ones((2, 3)))), Task.DETECTION, "shares of the picture"),
        (returning(sv.Detections.empty()), Task.SEGMENTATION, "For segmentation, return"),
        (returning(np.full((3, 4, 4), 0.9)), Task.SEGMENTATION, "may or may not be logits"),
        (returning(np.full(3, np.nan)), Task.CLASSIFICATION, "NaN"),
    ],
)
def test_a_broken_contract_is_named(model, task, message, streets):
    with pytest.raises(CpvizError, match=message):
        predicted(model, task, streets)


def test_a_changed_function_is_never_served_earlier_results(streets):
    def model(image):
        return np.eye(3)[SETTINGS.winner][:, None, None]

    model.classes, accuracies = ["road", "sky", "car"], []
    for SETTINGS.winner in (1, 2):
        [result] = cpviz.evaluate(streets, "segmentation", model=model, alphas=0.2, splits=1)
        accuracies.append(1 - result.aurc)
    assert accuracies[1] > accuracies[0] + 0.05


def test_a_modules_calibration_is_for_its_weights_only(streets, tmp_path):
    path, module = tmp_path / "own.cpviz", segmenter()
    cpviz.calibrate(streets, "segmentation", model=module, shift="none").save(path)
    del module.classes
    assert cpviz.load(path, module).predict(photo(99)).sets.shape == (3, 48, 64)
    with pytest.raises(CpvizError, match="pass it as `model=`"):
        cpviz.load(path).predict(photo(99))
    module[0].bias.data += 1
    with pytest.raises(CpvizError, match="other model weights"):
        cpviz.load(path, module).predict(photo(99))


def test_the_dashboard_asks_the_program_and_starts_anew_after_a_cell(streets, monkeypatch):
    answering = _Answering(module := segmenter(), streets)
    monkeypatch.setenv(*next(iter(answering.environment.items())))
    before = open_model(Task.SEGMENTATION, answering.name, streets)
    assert before == open_model(Task.SEGMENTATION, answering.name, streets)
    answering.before_cell()
    module[0].bias.data[0] += 1
    answering.after_cell()
    assert open_model(Task.SEGMENTATION, answering.name, streets).key() != before.key()
    with pytest.raises(CpvizError, match="A cell has run"):
        before.predict([None], [Frame("a", photo(1))], [0])
    shown, own = (predicted(each, Task.SEGMENTATION, streets) for each in (answering.name, module))
    assert torch.equal(shown.probabilities, own.probabilities)
    answering.close()


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(write_streets(tmp_path / "kitti_semantics").parent)
    page = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text(encoding="utf-8")
    exec(page.partition("```python")[2].partition("```")[0], names := {})
    assert (names["result"].n_calibration, names["result"].n_test) == (6, 6)
