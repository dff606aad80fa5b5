"""`cpviz download`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cpviz.cli.console import remark, shown_progress
from cpviz.core.storage import home_dir


def download(
    name: Annotated[str, Argument(help="semantics, object, tracking or raw.")] = "semantics",
    out: Annotated[Path | None, Option(help="Default: cpviz's own data folder.")] = None,
    accept_licence: Annotated[
        bool, Option("--accept-licence", "--yes", "-y", help="Accept without being asked.")
    ] = False,
) -> None:
    """Fetch KITTI from its official address. Run it again to resume."""
    from cpviz.data.io.download import LICENCE, find_download
    from cpviz.data.io.download import download as fetch

    chosen = find_download(name)
    remark([f"KITTI {name}: {chosen.description}, {chosen.size / 1e9:.1f} GB.", LICENCE])
    if not accept_licence:
        typer.confirm("Accept the licence and download?", abort=True, err=True)
    with shown_progress() as progress:
        folder = fetch(
            name,
            out or home_dir() / "downloads",
            on_progress=lambda done, total: progress("Downloading, MB", done >> 20, total >> 20),
        )
    print(f"Open it with: cpviz --data {shlex.quote(str(folder))}")
