"""int8 and merged tokens."""

from dataclasses import replace

import pytest
import torch

from cpviz.core.choices import Task
from cpviz.models.adapters import dinov2_encoder
from cpviz.models.adapters.transformer import int8
from cpviz.models.adapters.transformer.layers import Linear
from cpviz.models.adapters.transformer.token_merging import Groups
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import PLAIN, Recipe, usual_recipe
from cpviz.models.registry import find_weights
from cpviz.models.training.int8_ranges import measure_ranges
from tests.models import tiny
from tests.models.real import COMPILED, EXACT, outputs_of, real_folder

PICTURE = tiny.picture(seed=9)
SHORTCUTS = Recipe(int8=True, merge_tokens=True)


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "RANGES_FOLDER", tmp_path / "ranges")
    monkeypatch.setattr(dinov2_encoder, "_KEPT_TOKENS", (None, None, 50, 40))
    return find_weights(Task.SEGMENTATION, str(tiny.save_dinov2(tmp_path)))


def ship_ranges(weights):
    adapter = load_adapter(weights, EXACT, PLAIN)
    pictures = [tiny.picture(seed=seed) for seed in range(8)]
    ranges = measure_ranges(adapter.encoder.layers.stages, lambda: outputs_of(adapter, *pictures))
    int8.save_ranges(ranges, weights.checkpoint.revision, {})


def probabilities(weights, runtime, recipe):
    return outputs_of(load_adapter(weights, runtime, recipe), PICTURE)[1].softmax(1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_int8_stays_close_and_pytorch_takes_the_plain_weights(weights, compiling, dtype):
    ship_ranges(weights)
    exact = probabilities(weights, EXACT, PLAIN)
    found = probabilities(weights, replace(COMPILED, dtype=dtype), Recipe(int8=True))
    error = (found - exact).abs().mean()
    assert 1e-3 * exact.std() < error < 0.05 * exact.std()
    assert set(compiling) == {True}
    assert torch.equal(probabilities(weights, EXACT, Recipe(int8=True)), exact)
    torch.testing.assert_close(probabilities(weights, COMPILED, PLAIN), exact)


def test_tokens_merge_alike_on_both_runtimes(weights, compiling):
    ship_ranges(weights)
    merged = probabilities(weights, EXACT, Recipe(merge_tokens=True))
    assert not torch.allclose(merged, probabilities(weights, EXACT, PLAIN), atol=1e-5)
    torch.testing.assert_close(probabilities(weights, COMPILED, Recipe(merge_tokens=True)), merged)


def test_weights_without_ranges_take_no_shortcut(weights):
    assert torch.equal(*(probabilities(weights, EXACT, each) for each in (SHORTCUTS, PLAIN)))


def test_merging_copies_changes_nothing(weights):
    ship_ranges(weights)
    merging, plain = (
        load_adapter(weights, EXACT, recipe).encoder.layers for recipe in (SHORTCUTS, PLAIN)
    )
    random = torch.Generator().manual_seed(0)
    copies = torch.randn(2, 30, 32, generator=random)[:, torch.randint(30, [90], generator=random)]
    torch.testing.assert_close(merging(copies), plain(copies), atol=1e-4, rtol=0)


def test_a_rare_token_and_the_class_token_stay_alone():
    random = torch.Generator().manual_seed(0)
    tokens = torch.randn(16, generator=random) + 0.01 * torch.randn(1, 40, 16, generator=random)
    tokens[0, 17] = torch.randn(16, generator=random)
    groups = Groups.single(tokens).merged(20, torch.float32).merged(4, torch.float32)
    assert groups.sizes.gather(1, groups.of_token)[0, [0, 17]].tolist() == [1, 1]
    assert groups.sizes.sum() == 40
    torch.testing.assert_close(groups.spread(groups.means).mean(1), tokens.mean(1))


def test_a_gpu_forms_the_cpus_groups(gpu):
    tokens = torch.randn(2, 60, 16, generator=torch.Generator().manual_seed(0))
    on_cpu, on_gpu = (
        Groups.single(each).merged(20, torch.float32) for each in (tokens, tokens.cuda())
    )
    torch.testing.assert_close(on_gpu.spread(on_gpu.means).cpu(), on_cpu.spread(on_cpu.means))


def test_quantised_weights_are_exact_at_the_mean_input():
    random = torch.Generator().manual_seed(0)
    linear = Linear(torch.randn(5, 8, generator=random), torch.randn(5, generator=random))
    inputs = int8.Range(torch.full([8], 100.0), torch.linspace(0.02, 0.1, 8), torch.ones(8))
    whole, scale, bias = int8.quantise(linear, inputs)
    assert whole.abs().amax(1).tolist() == [127] * 5
    found = scale * (whole.float() @ (100 + 1 / inputs.step)) + bias
    torch.testing.assert_close(found, linear(inputs.mean))


@pytest.mark.weights
@pytest.mark.parametrize(("task", "model"), [("segmentation", "dinov2"), ("detection", "owlvit")])
def test_the_built_in_weights_have_ranges_and_run_in_int8(task, model, compiling):
    real_folder(model)
    weights = find_weights(task, model)
    assert len(int8.load_ranges(weights.checkpoint.revision)) == 12 * 4
    load_adapter(weights, COMPILED, usual_recipe(model))
    assert set(compiling) == {True}
