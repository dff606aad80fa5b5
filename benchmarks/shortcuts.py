"""Measure the int8 ranges that ship, and check the usual recipe's shortcuts against float32.

python -m benchmarks.shortcuts ranges kitti_semantics
python -m benchmarks.shortcuts check kitti_object --task detection
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from cpviz.conformal.calibrator import Evidence, calibrate
from cpviz.conformal.rules import rules_for
from cpviz.conformal.rules.rule import Rule
from cpviz.conformal.shift.methods import Signals
from cpviz.conformal.summaries.summary import Summary
from cpviz.core.choices import Mode, Task
from cpviz.data.dataset import Dataset, Frame, Image
from cpviz.data.layouts import open_dataset
from cpviz.data.signature import image_signature, same_picture
from cpviz.models.adapters.transformer.int8 import save_ranges
from cpviz.models.inference.modes import predict
from cpviz.models.inference.runtime import pick_runtime
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import PLAIN
from cpviz.models.registry import BUILT_IN, find_weights
from cpviz.models.training.int8_ranges import measure_ranges
from cpviz.scoring.labelling import Labelling
from cpviz.scoring.records import Record
from cpviz.scoring.sources.model import ModelSource
from cpviz.weather import Weather, apply_weather

_ALPHAS = {Task.SEGMENTATION: (0.1, 0.05), Task.DETECTION: (0.2, 0.3)}
_WEATHERS = (None, Weather("fog", 3), None, Weather("night", 4), None, Weather("snow", 4),
             Weather("fog", 5), Weather("rain", 4))  # fmt: skip
_RANGE_FRAMES, _RANGE_SCENES = 20, 4
_SPLITS = 200
_CREDIT = {
    "credit": "Measured on frames of KITTI semantics (Abu Alhaija, Geiger et al.)",
    "licence": "CC BY-NC-SA 3.0",
}


def _frames(dataset: Dataset, *, fitted: bool) -> Iterator[Frame]:
    """Those that the shipped head was fitted on, which never test; or all others."""
    signatures = find_weights(Task.SEGMENTATION, "dinov2").fitted_on
    for frame in (entry.load() for entry in dataset.entries):
        if same_picture(image_signature(frame.image)[None], signatures).any() == fitted:
            yield frame


def ship_ranges(dataset: Dataset) -> None:
    pictures: list[Image] = []
    frames = islice(_frames(dataset, fitted=True), 0, 2 * _RANGE_FRAMES, 2)
    for seed, (frame, weather) in enumerate(zip(frames, cycle(_WEATHERS))):
        picture = apply_weather(frame.image, weather, seed, 0)
        pictures.append(picture if seed % 3 else picture[:, 300:900])
    pictures += [each.load().image for each in open_dataset("generated").entries[:_RANGE_SCENES]]
    for task in _ALPHAS:
        weights = find_weights(task, BUILT_IN[task][0])
        adapter = load_adapter(weights, replace(pick_runtime("cpu"), openvino=False), PLAIN)
        stages = getattr(adapter, "encoder", adapter).layers.stages
        run = partial(predict, adapter, pictures, Mode.VANILLA, range(len(pictures)))
        save_ranges(measure_ranges(stages, run), weights.checkpoint.revision, _CREDIT)


def summaries(dataset: Dataset, task: Task, weather: Weather | None) -> tuple[Rule, list[Summary]]:
    """The default rule; and the frames in float32, and with the shortcuts."""
    source = ModelSource.open(task, BUILT_IN[task][0])
    labelling, usual = Labelling.of(source.identity, dataset), source.recipe
    adapters = (
        load_adapter(source.weights, pick_runtime("cpu", "float32"), PLAIN),
        load_adapter(source.weights, pick_runtime(), usual),
    )
    records: list[list[Record]] = []
    for seed, frame in enumerate(map(labelling.translate, _frames(dataset, fitted=False))):
        image = apply_weather(frame.image, weather, seed, 0)
        both = [predict(each, [image], Mode.VANILLA, [0], recipe=usual)[0] for each in adapters]
        if task is Task.SEGMENTATION and frame.mask is None:
            frame = replace(frame, mask=_drawn_mask(both[0].at(image.shape[:2]), seed))
        records.append(Record.of(labelling, [frame, frame], both))
    rule = next(iter(rules_for(task).values()))(task, labelling.classes, labelling.groups)
    return rule, [Record.join(each).summary for each in zip(*records, strict=True)]


def _drawn_mask(probabilities: Tensor, seed: int) -> np.ndarray:
    """Labels for which float32 is the best model that can be, so any change counts against it."""
    draws = torch.rand(probabilities.shape[1:], generator=torch.Generator().manual_seed(seed))
    return (probabilities[:-1].cumsum(0) < draws).sum(0).short().numpy()


def compare(rule: Rule, exact: Summary, fast: Summary, alphas: Sequence[float]) -> Iterator[str]:
    """Coverage under float32's calibration, and cost when each has its own, over half splits."""
    draws = torch.rand(_SPLITS, exact.frames, generator=torch.Generator().manual_seed(0))
    calibrates = draws.argsort(1) < exact.frames // 2

    def means(calibrated: Summary, tested: Summary, alpha: float) -> dict[str, float]:
        thresholds = calibrate(rule, Evidence.of_frames(rule.losses(calibrated)), splits=calibrates)
        levels = thresholds.levels([alpha], Signals(torch.zeros(tested.frames)))[:, 0]
        metrics = rule.meter(tested)(levels).metrics
        sums = {name: (torch.stack(each) * ~calibrates).sum(2) for name, each in metrics.items()}
        return {name: float((top / bottom).nanmean()) for name, (top, bottom) in sums.items()}

    for alpha in alphas:
        before, same, own = (
            means(*pair, alpha) for pair in ((exact, exact), (exact, fast), (fast, fast))
        )
        moves = [
            f"{name} {before[name]:.3f} {same[name] - before[name]:+.4f}"
            for name in before
            if name.startswith("coverage")
        ]
        cost = f"{rule.cost} {before[rule.cost]:.3f} {own[rule.cost] / before[rule.cost] - 1:+.1%}"
        at = f"at coverage {own['coverage'] - before['coverage']:+.4f}"
        yield f"α = {alpha}, {exact.frames} frames: {', '.join(moves)}; {cost} {at}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shortcuts", description=__doc__)
    parser.add_argument("job", choices=["ranges", "check"])
    parser.add_argument("data", type=open_dataset)
    parser.add_argument("--task", type=Task, choices=list(_ALPHAS), default=Task.SEGMENTATION)
    parser.add_argument("--fog", type=lambda severity: Weather("fog", float(severity)))
    given = parser.parse_args()
    if given.job == "ranges":
        ship_ranges(given.data)
    else:
        rule, (exact, fast) = summaries(given.data, given.task, given.fog)
        print(*compare(rule, exact, fast, _ALPHAS[given.task]), sep="\n")


if __name__ == "__main__":
    main()
