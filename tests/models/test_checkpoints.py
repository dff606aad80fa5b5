import json
import os

import huggingface_hub
import pytest

from cpviz.core.errors import CpvizError
from cpviz.models.checkpoints import locate

COMMIT = "c" * 40
FILES = {"config.json": "{}", "preprocessor_config.json": "{}", "model.safetensors": "weights"}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """Where an empty hub cache would keep acme/model."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    write(tmp_path / "models--acme--model" / "refs", {"main": COMMIT})
    return tmp_path / "models--acme--model" / "snapshots" / COMMIT


@pytest.fixture
def downloads(snapshot, monkeypatch):
    requests = []

    def download(name, revision, allow_patterns, **_):
        requests.append(allow_patterns)
        return str(write(snapshot, FILES))

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return requests


def test_files_on_disk_need_no_request(snapshot, downloads):
    write(snapshot, FILES)
    found = locate("acme/model")
    assert (found.folder, downloads) == (snapshot, [])
    assert found.has_revision(COMMIT) and not found.has_revision("d" * 40)


@pytest.mark.parametrize("absent", FILES)
def test_a_partial_copy_is_completed_without_code_or_pickles(snapshot, downloads, absent):
    write(snapshot, {name: text for name, text in FILES.items() if name != absent})
    assert locate("acme/model").folder == snapshot
    assert {pattern.rsplit(".")[-1] for pattern in downloads[-1]} == {"json", "txt", "safetensors"}


def test_a_failed_download_names_the_model_and_the_cause(snapshot, monkeypatch):
    def refuse(*_, **__):
        raise OSError("403 Forbidden\nand a long trace")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(CpvizError, match=r"Cannot download the model acme/model.*403 Forbidden\.$"):
        locate("acme/model")


def test_a_built_in_model_is_fetched_at_its_pinned_commit(snapshot, monkeypatch):
    asked = []

    def download(name, revision, allow_patterns, **_):
        asked.append(revision)
        return str(write(snapshot, FILES))

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    locate("facebook/dinov2-small")
    assert set(asked) == {"ed25f3a31f01632728cabb09d1542f84ab7b0056"}


def test_a_commit_that_only_edits_the_readme_keeps_the_revision(snapshot):
    earlier = write(snapshot.with_name("e" * 40), FILES)
    write(snapshot, FILES | {"README.md": "new"})
    assert locate("acme/model").revision == locate(earlier).revision
    assert locate("acme/model").has_revision("e" * 40)


def test_large_weights_of_the_same_size_and_date_are_told_apart(tmp_path):
    weights = write(tmp_path, FILES) / "model.safetensors"
    revisions = set()
    for last in (b"a", b"b"):
        weights.write_bytes(bytes(33 << 20) + last)
        os.utime(weights, (1e9, 1e9))
        revisions.add(locate(tmp_path).revision)
    assert len(revisions) == 2


def test_a_folders_revision_follows_its_files_not_its_place(tmp_path):
    first = locate(write(tmp_path / "first", FILES)).revision
    assert locate(write(tmp_path / "copy", FILES)).revision == first
    assert locate(tmp_path / "copy").has_revision("a7aea7df593913575f2552a0d7742f6e"), "version 1's"
    assert locate(write(tmp_path / "first", {"notes.md": "hello"})).revision == first
    assert locate(write(tmp_path / "first", {"model.safetensors": "WEIGHTS"})).revision != first
    assert locate(write(tmp_path / "copy", {"config.json": "{ }"})).revision != first


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no config.json"),
        ({"config.json": "{}", "pytorch_model.bin": ""}, "no pickled weights"),
        (
            {
                "config.json": "{}",
                "model.safetensors.index.json": json.dumps({"weight_map": {"w": "shard.bin"}}),
                "shard.bin": "",
            },
            "no pickled weights",
        ),
    ],
)
def test_a_wrong_folder_is_explained(tmp_path, files, message):
    with pytest.raises(CpvizError, match=message):
        locate(write(tmp_path, files))


def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, downloads):
    for name in (str(tmp_path / "missing"), "./missing", "../missing", ""):
        with pytest.raises(CpvizError, match="neither a folder nor a hub name"):
            locate(name)
    assert downloads == []
