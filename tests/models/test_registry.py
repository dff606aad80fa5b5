import gc
import json
import pickle
import shutil
import subprocess
import sys
import weakref

import pytest
import safetensors.torch
import torch

from cpviz.core.choices import Mode, Task
from cpviz.core.classes import CITYSCAPES
from cpviz.core.errors import CpvizError
from cpviz.dashboard.server.hosting import task_of
from cpviz.data.signature import image_signature, same_picture
from cpviz.models.inference.modes import predict
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import Recipe
from cpviz.models.registry import find_weights
from cpviz.scoring import hardware
from tests.models import tiny
from tests.models.real import EXACT, real_adapter


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return {
        name: str(save(tmp_path_factory.mktemp(name))) for name, (_, save) in tiny.FAMILIES.items()
    }


@pytest.fixture
def copy_of(saved, tmp_path):
    return lambda name: shutil.copytree(saved[name], tmp_path / name)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", tiny.FAMILIES)
def test_a_card_travels_and_agrees_with_its_adapter_which_can_be_freed(saved, name):
    card = find_weights(tiny.FAMILIES[name][0], saved[name])
    travelled = pickle.loads(pickle.dumps(card))
    assert {card} == {travelled}
    assert card.open_vocabulary == (name in ("clipseg", "owlvit", "grounding-dino"))
    adapter = load_adapter(travelled, EXACT, Recipe())
    assert (adapter.task, adapter.classes) == (card.task, card.classes)
    predict(adapter, [tiny.picture()], Mode.MC_DROPOUT, [0])
    alive = weakref.ref(adapter)
    del adapter
    gc.collect()
    assert alive() is None


@pytest.fixture
def loads(monkeypatch):
    """The cards whose weights the engine has loaded."""
    cards = []

    def load(card, runtime, recipe):
        cards.append(card)
        return load_adapter(card, runtime, Recipe())

    hardware._loaded_model.cache_clear()
    monkeypatch.setattr(hardware, "load_adapter", load)
    return cards


@pytest.mark.parametrize("name", ["clipseg", "grounding-dino", "owlvit"])
def test_prompt_lists_share_weights_and_do_not_disturb_each_other(saved, name, loads):
    def output(adapter):
        return vars(predict(adapter, [tiny.picture()], Mode.VANILLA, [0])[0])

    task = tiny.FAMILIES[name][0]
    lists = (["car", "cyclist"], None, ["sky", "road", "bus"], ["cyclist", "car"])
    cards = [find_weights(task, saved[name], prompts) for prompts in lists]
    adapters = [hardware.loaded_adapter(card, EXACT, Recipe()) for card in cards]
    too_long = find_weights(task, saved[name], [f"{letter} " * 90 for letter in "xyz"])
    with pytest.raises(CpvizError, match=r"Shorten|shorter"):
        hardware.loaded_adapter(too_long, EXACT, Recipe())
    assert len(loads) == 1
    assert [adapter.classes for adapter in adapters] == [card.classes for card in cards]
    for card, adapter in zip(cards[:2], adapters, strict=False):
        assert hardware.loaded_adapter(card, EXACT, Recipe()) is adapter
        torch.testing.assert_close(output(adapter), output(load_adapter(card, EXACT, Recipe())))


def test_old_prompt_lists_and_old_models_are_freed(saved, loads, monkeypatch):
    def use(name, prompts=None):
        card = find_weights(tiny.FAMILIES[name][0], saved[name], prompts)
        return weakref.ref(hardware.loaded_adapter(card, EXACT, Recipe()))

    monkeypatch.setattr(hardware, "_PROMPT_LISTS_A_MODEL", 2)
    adapters = [use("owlvit", [prompt]) for prompt in ("car", "bus", "sky")]
    assert [alive() is not None for alive in adapters] == [False, True, True]
    for name in ("dinov2", "classifier", "segmenter"):
        use(name)
    assert not any(alive() for alive in adapters)


def test_describing_imports_no_transformers(saved):
    models = [(str(tiny.FAMILIES[name][0]), path) for name, path in saved.items()]
    script = (
        "import sys; from cpviz.models.registry import find_weights\n"
        f"for task, model in {models!r}: find_weights(task, model)\n"
        "assert 'transformers' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_classes_are_the_prompts_the_heads_or_the_configs(saved):
    assert find_weights(Task.SEGMENTATION, saved["clipseg"]).classes == CITYSCAPES
    assert find_weights(Task.DETECTION, saved["owlvit"], [" red\t car "]).classes == ("red car",)
    assert find_weights(Task.DETECTION, saved["detector"]).classes[0] == "car"


def test_a_heads_card_knows_its_frames_and_changes_with_its_file(tmp_path):
    card = find_weights(Task.SEGMENTATION, str(tiny.save_dinov2(tmp_path)))
    assert same_picture(card.fitted_on, image_signature(tiny.picture())).all()
    refitted = find_weights(Task.SEGMENTATION, str(tiny.save_dinov2(tmp_path, ("in", "out"))))
    assert refitted.classes == ("in", "out")
    assert refitted.revision != card.revision
    assert not refitted.has_revision(card.revision)


@pytest.mark.parametrize(
    ("task", "name", "prompts", "message"),
    [
        (Task.DETECTION, "clipseg", None, "is a model for segmentation. For detection, try owlvit"),
        (Task.SEGMENTATION, "classifier", None, "is a model for classification"),
        (Task.CLASSIFICATION, "dinov2", None, "is a model for segmentation"),
        (Task.SEGMENTATION, "dinov2", ["road", "sky"], "takes no prompts"),
        (Task.DETECTION, "detector", ["car"], "takes no prompts"),
        (Task.DETECTION, "owlvit", [], "no prompts"),
        (Task.DETECTION, "owlvit", "car", "as a list"),
        (Task.DETECTION, "owlvit", ["car", " "], "Prompt 2 is empty"),
        (Task.DETECTION, "owlvit", ["car", "Car "], "more than once"),
        (Task.DETECTION, "owlvit", [str(n) for n in range(101)], "at most 100"),
        (Task.DETECTION, "owlvit", ["x" * 201], "too long"),
        (Task.SEGMENTATION, "clipseg", ["road"], "at least two classes"),
    ],
)
def test_a_wrong_request_is_explained(saved, task, name, prompts, message):
    with pytest.raises(CpvizError, match=message):
        find_weights(task, saved[name], prompts)


def test_the_dashboard_knows_a_models_task_or_says_why_it_cannot_show_it(saved, copy_of):
    assert task_of(saved["dinov2"]) is task_of("clipseg") is Task.SEGMENTATION
    assert task_of(saved["owlvit"]) is task_of(saved["detector"]) is Task.DETECTION
    with pytest.raises(CpvizError, match="classification, which the dashboard does not show"):
        task_of(saved["classifier"])
    folder = copy_of("classifier")
    edit_config(folder, architectures=["ResNetModel"])
    with pytest.raises(CpvizError, match="is no segmenter, detector or image classifier"):
        task_of(str(folder))


def test_a_device_too_small_for_the_weights_is_a_message(saved, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("cpviz.models.adapters.owlvit.Encoder", full)
    with pytest.raises(CpvizError, match=r"Cannot load the model in .*: CUDA out of memory"):
        load_adapter(find_weights(Task.DETECTION, saved["owlvit"]), EXACT, Recipe())


def test_an_open_vocabulary_detector_of_another_family_is_refused(copy_of):
    folder = copy_of("owlvit")
    edit_config(folder, model_type="owlv2", architectures=["Owlv2ForObjectDetection"])
    with pytest.raises(CpvizError, match="family owlv2"):
        find_weights(Task.DETECTION, str(folder))


def test_a_wrong_name_is_explained(saved, tmp_path):
    (tmp_path / "yolo.pt").touch()
    for name, message in {
        "clip-seg": "There is no model 'clip-seg'",
        "": "There is no model ''",
        "grounding-dino": "is a model for detection",
        "heads/missing.safetensors": "There is no model 'heads/missing",
        "~no-such-user/model": "neither a folder nor a hub name",
        "acme/my--model": "neither a folder nor a hub name",
        "x" * 300: "name too long",
        str(tmp_path / "yolo.pt"): "loads no .pt files",
        f"{saved['segmenter']}/model.safetensors": "Give its folder",
    }.items():
        with pytest.raises(CpvizError, match=message):
            find_weights(Task.SEGMENTATION, name)


@pytest.mark.parametrize("name", ["clipseg", "grounding-dino", "owlvit", "classifier"])
@pytest.mark.parametrize("damage", ["cut short", "weights missing", "companions missing"])
def test_a_damaged_folder_is_an_error_not_a_random_model(copy_of, name, damage):
    folder = copy_of(name)
    weights = folder / "model.safetensors"
    if damage == "cut short":
        weights.write_bytes(weights.read_bytes()[:-100])
    elif damage == "weights missing":
        tensors = safetensors.torch.load(weights.read_bytes())
        safetensors.torch.save_file(dict(sorted(tensors.items())[4:]), weights)
    else:
        for path in (*folder.glob("token*"), *folder.glob("*processor*")):
            path.unlink()
    with pytest.raises(CpvizError, match=name):
        load_adapter(find_weights(tiny.FAMILIES[name][0], str(folder)), EXACT, Recipe())


@pytest.mark.parametrize("name", ["clipseg", "grounding-dino", "owlvit", "segmenter"])
def test_no_code_is_taken_from_a_folder_or_the_hub(copy_of, name, monkeypatch):
    def fetched(*_, **__):
        pytest.fail("a kernel was asked for")

    monkeypatch.setattr("transformers.modeling_utils.kernelize", fetched)
    monkeypatch.setattr("transformers.modeling_utils.lazy_import_flash_attention", fetched)
    folder = copy_of(name)
    (folder / "own.py").write_text("raise SystemExit('the code in the folder was run')")
    edit_config(
        folder,
        auto_map={"AutoConfig": "own.Config", "AutoModelForSemanticSegmentation": "own.Model"},
        attn_implementation="acme/attention",
    )
    card = find_weights(tiny.FAMILIES[name][0], str(folder))
    assert load_adapter(card, EXACT, Recipe()).classes == card.classes


@pytest.mark.weights
@pytest.mark.parametrize(
    ("task", "name"), [(Task.SEGMENTATION, "dinov2"), (Task.DETECTION, "owlvit")]
)
def test_the_default_models_load_by_name(task, name):
    adapter = real_adapter(task, name)
    (found,) = predict(adapter, [tiny.picture()], Mode.MC_DROPOUT, [0])
    assert "car" in adapter.classes
    assert found.embedding.isfinite().all()
