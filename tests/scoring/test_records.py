import shutil

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

from cpviz.conformal.grid import LEVELS, LOOSEST, probability_cutoff, probability_level
from cpviz.conformal.summaries.pixels import summarise_pixels
from cpviz.conformal.summaries.probe import SetProbe
from cpviz.conformal.summaries.scores import Score
from cpviz.conformal.summaries.summary import Summary
from cpviz.core import predictions, spilling
from cpviz.core.classes import VOID
from cpviz.core.predictions import PixelPrediction, bands
from cpviz.data.layouts import open_dataset
from cpviz.scoring import records
from cpviz.scoring.job import Job
from cpviz.scoring.packing import pack_prediction, unpack_prediction
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.sources.outside import outputs
from tests.scoring.stand_in import StandIn, write_frames


def random_maps(*shape, seed=0):
    return (4 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))).softmax(-3)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "cache"))
    return open_dataset(write_frames(tmp_path / "data", 7))


@pytest.mark.parametrize("shape", [(5, 13, 17), (2, 5, 13, 17), (3, 1, 1)])
@pytest.mark.parametrize("size_hw", [(61, 50), (13, 40), (40, 17), (13, 17), (9, 5), (1, 1)])
def test_bands_equal_bilinear_interpolation(monkeypatch, shape, size_hw):
    monkeypatch.setattr(predictions, "_VALUES_A_BAND", 1)
    maps = random_maps(*shape)
    whole = interpolate(maps.view(1, -1, *shape[-2:]), size_hw, mode="bilinear")
    joined = torch.full((*shape[:-2], *size_hw), torch.nan)
    for rows, band in bands(maps, size_hw):
        joined[..., rows, :] = band
    torch.testing.assert_close(joined, whole.view_as(joined), atol=2e-6, rtol=0)


@pytest.mark.parametrize("values_a_band", [1 << 12, 1 << 19])
def test_a_record_is_the_same_alone_in_a_batch_and_from_the_cache(
    data, tmp_path, monkeypatch, values_a_band
):
    monkeypatch.setattr(predictions, "_VALUES_A_BAND", values_a_band)
    scorer, shots = Scorer.of(source := StandIn(), data), list(map(Shot, data.entries))
    job = Job(scorer)
    job.predict(batch := list(map(job.read, shots)))
    together = job.summarise(batch)
    shutil.rmtree(tmp_path / "cache" / "records")
    assert [content for _, content in scorer.records(shots)] == together
    assert len(source.seen) == 7
    shutil.rmtree(tmp_path / "cache")
    assert [scorer.scored(shot).record.to_bytes() for shot in shots] == together
    assert len(source.seen) == 14


def test_maps_stay_on_the_gpu_until_they_are_summaries(data, tmp_path, monkeypatch, gpu):
    devices, shot = [], Shot(data.entries[0])

    def watched(probabilities, truth, scores):
        summary = summarise_pixels(probabilities, truth, scores)
        devices.append({each.device.type for each in (probabilities, *summary.columns.values())})
        return summary

    monkeypatch.setattr(records, "summarise_pixels", watched)
    on_gpu = Scorer.of(StandIn("cuda"), data).scored(shot).record.summary
    shutil.rmtree(tmp_path / "cache")
    on_cpu = Scorer.of(StandIn(), data).scored(shot).record.summary
    assert devices == [{"cuda"}, {"cpu"}]
    for name in ("confusion.code", "confusion.pixels", "probe.truth", "frame.entropy"):
        torch.testing.assert_close(on_gpu[name], on_cpu[name])


def test_a_compact_prediction_is_near_its_original_and_reads_back_the_same():
    maps = random_maps(19, 20, 30)
    content, used = pack_prediction(PixelPrediction(maps, torch.ones(3)), compact=True)
    assert torch.equal(unpack_prediction(content).probabilities, used.probabilities)
    change = (used.probabilities / maps).log().abs()
    assert change[maps > 0.1].max() < 0.047, "a step of the grid"
    assert change[maps > 1e-4].max() < 0.2


def test_levels_are_exact_at_every_cutoff():
    cutoffs = probability_cutoff(levels := torch.arange(LEVELS))
    assert torch.equal(probability_level(cutoffs), levels)
    assert torch.equal(probability_level(cutoffs[:-1].nextafter(torch.zeros(1))), levels[1:])
    assert torch.equal(probability_level(cutoffs[:-1].nextafter(torch.ones(1))), levels[:-1])
    assert probability_level(torch.tensor([1e-30, 1e-8])).tolist() == [LOOSEST, LOOSEST]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_probe_counts_what_sets_hold(gpu, device):
    random, column_of_class = torch.Generator().manual_seed(0), torch.tensor([0, 2, 1, 0, 2])
    truths = [torch.randint(VOID, 5, (1, 10, width), generator=random) for width in (13, 1, 7)]
    truths[2].fill_(VOID)
    alone = [summarise_pixels(random_maps(1, 5, *each.shape[1:]), each) for each in truths]
    levels = torch.randint(100, LEVELS, (6, 3, 3), generator=random)
    levels[0], levels[1] = 0, LOOSEST
    probe = SetProbe(Summary.join(alone).to(device), Score.LAC, column_of_class.to(device), 3)
    measured = torch.stack([each.values().cpu() for each in probe.measure(levels.to(device))])
    for frame, summary in enumerate(alone):
        entry, truth = summary["probe.lac"], summary["probe.truth"]
        sizes = (entry <= levels[:, frame, None, column_of_class]).sum(-1)
        silent = (sizes == 1) & (entry.argmin(1) != truth)
        by_pixel = torch.stack([sizes, sizes == 1, sizes == 1, silent]).float()
        expected = by_pixel.mean(-1)
        if frame == 2:
            expected[3] = torch.nan
        else:
            expected[[0, 2, 3]] = by_pixel[[0, 2, 3]][..., truth != VOID].mean(-1)
        torch.testing.assert_close(measured[..., frame], expected, equal_nan=True)


@pytest.mark.parametrize("size_wh", [(30, 20), (14, 9)])
def test_maps_that_lie_in_a_file_give_what_those_in_memory_give(tmp_path, monkeypatch, size_wh):
    np.save(tmp_path / "logits.npy", random_maps(19, 20, 30).log().numpy())
    logits = np.load(tmp_path / "logits.npy", mmap_mode="r")
    in_memory = outputs.pixel_prediction(np.array(logits), "logits", size_wh, "")
    monkeypatch.setattr(spilling, "_MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(outputs, "_VALUES_AT_ONCE", 1000)
    spilled = outputs.pixel_prediction(logits, "logits", size_wh, "")
    assert spilled.probabilities.data_ptr() in spilling._mapped_at
    for _ in range(2):
        torch.testing.assert_close(spilled.at((20, 30)), in_memory.at((20, 30)))
