"""Starting on the first screen while the browser starts."""

from contextlib import suppress
from functools import partial
from importlib import import_module

from cpviz.core.choices import DEFAULT_MODELS
from cpviz.core.errors import CpvizError
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.server.jobs import JOBS
from cpviz.dashboard.state import datasets
from cpviz.dashboard.state.background import grow
from cpviz.data.scenes.datasets import OPENING_SCENE
from cpviz.evaluation.setting import Setting
from cpviz.scoring.hardware import DEVICE
from cpviz.scoring.sources import kind_of
from cpviz.scoring.sources.model import ModelSource


def warm_up() -> None:
    """It downloads nothing of the default models, and the page reports any problem."""
    with suppress(CpvizError):
        hosting = Hosting.current()
        models = {task: hosting.models(task)[0] for task in hosting.first_tasks}
        if not hosting.data and models.items() <= DEFAULT_MODELS.items():
            scenes = datasets.generated(datasets.SCENES)
            scenes.entries[OPENING_SCENE].load()
            for task, model in models.items():
                experiment = Setting(scenes, task, model).experiment()
                JOBS.ensure("server", task, experiment, partial(grow, experiment)).wait()
            for page in ("failures", "tour", "weather"):
                import_module(f"cpviz.dashboard.pages.{page}")
            # The demo's clicks need no model, and loading one would slow them.
            return
        task, model = next(iter(models.items()))
        if kind_of(model) is ModelSource and (source := ModelSource.open(task, model)).is_fetched:
            with DEVICE.take():
                source.adapter()
