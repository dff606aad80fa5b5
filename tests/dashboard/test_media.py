"""A picture outlives the run that showed it, as a busy browser asks for it late."""

from types import SimpleNamespace

import pytest
from streamlit.runtime.media_file_manager import MediaFileManager
from streamlit.runtime.memory_media_file_storage import MemoryMediaFileStorage

from cpviz.dashboard.server import internals


@pytest.fixture
def media(monkeypatch):
    """`run` shows some files and no others, and gives all that can then be fetched."""
    storage, clock = MemoryMediaFileStorage("/media"), SimpleNamespace(now=0)
    server = SimpleNamespace(media_file_mgr=(manager := MediaFileManager(storage)))
    monkeypatch.setattr(internals.runtime, "exists", lambda: True)
    monkeypatch.setattr(internals.runtime, "get_instance", lambda: server)
    monkeypatch.setattr(internals, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def run(seconds, *shown):
        clock.now = seconds
        manager.clear_session_refs()
        internals.let_media_linger()
        for content in shown:
            manager.add(content, "image/jpeg", content.decode())
        manager.remove_orphaned_files()
        return {file.content for file in storage._files_by_id.values()}

    return run


def test_a_picture_stays_for_half_a_minute_after_its_page(media):
    media(0, b"old", b"kept")
    for seconds in (100, 101, 129):
        assert media(seconds, b"kept") == {b"old", b"kept"}
    assert media(130, b"kept") == {b"kept"}


def test_only_the_newest_stay_when_there_are_many(media, monkeypatch):
    monkeypatch.setattr(internals, "_LINGER_BYTES", 6)
    for seconds, content in enumerate((b"one", b"two", b"six")):
        media(seconds, content)
    assert media(3, b"ten") == {b"two", b"six", b"ten"}
