import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cpviz.analysis.notes import MAX_NOTE_CHARACTERS, Notebook
from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Frame
from cpviz.render.tables import to_csv
from tests.data.samples import dataset_from_frames

SETTINGS = {"task": "segmentation", "alpha": "0.1"}


def notebook(folder, count=3, shade=0, label=0):
    frames = [
        Frame(f"frame {index}", np.full((4, 6, 3), shade + index, np.uint8), image_class=label)
        for index in range(count)
    ]
    return Notebook(folder, dataset_from_frames(frames, name="street", image_classes=("a", "b")))


def texts(book):
    return {entry.name: note.text for entry, note in book.notes()}


def test_notes_are_saved_replaced_and_removed(tmp_path):
    book = notebook(tmp_path / "notes")
    first, second, third = book.dataset.entries
    assert book.notes() == []
    book.save(third, "", "clear", {})
    draft = book.save(first, "draft", "fog:3", SETTINGS, {"shift": "none"})
    book.edit(draft, "Fußgänger\nmissed")
    again = notebook(tmp_path / "notes")
    assert list(texts(again).items()) == [("frame 0", "Fußgänger\nmissed"), ("frame 2", "")]
    [note] = again.about(first)
    assert (note.weather, note.settings, note.address) == ("fog:3", SETTINGS, {"shift": "none"})
    assert again.about(second) == []
    removed = again.remove(draft)
    assert texts(book) == {"frame 2": ""}
    book.restore(removed)
    assert [replace(each, file=note.file) for each in book.about(first)] == [note]


def test_writers_who_did_not_see_each_others_words_keep_them_all(tmp_path):
    book = notebook(tmp_path)
    seen = book.save(entry := book.dataset.entries[0], "one", "fog:3", {})
    book.save(entry, "two", "clear", {})
    for text in ("three", "four", "one"):
        book.edit(seen, text)
    found = {note.text: note.weather for note in book.about(entry)}
    assert found == {"two": "clear", "three": "fog:3", "four": "fog:3"}


def test_format_version_1_is_read(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("notes_v1"), tmp_path / "notes")
    [(entry, note)] = notebook(folder).notes()
    assert (entry.name, note.text, note.weather) == ("frame 1", "Cyclist lost in fog", "fog:3")
    assert (note.settings, note.saved) == (SETTINGS, "2027-01-02T09:55:04+00:00")
    edited = notebook(folder).edit(note, "found")
    assert notebook(folder).about(entry) == [replace(note, text="found", saved=edited.saved)]


def test_datasets_with_the_same_names_keep_their_own_notes(tmp_path):
    day, dusk = notebook(tmp_path), notebook(tmp_path, shade=100)
    day.save(day.dataset.entries[0], "day", "clear", {})
    assert texts(dusk) == {}
    dusk.save(dusk.dataset.entries[0], "dusk", "clear", {})
    assert (texts(day), texts(dusk)) == ({"frame 0": "day"}, {"frame 0": "dusk"})


def test_a_note_follows_data_that_is_relabelled_and_extended(tmp_path):
    before, after = notebook(tmp_path), notebook(tmp_path, count=5, label=1)
    before.save(before.dataset.entries[1], "wrong label", "clear", {})
    assert texts(after) == {"frame 1": "wrong label"}
    after.edit(after.notes()[0][1], "fixed")
    assert texts(before) == {"frame 1": "fixed"}


def test_writers_at_once_lose_nothing(tmp_path):
    entries = notebook(tmp_path, count=16).dataset.entries

    def write(entry):
        notebook(tmp_path, count=16).save(entry, entry.name, "clear", {})

    with ThreadPoolExecutor(8) as writers:
        list(writers.map(write, [each for each in entries for _ in range(3)]))
    assert texts(notebook(tmp_path, count=16)) == {each.name: each.name for each in entries}
    assert len(list(tmp_path.glob("*.json"))) == 16


def test_a_full_disk_keeps_the_earlier_note(tmp_path, monkeypatch):
    book = notebook(tmp_path)
    note = book.save(book.dataset.entries[0], "kept", "clear", {})

    def run_out(path, content):
        path.write_text("{")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", run_out)
    with pytest.raises(CpvizError, match="No space left"):
        book.edit(note, "lost")
    assert (texts(book), book.problems()) == ({"frame 0": "kept"}, [])


def test_what_a_killed_writer_leaves_is_ignored(tmp_path):
    book = notebook(tmp_path)
    book.save(book.dataset.entries[0], "kept", "clear", {})
    (tmp_path / ".0123abcd.json").write_text('{"version": 1, "fra')
    assert (texts(book), book.problems()) == ({"frame 0": "kept"}, [])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:40], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"text": 5}), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"weather": "hail"}), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"version": 3}), "Upgrade cpviz"),
    ],
)
def test_an_unreadable_file_is_named_and_never_overwritten(tmp_path, spoil, message):
    book = notebook(tmp_path)
    first, second, _ = book.dataset.entries
    precious = book.save(first, "precious", "clear", {})
    [path] = tmp_path.glob("*.json")
    path.write_text(spoiled := spoil(path.read_text()))
    book.save(second, "other", "clear", {})
    book.edit(precious, "anew")
    assert texts(book) == {"frame 0": "anew", "frame 1": "other"}
    book.remove(precious)
    [problem] = book.problems()
    assert path.name in problem and message in problem
    assert path.read_text() == spoiled


def test_an_overlong_note_is_refused(tmp_path):
    book = notebook(tmp_path)
    with pytest.raises(CpvizError, match="10,000 characters"):
        book.save(book.dataset.entries[0], "x" * (MAX_NOTE_CHARACTERS + 1), "clear", {})


def test_notes_stay_text_in_a_spreadsheet(tmp_path):
    book = notebook(tmp_path)
    note = book.save(book.dataset.entries[0], '=1+1, "two"', "rain:2", SETTINGS, {"a": "b c"})
    assert to_csv(pd.DataFrame(book.rows())).splitlines() == [
        "dataset,frame,note,weather,task,alpha,saved,address",
        f'street,frame 0,"\'=1+1, ""two""",rain:2,segmentation,0.1,{note.saved},?a=b+c',
    ]
