"""The experiments that make up each kind of sweep."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from cpviz.analysis.fitting import fit_vae_on
from cpviz.core.choices import DEFAULT_MODELS, Method, Mode, Preset, Shift, Task
from cpviz.core.errors import CpvizError
from cpviz.core.progress import Progress
from cpviz.data.dataset import Dataset
from cpviz.evaluation.experiment import Experiment
from cpviz.models.registry import BUILT_IN, task_of_model
from cpviz.models.training.vae import save_vae
from cpviz.models.training.vae_training import DEFAULT_BETA, DEFAULT_STEPS
from cpviz.scoring.setups import Setup
from cpviz.scoring.store import cache_key
from cpviz.weather import KINDS, SEVERITIES, Weather

_PAPER_MODELS = {Task.SEGMENTATION: "clipseg", Task.DETECTION: "grounding-dino"}
_PAPER_RULES = {
    Task.SEGMENTATION: Method.ENTROPY,
    Task.DETECTION: Method.BEST_MATCH,
    Task.CLASSIFICATION: Method.ENTROPY,
}
_ADVERSE = Weather("fog", 3)
_SLIDES_SEVERITY = 4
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
    splits: int = 1
    limit: int | None = None
    seed: int = 0

    def bases(self, default_models: Sequence[str], modes: Sequence[Mode]) -> Iterator[Experiment]:
        """One experiment for each model and mode."""
        for model, mode in product(self.models or default_models, self.modes or modes):
            if (task := task_of_model(model)) not in self.data:
                raise CpvizError(f"{model} is a model for {task}, and the data has no such labels.")
            setup = Setup(task, model, mode=mode, seed=self.seed)
            yield Experiment(self.data[task], setup, splits=self.splits, limit=self.limit)

    def conditions(
        self, base: Experiment, default_weathers: Sequence[Weather | None]
    ) -> Iterator[Experiment]:
        """`base` in each weather, then on each set of test data."""
        own = [None] if self.test_data else default_weathers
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


def _modes(choices: SweepChoices, as_published: bool) -> Iterator[Experiment]:
    """The first paper calibrates anew in adverse weather. Its own detector sees whole frames."""
    models = DEFAULT_MODELS | _PAPER_MODELS if as_published else DEFAULT_MODELS
    for base in choices.bases([models[task] for task in choices.data], list(Mode)):
        for each in choices.conditions(base, [None, _ADVERSE]):
            ours = replace(each, calibration_weather=each.weather)
            setup = replace(ours.setup, tiled=not as_published)
            yield replace(ours, method=_PAPER_RULES[setup.task], setup=setup)
            yield ours


def _weather_grid(choices: SweepChoices) -> Iterator[Experiment]:
    cells = [None, *(Weather(kind, severity) for kind in KINDS for severity in SEVERITIES)]
    for base in choices.bases([DEFAULT_MODELS[task] for task in choices.data], [Mode.VANILLA]):
        for each in choices.conditions(base, cells):
            for shift in (Shift.NONE, Shift.RLSCP, Shift.WQLCP, Shift.WEIGHTED, Shift.ADAPTIVE):
                yield replace(each, shift=shift)
            if each.weather:
                others = tuple(kind for kind in KINDS if kind != each.weather.kind)
                yield replace(each, shift=Shift.ADAPTIVE, bank=others)
                yield replace(each, calibration_weather=each.weather)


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
    weathers = [None, *(Weather(kind, _SLIDES_SEVERITY) for kind in KINDS)]
    for base in choices.bases(BUILT_IN[Task.CLASSIFICATION], [Mode.VANILLA]):
        for each in choices.conditions(base, weathers):
            for method in (Method.NAIVE, Method.SETS, Method.APS, Method.RAPS):
                yield replace(each, method=method, shift=Shift.NONE)
            yield replace(each, shift=Shift.WEIGHTED)
            for (_, beta), path in zip(forms, vaes, strict=True):
                shifts = (Shift.SSCP, Shift.RLSCP) * (beta == DEFAULT_BETA) + (Shift.WQLCP,)
                yield from (replace(each, shift=shift, vae=str(path)) for shift in shifts)
            yield replace(each, shift=Shift.ADAPTIVE)
