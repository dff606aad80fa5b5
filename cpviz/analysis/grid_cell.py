"""One weather's results in the weather grid, and the form in which a whole grid ships."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from cpviz.conformal.metrics import Estimate
from cpviz.core.choices import Shift
from cpviz.data.dataset import Entry
from cpviz.evaluation.calibration_file import with_tuples
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.results import Omissions, Result
from cpviz.evaluation.verdicts import Promise, Standing
from cpviz.scoring.prepared import prepared
from cpviz.scoring.scorer import Scorer, Shot
from cpviz.scoring.store import cache_key
from cpviz.weather import Weather


@dataclass(frozen=True)
class Cell:
    results: Mapping[tuple[Shift, float], Result]
    """By shift method and α."""
    signals: Mapping[str, float]
    """What can be told without labels, as means over the scored frames."""
    frames: tuple[Entry, ...]
    """The first split's test frames, from the least to the best covered without a shift method."""
    sketch: bool
    """Whether it is measured on a few of the frames only."""


Cells = Mapping[Weather | None, Cell]


def grid_key(experiment: Experiment) -> str:
    scorer = Scorer.of(experiment.source, data := experiment.data, seed=experiment.seed)
    settings = {**vars(experiment), "data": len(data), "source": scorer.labelling}
    return cache_key(scorer.prepared_key(Shot(data.entries[0])), settings)


def cells_as_json(cells: Cells) -> str:
    """A grid takes many seconds to work out even from prepared records, so it ships too."""

    def plain(result: Result) -> dict[str, Any]:
        fields = asdict(replace(result, experiment=None))  # type: ignore[arg-type]
        return fields | {"experiment": result.experiment.shift}

    return json.dumps(
        {
            str(weather or "clear"): [
                [*map(plain, cell.results.values())],
                cell.signals,
                [each.name for each in cell.frames],
            ]
            for weather, cell in cells.items()
        }
    )


def shipped_cells(variants: Mapping[Shift, Experiment]) -> Cells:
    plain = variants[Shift.NONE]
    if not (plain.data.generated and (text := prepared().grid(grid_key(plain)))):
        return {}
    entries, cells = {each.name: each for each in plain.data.entries}, {}
    for name, (rows, signals, frames) in json.loads(text, object_hook=with_tuples).items():
        weather = Weather.parse(name)
        own = {shift: replace(each, weather=weather) for shift, each in variants.items()}
        results = {(Shift(row["experiment"]), row["alpha"]): _result(row, own) for row in rows}
        cells[weather] = Cell(results, signals, tuple(map(entries.__getitem__, frames)), False)
    return cells


def _result(row: dict[str, Any], experiments: Mapping[Shift, Experiment]) -> Result:
    parts: dict[str, Any] = {
        "experiment": experiments[Shift(row["experiment"])],
        "figures": {name: Estimate(**each) for name, each in row["figures"].items()},
        "promise": Promise(**row["promise"] | {"standing": Standing(row["promise"]["standing"])}),
        "omissions": Omissions(**row["omissions"]),
    }
    return Result(**row | parts)
