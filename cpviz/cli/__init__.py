"""The command line. Commands import the engine only when they run, so that help is instant."""

import atexit
import gc
import sys
from io import TextIOWrapper
from typing import cast

import typer

from cpviz.cli import (
    audit,
    calibrate,
    check,
    compare,
    dashboard,
    download,
    evaluate,
    export,
    fit,
    predict,
    prepare,
    report,
    sweep,
)
from cpviz.core.errors import OUT_OF_MEMORY, CpvizError, is_out_of_memory, quoted

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.callback(invoke_without_command=True)(dashboard.dashboard)
for command in (
    evaluate.evaluate,
    compare.compare,
    audit.audit,
    calibrate.calibrate,
    predict.predict,
    check.check,
    export.export,
    sweep.sweep,
    prepare.prepare,
    report.report,
    fit.fit,
    download.download,
):
    app.command()(command)


def main() -> None:
    # Collecting garbage while torch is imported, and again at the exit, costs half a second.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # Results speak of α, which Windows cannot write to a pipe.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(prog_name="cpviz")
    except CpvizError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        cause = f"{error.strerror}: {quoted(error.filename, 200)}" if error.filename else error
        sys.exit(f"Error: {cause}")
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        sys.exit(f"Error: {OUT_OF_MEMORY}")
