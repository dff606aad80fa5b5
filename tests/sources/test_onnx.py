import numpy as np
import onnx
import PIL.Image
import pytest
from onnx import TensorProto, helper, numpy_helper

import cpviz
from cpviz import CpvizError
from cpviz.core.choices import Task
from cpviz.data.dataset import Frame
from cpviz.scoring.sources import kind_of, open_model
from tests.streets import photo, write_streets

SEGMENTER = 'task = "segmentation"\nclasses = ["road", "sky", "car"]\nmean = 0.5\nstd = 0.25\n'
YOLO = {"stride": "32", "names": "{0: 'car', 1: 'person', 2: 'bus'}", "imgsz": "[64, 64]"}


def save(path, nodes, weights, shape=(1, 3, "h", "w"), settings=None, metadata=None, **options):
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path, **options)
    if settings:
        path.with_suffix(".toml").write_text(settings)
    return path


def segmenter(path, settings=SEGMENTER, **options):
    """Its logits are twice its input."""
    weights = {"w": 2 * np.eye(3)[..., None, None]}
    return save(
        path, [helper.make_node("Conv", ["x", "w"], ["y"])], weights, settings=settings, **options
    )


def detector(path, output, **options):
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"], keepdims=0),
        helper.make_node("Mul", ["mean", "zero"], ["nothing"]),
        helper.make_node("Add", ["rows", "nothing"], ["y"]),
    ]
    return save(path, nodes, {"zero": 0, "rows": [output]}, (1, 3, 64, 64), **options)


def predicted(path, image):
    source = open_model(kind_of(path).task_of(path), path, None)
    return source.predict([None], [Frame("a", image)], [0])[0]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(0)


def plain(image):
    return softmax(2 * (image.transpose(2, 0, 1) / 255 - 0.5) / 0.25)


def test_a_segmenter_gets_its_pictures_as_its_settings_say(tmp_path):
    image = photo(1)
    in_bytes = SEGMENTER.replace("0.5", "127.5").replace("0.25", "63.75") + "range = 255"
    for settings, seen in (
        (SEGMENTER, image),
        (in_bytes, image),
        (SEGMENTER + 'channels = "bgr"', image[..., ::-1]),
        (SEGMENTER + 'resize = "letterbox"\nsize = 64', image),
        (SEGMENTER + "size = [12, 32]", np.array(PIL.Image.fromarray(image).resize((32, 12), 2))),
    ):
        found = predicted(segmenter(tmp_path / "model.onnx", settings), image)
        assert found.probabilities.numpy() == pytest.approx(plain(seen), abs=1e-5)


def test_a_classifier_sees_the_centre_if_it_crops(tmp_path):
    nodes = [helper.make_node("ReduceMean", ["x"], ["y"], axes=[1, 2], keepdims=0)]
    settings = SEGMENTER.replace("segmentation", "classification") + 'resize = "crop"'
    image = np.zeros((8, 24, 3), np.uint8)
    image[:, 8:16, 1] = 255
    found = predicted(save(tmp_path / "model.onnx", nodes, {}, (1, 8, 8, 3), settings), image)
    assert found.probabilities.flatten().numpy() == pytest.approx(softmax([-2, 2, -2]), abs=1e-5)


@pytest.mark.parametrize(
    "output",
    [
        np.transpose(
            [[20, 32, 20, 10, 0, 0.5, 0], [20, 32, 21, 10, 0, 0.4, 0], [50, 30, 8, 8, 0, 0, 0]]
        ),
        [
            [20, 32, 20, 10, 0.5, 0, 1, 0],
            [20, 32, 21, 10, 0.8, 0, 0.5, 0],
            [50, 30, 8, 8, 0, 1, 1, 1],
        ],
        [[10, 27, 30, 37, 0.5, 1], [0, 0, 0, 0, 0, 0]],
    ],
    ids=["v8", "v5", "nms"],
)
def test_each_yolo_layout_gives_its_box_in_the_pictures_pixels(tmp_path, output):
    path = detector(tmp_path / "yolo.onnx", output, metadata=YOLO)
    found = predicted(path, np.zeros((64, 128, 3), np.uint8))
    assert (found.xyxy.tolist(), found.scores.tolist()) == ([[20, 22, 60, 42]], [[0, 0.5, 0]])


def test_one_class_in_six_columns_needs_its_layout_stated(tmp_path):
    settings = 'task = "detection"\nclasses = ["car"]\n'
    path = detector(tmp_path / "yolo.onnx", [[20, 20, 30, 30, 0.5, 0]], settings=settings)
    with pytest.raises(CpvizError, match="fits two layouts"):
        predicted(path, photo(1))
    path.with_suffix(".toml").write_text(settings + 'layout = "nms"')
    assert predicted(path, photo(1)).xyxy.tolist() == [[20, 12, 30, 22]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (None, r"(?s)Put model\.toml beside it, such as:.*mean = "),
        (SEGMENTER.replace("mean = 0.5", ""), "it needs mean"),
        (SEGMENTER.replace("0.5", "[124, 116, 104]"), "add range = 255"),
        (SEGMENTER + "sise = 3", "'sise' is none of"),
        (SEGMENTER + "size = 99999", "up to 4096"),
        (SEGMENTER.replace(', "car"', ""), "with 2 classes needs"),
    ],
)
def test_faulty_settings_are_refused_with_their_cause(tmp_path, settings, message):
    with pytest.raises(CpvizError, match=message):
        predicted(segmenter(tmp_path / "model.onnx", settings), photo(1))


def test_weights_are_read_from_beside_the_model_and_nowhere_else(tmp_path):
    (folder := tmp_path / "upload").mkdir()
    apart = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    path = segmenter(folder / "model.onnx", **apart)
    assert predicted(path, photo(1)).probabilities.numpy() == pytest.approx(
        plain(photo(1)), abs=1e-5
    )
    private = (folder / "weights").rename(tmp_path / "private")
    (folder / "link").symlink_to(private)
    model = onnx.load(path, load_external_data=False)
    [weights] = model.graph.initializer
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=weights))
    del model.graph.initializer[:]
    for location in ("../private", str(private), "link"):
        model.graph.node[0].attribute[0].t.external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(CpvizError, match="which is no file beside it"):
            predicted(path, photo(1))


def test_it_runs_in_weather_and_its_calibration_is_for_these_settings_only(tmp_path):
    data, path = write_streets(tmp_path / "streets"), segmenter(tmp_path / "model.onnx")
    clear, night = (
        cpviz.evaluate(data, Task.SEGMENTATION, model=path, alphas=0.4, shift="none", weather=each)[
            0
        ]
        for each in ("clear", "night:5")
    )
    assert clear.aurc != night.aurc
    cpviz.calibrate(data, Task.SEGMENTATION, model=path, shift="none").save(tmp_path / "own.cpviz")
    predictor = cpviz.load(tmp_path / "own.cpviz")
    assert (predictor.predict(photo(99)).top == plain(photo(99)).argmax(0)).mean() > 0.98
    path.with_suffix(".toml").write_text(SEGMENTER.replace("0.25", "0.5"))
    with pytest.raises(CpvizError, match="other model weights"):
        predictor.predict(photo(99))
