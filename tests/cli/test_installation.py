"""Traps that other people's installs of these libraries have met."""

import tomllib
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cpviz.core.storage import APP_ROOT


def test_no_dependency_brings_the_opencv_that_overwrites_the_headless_one():
    project = tomllib.loads((APP_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pending, needed = list(project["dependencies"]), set()
    while pending:
        requirement = Requirement(pending.pop())
        name, marker = canonicalize_name(requirement.name), requirement.marker
        if name not in needed and (marker is None or marker.evaluate({"extra": ""})):
            needed.add(name)
            pending += requires(name) or []
    assert {name for name in needed if "opencv" in name} == {"opencv-python-headless"}


def test_streamlits_file_watcher_which_trips_on_torch_is_off():
    config = tomllib.loads((APP_ROOT / ".streamlit/config.toml").read_text(encoding="utf-8"))
    assert config["server"]["fileWatcherType"] == "none"
