import numpy as np
import pytest
import torch

import cpviz
from cpviz import CpvizError
from cpviz.core.choices import Task
from cpviz.data.layouts import open_dataset
from cpviz.scoring.sources import kind_of, open_model
from tests.sources.made import with_classes
from tests.streets import write_class_folders, write_streets

CLASSES = ("road", "sky", "car")


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    return open_dataset(write_streets(tmp_path_factory.mktemp("streets")))


def logits(number):
    return np.random.default_rng(number).normal(0, 2, (3, 12, 16)).astype(np.float32)


def softmax(values):
    return torch.tensor(values).softmax(0).numpy()


def write(folder, data, save):
    folder.mkdir()
    for number, entry in enumerate(data.entries):
        save(folder / entry.name, logits(number))
    return with_classes(folder, CLASSES)


def first_maps(folder, data):
    entry = data.entries[0]
    source = open_model(Task.SEGMENTATION, folder, data)
    return source.predict([entry], [entry.load()], [0])[0].probabilities.numpy()


@pytest.mark.parametrize(
    "save",
    [
        np.save,
        lambda path, values: np.save(path, softmax(values).astype(np.float16)),
        lambda path, values: np.save(path, np.log(softmax(values))[None].astype(">f8")),
        lambda path, values: np.save(path, values.transpose(1, 2, 0)),
        lambda path, values: np.savez_compressed(path, values),
        lambda path, values: np.savez(path, logits=values + 50, top=values.argmax(0)),
    ],
)
def test_every_form_gives_the_same_probabilities(streets, tmp_path, save):
    maps = first_maps(write(tmp_path / "scores", streets, save), streets)
    assert maps == pytest.approx(softmax(logits(0)), abs=1e-3)


def test_maps_finer_than_the_frame_are_sampled_as_its_labels_are(streets, tmp_path):
    def save(path, values):
        np.save(path, values.repeat(8, 1).repeat(8, 2))

    maps = first_maps(write(tmp_path / "scores", streets, save), streets)
    assert maps == pytest.approx(softmax(logits(0)).repeat(4, 1).repeat(4, 2), abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda values: 1 / (1 + np.exp(-values)), "may or may not be logits"),
        (lambda values: 100 * softmax(values), "may or may not be logits"),
        (lambda values: values.argmax(0), "as labels do"),
        (lambda values: values[:2], r"shape \(2, 12, 16\), and segmentation with 3 classes"),
        (lambda values: np.where(values > 4, np.nan, values), "NaN"),
        (lambda values: np.array([{}, {}]), "no whole NumPy array"),
    ],
)
def test_faulty_arrays_are_refused_with_their_cause(streets, tmp_path, change, message):
    folder = write(tmp_path / "scores", streets, lambda path, own: np.save(path, change(own)))
    with pytest.raises(CpvizError, match=message):
        cpviz.evaluate(streets, "segmentation", model=folder)


def test_a_folders_name_settles_that_it_holds_logits(streets, tmp_path):
    folder = write(tmp_path / "logits", streets, lambda path, own: np.save(path, own + 50))
    assert first_maps(folder, streets) == pytest.approx(softmax(logits(0)), abs=1e-4)


def test_a_frame_without_a_map_is_skipped_and_counted(streets, tmp_path):
    folder = write(tmp_path / "scores", streets, np.save)
    (folder / "000002_10.npy").unlink()
    [result] = cpviz.evaluate(streets, "segmentation", model=folder, alphas=0.3)
    assert result.omissions.skipped == ("000002_10: scores has no prediction for it.",)
    assert "no prediction for 1 of 12 frames" in " ".join(result.notes())


def test_a_classifiers_files_calibrate_as_its_outputs_do(tmp_path):
    names = ("cat", "dog", "fox")
    data = open_dataset(write_class_folders(tmp_path / "data", names))
    truth = np.arange(30) // 10
    scores = softmax((np.random.default_rng(0).normal(size=(30, 3)) + 2 * np.eye(3)[truth]).T).T
    for entry, row in zip(data.entries, scores, strict=True):
        (path := tmp_path / "scores" / entry.name).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, row)
    folder = with_classes(tmp_path / "scores", names)
    assert kind_of(folder).task_of(folder) is Task.CLASSIFICATION
    own = cpviz.calibrate(data, "classification", model=folder, alpha=0.2)
    direct = cpviz.calibrate_probabilities(scores, truth, alpha=0.2)
    assert own.thresholds() == direct.thresholds()
    assert (own.apply(scores).sets == direct.apply(scores).sets).all()
