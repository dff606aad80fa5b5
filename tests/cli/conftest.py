import sys

import pytest

from cpviz.cli import main


@pytest.fixture
def run(monkeypatch, capsys):
    """Returns standard output, or the error's message."""

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["cpviz", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return printed.out if not stop.value.code else f"{stop.value.code} {printed.err}"

    return call
