"""`cpviz audit`"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

import cpviz
from cpviz.cli import options
from cpviz.cli.console import counted_frames, remark, shown_progress
from cpviz.core.choices import DEFAULT_METHOD, Difficulty, Mode

if TYPE_CHECKING:
    from cpviz.analysis.audit import Audit, Suspect

_ROWS = 20


def audit(
    data: options.Data,
    task: options.TaskOption,
    model: options.Model = None,
    prompts: options.Prompts = None,
    mode: options.ModeOption = Mode.VANILLA,
    tiled: options.Tiles = True,
    method: options.MethodOption = DEFAULT_METHOD,
    alpha: Annotated[float, Option(help="For the objects that set the threshold.")] = 0.1,
    limit: options.Limit = None,
    confidence: options.Confidence = None,
    difficulty: options.Level = Difficulty.MODERATE,
    class_file: options.ClassFile = None,
    cluster: options.Cluster = None,
    as_json: options.AsJson = False,
) -> None:
    """Rank the labels that may be wrong. Your files are not changed."""
    asked = {name: value for name, value in locals().items() if name != "as_json"}
    with shown_progress() as progress:
        found = cpviz.audit(**asked, progress=progress)
    remark(found.notes())
    print(json.dumps(found.rows(), indent=1) if as_json else _as_text(found, alpha))


def _as_text(found: "Audit", alpha: float) -> str:
    from cpviz.analysis.audit import ADVICE

    suspects, frames = [each for each in found.suspects if each.doubt.score], len(found.scales)
    parts = [f"Suspect labels in {counted_frames(frames)}: {len(suspects)}."]
    if suspects:
        parts[0] += f" These are the first {_ROWS}; --json lists all." * (len(suspects) > _ROWS)
        parts.append(_table(suspects[:_ROWS], {"score": "Score"}))
    if found.setters:
        parts += [
            f"At α = {alpha:g}, these objects set the thresholds, which keep "
            f"{found.boxes_per_frame:.1f} boxes a frame:",
            _table(found.setters, {"boxes_cost": "Boxes it costs", "boxes_left": "Boxes left"}),
        ]
    return "\n\n".join([*parts, ADVICE])


def _table(suspects: Sequence["Suspect"], figures: dict[str, str]) -> str:
    from tabulate import tabulate

    rows = [
        [row["frame"], str(each), " ".join(f"{side:.0f}" for side in row.get("xyxy", ()))]
        + [f"{row[name]:z.2f}" for name in figures]
        for each in suspects
        for row in [each.row()]
    ]
    return tabulate(rows, ["Frame", "Doubt", "xyxy", *figures.values()], disable_numparse=True)
