import pytest

from cpviz.core.choices import Task
from tests.browser import chromium, page  # noqa: F401
from tests.render.staged import SCENES, stage


@pytest.fixture(scope="session")
def pixels():
    return stage(SCENES, Task.SEGMENTATION)


@pytest.fixture(scope="session")
def boxes():
    return stage(SCENES, Task.DETECTION)
