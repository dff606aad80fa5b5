import pytest

from cpviz.data.layouts import open_dataset
from tests.sources import made


@pytest.fixture(scope="session")
def yolo_data(tmp_path_factory):
    return open_dataset(made.write_yolo(tmp_path_factory.mktemp("yolo") / "data"))


@pytest.fixture(scope="session")
def coco_folder(tmp_path_factory):
    return made.write_coco(tmp_path_factory.mktemp("coco") / "data")
