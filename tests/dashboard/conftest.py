import os
import threading

import pytest

from cpviz.analysis import weather_grid
from cpviz.dashboard.pages import inspect as inspect_page
from cpviz.dashboard.pages import weather as weather_page
from cpviz.dashboard.server.jobs import JOBS
from cpviz.dashboard.state import background, staging
from cpviz.evaluation import selection
from cpviz.render.charts import weather as weather_charts
from cpviz.weather import Weather
from tests.browser import chromium, page  # noqa: F401
from tests.cli.conftest import run  # noqa: F401
from tests.dashboard.harness import running_jobs, serving, write_street
from tests.models import tiny


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """A segmenter, and a detector that takes prompts."""
    folder = tmp_path_factory.mktemp("models")
    return tiny.save_segmenter(folder / "segmenter"), tiny.save_owlvit(folder / "detector")


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    return write_street(tmp_path_factory.mktemp("data") / "street")


@pytest.fixture
def listed(tiny_models, street, monkeypatch, tmp_path, request):
    """For `harness.open_page`: the tiny models and the street are the defaults, in a new home."""
    monkeypatch.setenv("CPVIZ_MODELS", os.pathsep.join(map(str, tiny_models)))
    monkeypatch.setenv("CPVIZ_DATA", str(street))
    monkeypatch.setenv("CPVIZ_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(staging, "_DRAWING_SECONDS", 0)
    # Frames that other tests left in the shared cache would stand in for a small limit.
    if not {"model_runs", "shipped"} & {*request.fixturenames}:
        monkeypatch.setattr(selection, "_most_scored", lambda experiment: experiment)
    yield
    # What is still scored ahead would count towards the next test.
    JOBS._claims.clear()
    background._PREFETCHER.submit(int).result()
    for job in running_jobs():
        job.wait()
    JOBS._jobs.clear()


@pytest.fixture
def drawn(monkeypatch):
    """What Inspect last gave the viewer. "first" is the scene's first part."""
    given = {}

    def viewer(scene, state, **more):
        given.update(more, scene=scene, state=state, first=scene.parts[0])

    monkeypatch.setattr(inspect_page, "viewer", viewer)
    return given


@pytest.fixture
def small_grid(monkeypatch):
    """The Weather page has three columns."""
    for module in (weather_grid, weather_page, weather_charts):
        monkeypatch.setattr(module, "CELLS", (None, Weather("fog", 3), Weather("night", 5)))


@pytest.fixture
def gate(monkeypatch):
    """Holds every evaluation back until it is set."""
    opened, growing = threading.Event(), background.growing

    def held(experiment, progress):
        while not opened.wait(0.01):
            progress("Scoring frames", 0, 2)
        return growing(experiment, progress)

    monkeypatch.setattr(background, "growing", held)
    return opened


@pytest.fixture(scope="session")
def server(tiny_models, street, tmp_path_factory):
    """With the same defaults. Open `server.url("weather", mode="tta")` in `page`."""
    cache = str(tmp_path_factory.mktemp("served"))
    with serving([street], tiny_models, CPVIZ_CACHE=cache) as running:
        yield running
