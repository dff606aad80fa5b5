import errno
import os

import pytest

from cpviz.core.errors import CpvizError
from cpviz.core.storage import building, write_atomically
from tests.data.samples import save, save_all


def test_only_abandoned_scratch_is_cleared(tmp_path):
    names = [".cpviz-scratch-1.json", ".cpviz-scratch-2/a.png", ".cpviz-scratch-busy", ".mine"]
    save_all(tmp_path, dict.fromkeys(names, "half"))
    for name in (".cpviz-scratch-1.json", ".cpviz-scratch-2", ".mine"):
        os.utime(tmp_path / name, (0, 0))
    write_atomically(tmp_path / "new", b"")
    assert {path.name for path in tmp_path.iterdir()} == {".cpviz-scratch-busy", ".mine", "new"}


def test_a_full_disk_is_reported_though_the_folder_exists(tmp_path):
    with pytest.raises(CpvizError, match="No space left"), building(tmp_path):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_the_first_to_build_a_folder_keeps_it(tmp_path):
    with building(tmp_path / "built") as scratch:
        save(scratch / "a.txt", "second")
        save(tmp_path / "built/a.txt", "first")
    assert [path.read_text() for path in tmp_path.rglob("*.txt")] == ["first"]
