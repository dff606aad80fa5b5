"""`cpviz`"""

from typing import Annotated

from typer import Context, Option

from cpviz.cli import options


def dashboard(
    context: Context,
    data: Annotated[list[str] | None, Option(help="A dataset to open. Repeatable.")] = None,
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 8501,
    host: Annotated[
        str, Option(help="Beyond loopback, visitors reach only the listed data and models.")
    ] = "127.0.0.1",
    model: Annotated[list[str] | None, Option(help="A further model to offer. Repeatable.")] = None,
    class_file: options.ClassFile = None,
) -> None:
    """Show where a vision model can be trusted. Without a command, open the dashboard."""
    if context.invoked_subcommand is None:
        from cpviz.dashboard.server.launch import launch

        launch(data or [], port, host, model or [], class_file)
