import pytest

from cpviz.core.choices import Task
from tests.browser import chromium, page  # noqa: F401
from tests.render.staged import SCENES, stage


@pytest.fixture(scope="session")
def staged_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("staged")


@pytest.fixture(scope="session")
def pixels(staged_folder):
    return stage(staged_folder, SCENES, Task.SEGMENTATION)


@pytest.fixture(scope="session")
def boxes(staged_folder):
    return stage(staged_folder, SCENES, Task.DETECTION)
