import gc
import os
from contextlib import nullcontext
from pathlib import Path

import pytest

# As the command does. With torch loaded, collecting garbage takes a twentieth of the time.
gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def scratch_folders(tmp_path_factory):
    """Keep the tests away from the user's cache and notes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CPVIZ_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CPVIZ_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("CPVIZ_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set CPVIZ_TEST_DATA to the folder of real test data")
    return Path(folder).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.cuda)])
def gpu(request):
    """Runs a test on the real "cuda", and on a pretended one that every machine has."""
    from tests.pretend_gpu import PretendGpu

    with PretendGpu() if request.param == "pretend" else nullcontext():
        yield


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """No weights, no cache and no hub. The list gains the name of each model that is asked for."""
    import huggingface_hub

    asked = []

    def refuse(name, **_):
        asked.append(name)
        raise OSError("No route to host")

    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    return asked


@pytest.fixture
def model_runs(monkeypatch, tmp_path):
    """An empty cache, and a list that gains the mode of every picture that a model is run on."""
    from cpviz.scoring.sources import model as scoring

    runs, predict = [], scoring.predict

    def counted(adapter, images, mode, *rest, **named):
        runs.extend([mode] * len(images))
        return predict(adapter, images, mode, *rest, **named)

    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(scoring, "predict", counted)
    return runs
