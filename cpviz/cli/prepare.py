"""`cpviz prepare`"""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Option

from cpviz.cli import options
from cpviz.cli.console import remark, shown_progress
from cpviz.core.choices import Difficulty, Mode, Task


def prepare(
    data: options.Data,
    task: Annotated[Task | None, Option(help="Default: the model's, or both.")] = None,
    model: options.Model = None,
    prompts: options.Prompts = None,
    mode: Annotated[Mode, Option(help="The mode that gets every weather.")] = Mode.VANILLA,
    crossed: Annotated[
        bool, Option("--crossed", help="Every weather in every mode: nine times the work.")
    ] = False,
    limit: options.Limit = None,
    difficulty: options.Level = Difficulty.MODERATE,
    class_file: options.ClassFile = None,
    estimate_only: Annotated[bool, Option("--estimate", help="Stop after the estimate.")] = False,
    ship: Annotated[
        bool, Option("--ship", help="For maintainers: rewrite the prepared generated scenes.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Score every weather and mode ahead of a demo. Run it again to resume."""
    from cpviz.analysis.preparing import Preparation
    from cpviz.api.preparing import dashboard_experiments
    from cpviz.render.export.shipping import ship_prepared

    experiments = dashboard_experiments(
        data, task, model=model, prompts=prompts, mode=mode, limit=limit,
        difficulty=difficulty, class_file=class_file,
    )  # fmt: skip
    with shown_progress() as progress:
        if ship:
            print(f"Wrote {ship_prepared(experiments, progress)}.")
            return
        preparation = Preparation.of(experiments, crossed, progress)
        estimate = preparation.estimate(progress)
        if estimate_only:
            print(json.dumps(asdict(estimate)) if as_json else estimate)
            return
        remark([f"{estimate} Ctrl+C stops, and the same command resumes."] * bool(estimate.missing))
        skipped = preparation.run(progress)
    remark(skipped)
    done = f"Prepared {len(preparation):,} pictures" + f"; frames skipped: {len(skipped)}" * bool(
        skipped
    )
    print(json.dumps({"pictures": len(preparation), "skipped": skipped}) if as_json else f"{done}.")
