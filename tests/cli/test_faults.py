"""Commands that are killed, or that run out of disk or memory."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from cpviz.core.choices import Task
from tests.streets import tiny_model, write_streets

# Each child dies halfway through a cache entry, or before a file is put in place.
# Forking spares an import of torch.
KILLED_COMMANDS = """
import itertools, json, os, pathlib, signal, sys
import cpviz.api.datasets, cpviz.core.store
from cpviz.cli import main

for words, cache, pattern, spared in json.loads(sys.argv[1]):
    if not os.fork():
        written, put_in_place = itertools.count(), pathlib.Path.replace

        def die(scratch, path):
            if path.match(pattern) and next(written) == spared:
                os.kill(os.getpid(), signal.SIGKILL)
            return put_in_place(scratch, path)

        def die_writing(path, mode, **options):
            file = open(path, mode, **options)
            if mode == "wb" and pathlib.Path(path).match(pattern) and next(written) == spared:
                file.write(bytes(20))
                os.kill(os.getpid(), signal.SIGKILL)
            return file

        cpviz.core.store.open = die_writing
        pathlib.Path.replace, sys.argv[1:], os.environ["CPVIZ_CACHE"] = die, words, cache
        main()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    streets = write_streets(tmp_path_factory.mktemp("streets"), 6)
    return str(streets), "--task", "segmentation", "--model", tiny_model(Task.SEGMENTATION)


@pytest.mark.skipif(sys.platform != "linux", reason="forks after importing torch")
def test_killed_commands_resume_and_spare_what_was_saved(
    run, data, tmp_path, model_runs, monkeypatch
):
    saved, cache = tmp_path / "saved.cpviz", str(tmp_path / "killed cache")
    sweep = ["sweep", *data, "--mode", "vanilla", "--mode", "mc-dropout", "--weather", "clear"]
    calibrate = ["calibrate", *data, "--shift", "none", "--out", str(saved)]
    run(*sweep, "--out", tmp_path / "whole")
    assert len(model_runs) == 12
    run(*calibrate)
    calibration = saved.read_bytes()
    predict = ["predict", data[0], "--calibration", str(saved), "--out"]
    run(*predict, tmp_path / "all")

    killed = [
        ([*sweep, "--out", str(tmp_path / "resumed")], cache, "predictions/*/*", 8),
        ([*calibrate, "--limit", "3"], cache, saved.name, 0),
        ([*predict, str(tmp_path / "some")], cache, "masks/*", 2),
    ]
    statuses = subprocess.check_output(
        [sys.executable, "-c", KILLED_COMMANDS, json.dumps(killed)],
        env=os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())},
        text=True,
    )
    assert statuses.split() == [str(-signal.SIGKILL)] * 3
    assert saved.read_bytes() == calibration

    monkeypatch.setenv("CPVIZ_CACHE", cache)
    model_runs.clear()
    run(*sweep, "--out", tmp_path / "resumed")
    assert len(model_runs) == 12 - 8
    whole, resumed = (
        (tmp_path / name / "results.json").read_text() for name in ("whole", "resumed")
    )
    assert resumed == whole

    assert len(list(tmp_path.glob("some/masks/0*.png"))) == 2
    assert "holds other files" in run(*predict, tmp_path / "some", "--alpha", 0.3)
    assert "Wrote 6 frames" in run(*predict, tmp_path / "some")
    for file in tmp_path.glob("all/**/*.[pj]*"):
        resumed = tmp_path / "some" / file.relative_to(tmp_path / "all")
        assert resumed.read_bytes() == file.read_bytes()


def test_a_full_disk_stops_each_command_with_a_message_and_spoils_nothing(
    run, data, tmp_path, monkeypatch
):
    saved = tmp_path / "saved.cpviz"
    run("calibrate", *data, "--shift", "none", "--out", saved)
    calibration = saved.read_bytes()

    def half_written(path, content):
        with path.open("wb") as file:
            file.write(content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_written)
    for *words, out in (
        ("calibrate", *data, "--shift", "none", saved),
        ("predict", data[0], "--calibration", saved, tmp_path / "predictions"),
        ("sweep", *data, "--mode", "vanilla", tmp_path / "sweep"),
        ("report", *data, "--limit", 2, "--no-tour", tmp_path / "report.html"),
        ("report", *data, "--limit", 2, "--no-tour", f"{tmp_path}/site/"),
        ("fit", data[0], "--part", "conv-vae", "--steps", 1, tmp_path / "vae"),
    ):
        message = run(*words, "--out", out)
        assert message.startswith(f"Error: Cannot write {out}")
        assert "No space left on device" in message
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [saved]
    assert saved.read_bytes() == calibration

    monkeypatch.setattr("builtins.print", lambda *_, **__: half_written(tmp_path / "out", b""))
    assert "No space left on device" in run("evaluate", *data)


@pytest.mark.parametrize("command", ["calibrate", "report", "sweep"])
def test_a_place_that_cannot_be_written_is_refused_before_the_work(
    run, data, tmp_path, model_runs, command
):
    (tmp_path / "file").write_text("mine")
    assert "is no folder" in run(command, *data, "--out", tmp_path / "file/out")
    assert not model_runs


@pytest.mark.parametrize("allocate", [lambda *_: bytearray(2**60), lambda *_: torch.empty(2**56)])
def test_running_out_of_memory_is_a_message(run, data, monkeypatch, allocate):
    monkeypatch.setattr("cpviz.evaluation.evaluation.measure", allocate)
    assert run("evaluate", *data).startswith("Error: There is not enough memory")
