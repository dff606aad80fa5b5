import os
import shutil
import time
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

import cpviz
from cpviz.analysis.sweep import run_sweep
from cpviz.core.choices import Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.data.file_entries import FileEntry
from cpviz.data.layouts import open_dataset
from cpviz.data.signature import image_signature
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.running import evaluate
from cpviz.evaluation.sample import signature_of
from cpviz.scoring.store import Store, cache_key, store
from tests.scoring.stand_in import StandIn, write_frames
from tests.streets import photo, tiny_model, write_streets

ALPHA = 0.3


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    return write_frames(tmp_path / "data", 16)


def run(data, **options):
    """The figures, and how many pictures the model saw."""
    data = data if hasattr(data, "entries") else open_dataset(data)
    experiment = Experiment(data, source := StandIn(), **{"splits": 3} | options)
    return evaluate(experiment).at(ALPHA).row(), len(source.seen)


def without_cache(data, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CPVIZ_CACHE_GB", "0")
        patch.setenv("CPVIZ_CACHE", os.environ["CPVIZ_CACHE"] + "-none")
        return run(data, **options)[0]


def masks_of(folder):
    return sorted((folder / "training" / "semantic").iterdir())


def paint_as_road(masks):
    for path in masks:
        PIL.Image.fromarray(np.full((48, 64), 7, np.uint8)).save(path)


def test_an_edited_label_changes_the_figures_and_runs_no_model(folder):
    before, runs = run(folder)
    assert runs == 16
    paint_as_road(masks_of(folder)[:5])
    after, runs = run(folder)
    assert runs == 0
    assert after == without_cache(folder) != before


def test_a_new_class_map_or_seed_runs_no_model(folder):
    before, _ = run(folder)
    renamed = replace(open_dataset(folder), renames={"road": "sky", "car": None})
    for data, options in ((renamed, {}), (folder, {"seed": 5}), (folder, {"split_seed": 6})):
        after, runs = run(data, **options)
        assert runs == 0
        assert after == without_cache(data, **options)
        assert after["coverage"] != before["coverage"]


def test_a_new_difficulty_runs_no_model(tmp_path, model_runs):
    data, model = write_streets(tmp_path / "streets", 6), tiny_model(Task.DETECTION)
    [moderate] = cpviz.evaluate(data, "detection", model=model, alphas=[ALPHA])
    [easy] = cpviz.evaluate(data, "detection", model=model, alphas=[ALPHA], difficulty="easy")
    assert len(model_runs) == 6
    # The cars are 32 pixels high, and easy ones have 40.
    assert "coverage" in moderate.figures and "coverage" not in easy.figures


@pytest.mark.parametrize("after_reads", [0, 5, 16, 21])
@pytest.mark.parametrize("restored_at_once", [False, True])
def test_masks_overwritten_in_a_run_leave_nothing_wrong(
    folder, tmp_path, monkeypatch, after_reads, restored_at_once
):
    right, data = without_cache(folder), open_dataset(folder)
    originals = {path: path.read_bytes() for path in masks_of(folder)}
    load, reads = FileEntry.load, iter(range(10**6))

    def restore():
        for path, content in originals.items():
            path.write_bytes(content)

    def load_while_overwritten(entry):
        if next(reads) != after_reads:
            return load(entry)
        paint_as_road(originals)
        frame = load(entry)
        if restored_at_once:
            restore()
        return frame

    def sweep():
        [finished] = run_sweep([Experiment(data, StandIn(), splits=3)], [ALPHA], tmp_path / "done")
        return finished.rows[0]["coverage"], finished.rows[0]["set_size"]

    with monkeypatch.context() as patch:
        patch.setattr(FileEntry, "load", load_while_overwritten)
        sweep()
    restore()
    assert sweep() == (right["coverage"], right["set_size"])
    assert run(folder)[0] == right


def test_a_picture_overwritten_while_it_is_read_leaves_no_wrong_signature(folder, monkeypatch):
    entry, load = open_dataset(folder).entries[0], FileEntry.load
    original = entry.files.image.read_bytes()

    def load_another(entry):
        monkeypatch.setattr(FileEntry, "load", load)
        PIL.Image.fromarray(photo(99)).save(entry.files.image)
        return load(entry)

    monkeypatch.setattr(FileEntry, "load", load_another)
    assert np.array_equal(signature_of(entry), image_signature(photo(99)))
    entry.files.image.write_bytes(original)
    assert np.array_equal(signature_of(entry), image_signature(photo(0)))


def test_a_damaged_cache_only_costs_time(folder, cache):
    right, _ = run(folder)
    for kind in ("signatures", "records", "predictions"):
        first, *others = sorted((cache / kind).glob("*/*"))
        for number, path in enumerate(others):
            content = path.read_bytes()
            flipped = content[:-1] + bytes([content[-1] ^ 1])
            path.write_bytes([b"", content[:20], flipped, first.read_bytes()][number % 4])
        first.unlink()
    assert run(folder) == (right, 16)
    assert run(folder) == (right, 0)


def test_an_unwritable_cache_only_costs_time(folder, cache):
    right, _ = run(folder)
    shutil.rmtree(cache)
    cache.write_text("A file, where no folder can be made.")
    assert run(folder) == run(folder) == (right, 16)


def fill(cache, name, count, job_size):
    """How many of a job's entries were found. Each takes 5,000 bytes."""
    found = 0
    for key in (cache_key(name, number) for number in range(count)):
        if cache.get(key) is None:
            cache.put(key, bytes(896), job_size)
        else:
            found += 1
    return found


def test_a_job_larger_than_the_store_reuses_what_fits_beside_other_work(cache):
    own = Store(cache, 100 * 5000)
    fill(own, "other", 30, 30)
    assert [fill(own, "large", 110, 110) for _ in range(3)] == [0, 60, 60]
    assert fill(own, "other", 30, 30) == 30


def test_a_large_job_takes_the_room_of_stale_work(cache):
    own = Store(cache, 100 * 5000)
    fill(own, "stale", 90, 1)
    for path in cache.glob("*/*"):
        os.utime(path, (0, time.time() - 3 * 24 * 3600))
    fill(own, "recent", 10, 10)
    assert [fill(own, "large", 110, 110) for _ in range(2)] == [0, 80]
    assert fill(own, "recent", 10, 10) == 10


def test_small_jobs_push_out_what_was_used_longest_ago(cache):
    own = Store(cache, 100 * 5000)
    fill(own, "old", 60, 1)
    for path in cache.glob("*/*"):
        os.utime(path, (0, time.time() - 60))
    fill(own, "new", 80, 1)
    assert len(list(cache.glob("*/*"))) <= 100
    assert fill(own, "new", 80, 1) == 80


def test_six_weathers_that_overflow_the_cache_spare_other_work(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CPVIZ_CACHE_GB", "0.001")
    other = write_frames(tmp_path / "other", 2, first=100)
    run(other)
    (first, all_runs), (second, runs) = (run(folder, shift=Shift.ADAPTIVE, splits=1) for _ in "12")
    kept = len(list((tmp_path / "cache" / "predictions").glob("*/*"))) - 2
    assert first == second and all_runs == 8 * 6 + 8
    assert 0 < runs <= all_runs - kept <= 0.7 * all_runs
    assert run(other)[1] == 0


def test_predicting_more_than_the_cache_holds_reuses_it(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CPVIZ_CACHE_GB", "0.0003")
    other, source = write_frames(tmp_path / "other", 2, first=100), StandIn()
    predictor = cpviz.calibrate(other, "segmentation", model=source, shift="none")
    runs = []
    for _ in range(2):
        source.seen.clear()
        assert len(list(predictor.inspect(open_dataset(folder)))) == 16
        runs.append(len(source.seen))
    kept = len(list((tmp_path / "cache" / "predictions").glob("*/*"))) - 2
    assert runs == [16, 16 - kept] and 4 <= kept < 16
    assert run(other)[1] == 0


@pytest.mark.parametrize("setting", ["lots", "-1", "nan"])
def test_a_size_that_is_no_size_is_refused(monkeypatch, setting):
    monkeypatch.setenv("CPVIZ_CACHE_GB", setting)
    with pytest.raises(CpvizError, match="CPVIZ_CACHE_GB"):
        store("records")
