"""The experiments that make up each kind of sweep."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cpviz.analysis.fitting import fit_vae_on
from cpviz.analysis.weather_grid import CELLS, grid_experiments
from cpviz.conformal.rules import rules_for
from cpviz.core.choices import DEFAULT_METHOD, DEFAULT_MODELS, Mode, Preset, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.progress import Progress
from cpviz.data.dataset import Dataset
from cpviz.evaluation.experiment import Experiment
from cpviz.models.registry import BUILT_IN
from cpviz.models.training.vae import save_vae
from cpviz.models.training.vae_training import DEFAULT_BETA, DEFAULT_STEPS
from cpviz.scoring.sources import kind_of, open_model
from cpviz.scoring.sources.model import ModelSource
from cpviz.scoring.store import cache_key
from cpviz.weather import BANK, Weather

_PAPER_MODELS = {Task.SEGMENTATION: "clipseg", Task.DETECTION: "grounding-dino"}
_ADVERSE = Weather("fog", 3)
_SLIDES_SHIFTS = (
    *(Weather(kind, severity) for kind in ("drawing", "noise") for severity in (3, 5)),
    *(Weather(kind, 4) for kind in BANK),
)
_ABLATION_BETAS = (0.5, DEFAULT_BETA, 2.0, 4.0)
_ONE_IN_SO_MANY_FITS_THE_VAE = 5
_MOST_VAE_FRAMES = 5000


@dataclass(frozen=True)
class SweepChoices:
    """An empty choice takes the preset's own."""

    data: Mapping[Task, Dataset]
    models: Sequence[str] = ()
    modes: Sequence[Mode] = ()
    weathers: Sequence[Weather | None] = ()
    test_data: Sequence[Dataset] = ()
    splits: int | None = None
    limit: int | None = None
    seed: int = 0

    def bases(self, default_models: Sequence[str], modes: Sequence[Mode]) -> Iterator[Experiment]:
        """One experiment for each model and mode."""
        for model in self.models or default_models:
            task = kind_of(model).task_of(model) or next(iter(self.data))
            if task not in self.data:
                raise CpvizError(f"{model} is a model for {task}, and the data has no such labels.")
            data = self.data[task]
            own = [mode for mode in modes if mode in open_model(task, model, data).modes]
            for mode in self.modes or own:
                source = open_model(task, model, data, mode=mode)
                yield Experiment(data, source, splits=self.splits, limit=self.limit, seed=self.seed)

    def conditions(
        self, base: Experiment, default_weathers: Sequence[Weather | None]
    ) -> Iterator[Experiment]:
        """`base` in each weather, then on each set of test data."""
        own = [None] if self.test_data or base.source.fixed else default_weathers
        yield from (replace(base, weather=weather) for weather in self.weathers or own)
        yield from (replace(base, test_data=dataset) for dataset in self.test_data)


def sweep_experiments(
    preset: Preset, choices: SweepChoices, folder: Path, progress: Progress
) -> list[Experiment]:
    """`folder` receives the VAEs that the preset fits."""
    if preset is Preset.SLIDES:
        return list(_slides(choices, folder, progress))
    if preset is Preset.WEATHER:
        return list(_weather_grid(choices))
    return list(_modes(choices, as_published=preset is Preset.PAPER))


def paper_experiments(base: Experiment, whole_frames: bool = False) -> list[Experiment]:
    """A row of Liu and Mohanty's tables under their rule, and under ours.

    They calibrate anew in adverse weather. With `whole_frames`, their rule gets no tiles.
    """
    theirs = [name for name, rule in rules_for(base.task).items() if rule.published][-1]
    ours = replace(base, calibration_weather=base.weather, shift=None, confidence=None)
    ours = replace(ours, method=DEFAULT_METHOD) if base.rule.published else ours
    source = base.source
    if whole_frames and isinstance(source, ModelSource):
        source = replace(source, tiled=False)
    return [replace(ours, method=theirs, source=source), ours]


def _modes(choices: SweepChoices, as_published: bool) -> Iterator[Experiment]:
    models = DEFAULT_MODELS | _PAPER_MODELS if as_published else DEFAULT_MODELS
    for base in choices.bases([models[task] for task in choices.data], list(Mode)):
        for each in choices.conditions(base, [None, _ADVERSE]):
            yield from paper_experiments(each, as_published)


def _weather_grid(choices: SweepChoices) -> Iterator[Experiment]:
    for base in choices.bases([DEFAULT_MODELS[task] for task in choices.data], [Mode.VANILLA]):
        for each in choices.conditions(base, CELLS):
            yield from (variants := grid_experiments(each)).values()
            if each.weather:
                others = tuple(kind for kind in BANK if kind != each.weather.kind)
                if others != BANK:
                    yield replace(variants[Shift.ADAPTIVE], bank=others)
                yield replace(variants[Shift.NONE], calibration_weather=each.weather)


def _slides(choices: SweepChoices, folder: Path, progress: Progress) -> Iterator[Experiment]:
    if (whole := choices.data.get(Task.CLASSIFICATION)) is None:
        raise CpvizError("The preset 'slides' needs a folder with a subfolder for each class.")
    # Every row is measured on the same frames, none of which fitted a VAE.
    stride = max(_ONE_IN_SO_MANY_FITS_THE_VAE, len(whole) // _MOST_VAE_FRAMES)
    fitting = replace(whole, entries=whole.entries[::stride])
    rest = replace(whole, entries=tuple(e for at, e in enumerate(whole.entries) if at % stride))
    forms = [("conv", DEFAULT_BETA), *(("vit", beta) for beta in _ABLATION_BETAS)]
    made_from = [entry.fingerprint() for entry in fitting.entries], choices.seed, DEFAULT_STEPS
    vaes = []
    for form, beta in forms:
        vaes.append(folder / cache_key(made_from)[:8] / f"{form} β={beta:g}.safetensors")
        if not vaes[-1].exists():
            vae = fit_vae_on(fitting, form, beta, DEFAULT_STEPS, choices.seed, progress)
            save_vae(vae, vaes[-1])
    choices = replace(choices, data={Task.CLASSIFICATION: rest})
    for base in choices.bases(BUILT_IN[Task.CLASSIFICATION], [Mode.VANILLA]):
        for each in choices.conditions(base, [None, *_SLIDES_SHIFTS]):
            for method in ("naive", "sets", "aps", "raps"):
                yield replace(each, method=method, shift=Shift.NONE)
            yield replace(each, shift=Shift.WEIGHTED)
            for (_, beta), path in zip(forms, vaes, strict=True):
                shifts = (Shift.SSCP, Shift.RLSCP) * (beta == DEFAULT_BETA) + (Shift.WQLCP,)
                yield from (replace(each, shift=shift, vae=str(path)) for shift in shifts)
            yield replace(each, shift=Shift.ADAPTIVE)
