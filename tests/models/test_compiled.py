"""Models on OpenVINO. Tiny ones are compiled only under the fixture `compiling`."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from torch import nn

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.models.inference import compiled
from cpviz.models.inference.tracing import accelerated, trial_pictures
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import PLAIN
from cpviz.models.registry import find_weights
from tests.models import tiny
from tests.models.real import COMPILED, EXACT, outputs_of


def tiny_weights(folder, family):
    task, save = tiny.FAMILIES[family]
    return find_weights(task, str(save(folder)))


@pytest.mark.parametrize("family", ["dinov2", "owlvit", "clipseg", "grounding-dino", "detector"])
def test_openvino_gives_what_pytorch_gives_at_any_size(tmp_path, family, compiling, monkeypatch):
    monkeypatch.setattr(compiled, "lanes", lambda: 2)
    weights = tiny_weights(tmp_path, family)
    plain, fast = (load_adapter(weights, runtime, PLAIN) for runtime in (EXACT, COMPILED))
    for batch in [tiny.picture(49, 160)], [tiny.picture(130, 96, seed) for seed in range(3)]:
        found, expected = outputs_of(fast, *batch), outputs_of(plain, *batch)
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    assert compiling
    assert all(compiling)


@pytest.mark.parametrize("family", ["owlvit", "classifier"])
def test_half_precision_stays_close(tmp_path, family, compiling):
    weights, half = tiny_weights(tmp_path, family), replace(COMPILED, dtype=torch.bfloat16)
    found, expected = (
        outputs_of(load_adapter(weights, runtime, PLAIN), tiny.picture())
        for runtime in (half, EXACT)
    )
    torch.testing.assert_close(found, expected, atol=0.05, rtol=0.05)
    assert set(compiling) == {True}


def test_frames_of_many_sizes_share_two_graphs_a_stage(tmp_path, compiling):
    adapter = load_adapter(tiny_weights(tmp_path, "dinov2"), COMPILED, PLAIN)
    for size_hw in (375, 1242), (370, 1224), (360, 640), (480, 640), (400, 600), (500, 500):
        outputs_of(adapter, tiny.picture(*size_hw))
    assert len(compiling) == 2 * 4


def test_a_second_load_compiles_nothing_unless_the_cache_is_damaged(
    tmp_path, compiling, monkeypatch
):
    monkeypatch.setattr(compiled, "lanes", lambda: 2)
    weights = tiny_weights(tmp_path / "model", "owlvit")

    def run():
        return outputs_of(load_adapter(weights, COMPILED, PLAIN), *[tiny.picture()] * 3)

    first = run()
    torch.testing.assert_close(run(), first, atol=0, rtol=0)
    assert len(compiling) == 2
    for path in (tmp_path / "cache" / "models").glob("*/*"):
        path.write_bytes(path.read_bytes()[:-100])
    torch.testing.assert_close(run(), first, atol=0, rtol=0)
    assert len(compiling) == 4


def test_weights_that_changed_after_loading_are_not_compiled(tmp_path, compiling):
    adapter = load_adapter(tiny_weights(tmp_path, "dinov2"), COMPILED, PLAIN)
    with (tmp_path / "backbone" / "config.json").open("a") as config:
        config.write("\n")
    with pytest.raises(CpvizError, match="have changed"):
        outputs_of(adapter, tiny.picture())


class Fickle(nn.Conv2d):
    """Tracing freezes its choice."""

    def forward(self, pixels):
        return (super().forward(pixels) * (2 if pixels.shape[2] > pixels.shape[3] else 1),)


def test_a_module_that_converts_wrongly_stays_in_pytorch_and_is_tried_once(compiling):
    module, (tall,) = Fickle(3, 2, 1).requires_grad_(False), trial_pictures()[-1]
    for _ in range(2):
        network = accelerated(module, "fickle", COMPILED, trial_pictures())
        assert torch.equal(network(tall)[0], module(tall)[0])
    assert compiling == [False]


def run_python(code, *arguments, path=""):
    paths = os.pathsep.join(filter(None, [path, *sys.path]))
    environment = {name: value for name, value in os.environ.items() if name != "CI"}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    subprocess.run(command, check=True, env=environment | {"PYTHONPATH": paths})


_START = """
import sys, torch
def refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.fork"):
        reached.append(event)
        raise OSError
reached = []
from cpviz.models.inference import compiled
from cpviz.models.inference import runtime
from cpviz.models.inference import tracing
from cpviz.models import loading
from cpviz.models import recipe
from cpviz.models import registry
sys.addaudithook(refuse)
compiled.FEWEST_WEIGHTS, cpu = 0, runtime.pick_runtime("cpu", "float32")
loading.load_adapter(registry.find_weights("detection", sys.argv[1]), cpu, recipe.PLAIN)
tracing.accelerated(torch.nn.MaxPool2d(2), "pool", cpu, tracing.trial_pictures())
assert {"openvino", "openvino.frontend.pytorch"} <= set(sys.modules)
assert "transformers" not in sys.modules and not reached, reached
"""


def test_a_later_start_needs_no_transformers_and_nothing_reports(tmp_path, compiling):
    """The stand-in for OpenVINO's reporting package leaves a file if it is imported."""
    reporter, mark = tmp_path / "site" / "openvino_telemetry", tmp_path / "imported"
    reporter.mkdir(parents=True)
    (reporter / "__init__.py").write_text(f"open({str(mark)!r}, 'w').close()")
    folder = tiny.save_owlvit(tmp_path / "model")
    load_adapter(find_weights(Task.DETECTION, str(folder)), EXACT, PLAIN)
    run_python(_START, folder, path=str(reporter.parent))
    assert not mark.exists()
    run_python("import openvino", path=str(reporter.parent))
    assert mark.exists()
