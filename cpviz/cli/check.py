"""`cpviz check`"""

import traceback
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import cpviz
from cpviz.cli import options
from cpviz.cli.console import remark, shown_progress
from cpviz.core.errors import CpvizError
from cpviz.core.storage import write_atomically

_NO_VERDICT = 2


def check(
    file: Annotated[Path, Argument(help="A TOML file of requirements.", show_default=False)],
    baseline: Annotated[
        Path | None, Option(help="What --json printed earlier. Fail on a real regression.")
    ] = None,
    markdown: Annotated[Path | None, Option(help="Write a summary to this file.")] = None,
    junit: Annotated[Path | None, Option(help="Write JUnit XML to this file.")] = None,
    export: Annotated[
        Path | None, Option(help="Write the thresholds to this file, if the check passes.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Check stated requirements.

    Exits with 0 if all are met, 1 if one is not or has regressed, 3 if the data cannot decide one,
    and 2 on an error.
    """
    try:
        from cpviz.api.check import named_inputs, read_requirements
        from cpviz.api.export import json_text
        from cpviz.render.export.check_summaries import as_junit, as_markdown, as_text

        named = named_inputs(read_requirements(file), file.parent).values()
        for path in filter(None, (markdown, junit, export)):
            options.require_output(path, file, baseline, *named)
        with shown_progress() as progress:
            result = cpviz.check(file, baseline, progress=progress)
        remark(result.notes)
        print(json_text(result.row()).rstrip() if as_json else as_text(result))
        for target, write in ((markdown, as_markdown), (junit, as_junit)):
            if target:
                write_atomically(target, write(result).encode())
        if export and result.exit_code:
            remark([f"{export} is not written, as the check did not pass."])
        elif export:
            result.export(export)
    except Exception as error:
        # Python would exit with 1, which CI would take for a verdict.
        known = isinstance(error, CpvizError | OSError)
        remark([f"Error: {error}" if known else traceback.format_exc()])
        raise Exit(_NO_VERDICT) from None
    raise Exit(result.exit_code)
