"""How often the alarm fires on clear KITTI frames and in fog, when it was fitted on other frames.

Run `python -m benchmarks.alarm FOLDER`, which holds the sets named below. Photos are counted in two
halves: even frames, which chose the alarm's constants, and odd ones. A drive is judged by runs.
"""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch

from cpviz.conformal.shift.alarm import Alarm, fires_after
from cpviz.core.choices import Mode, Shift, Task
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.calibration_file import load_calibration
from cpviz.evaluation.selection import default_calibration, shipped_path
from cpviz.scoring.records import Record
from cpviz.scoring.scorer import Shot
from cpviz.weather import Weather

DRIVE = "kitti_tracking"
CLEAR = ("kitti_semantics", "kitti_object", DRIVE)
SETS = (*CLEAR, "dawn_fog", f"{DRIVE} fog:5")


def scored(folder: Path, task: Task, title: str) -> Record:
    name, _, weather = title.partition(" ")
    data = open_dataset(folder / name)
    shots = [Shot(each, Weather.parse(weather or "clear")) for each in data.entries]
    packed = dict(default_calibration(task).scorer(data).records(shots))
    return Record.from_bytes(*(packed[at] for at in range(len(shots))))


def alarms(task: Task, records: Mapping[str, Record]) -> Iterator[tuple[str, str, Alarm]]:
    for shift in (Shift.NONE, Shift.ADAPTIVE):
        shipped = load_calibration(shipped_path(task, Mode.VANILLA, shift))
        yield f"shipped, {shift}", shipped.origin.dataset, shipped.alarm
    for name in CLEAR:
        embeddings, edges = records[name].embedding, records[name].looks.edges
        yield name, name, Alarm.fit(embeddings, edges, torch.arange(len(edges)), name != DRIVE)


def counted(alarm: Alarm, record: Record, is_drive: bool) -> str:
    strange = alarm.fires(record.embedding, record.looks.edges).tolist()
    runs = [fires_after(strange[: at + 1]) for at in range(len(strange))]
    parts = [runs] if is_drive else [strange[::2], strange[1::2]]
    return ", ".join(f"{sum(each)}/{len(each)}" for each in parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print(f"| Task | Fitted on | {' | '.join(SETS)} |\n" + "|---" * (len(SETS) + 2) + "|")
    for task in (Task.SEGMENTATION, Task.DETECTION):
        records = {name: scored(folder, task, name) for name in SETS}
        for title, own, alarm in alarms(task, records):
            cells = (
                "" if name == own else counted(alarm, record, name.startswith(DRIVE))
                for name, record in records.items()
            )
            print("|", " | ".join((task, title, *cells)), "|")


if __name__ == "__main__":
    main()
