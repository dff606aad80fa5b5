"""Starting the dashboard's server."""

import os
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from streamlit.web import cli

from cpviz.core.errors import CpvizError
from cpviz.core.storage import APP_ROOT
from cpviz.data.class_file import read_class_file
from cpviz.data.limits import MAX_UPLOAD_BYTES
from cpviz.engine.hardware import DEVICE, loaded_adapter
from cpviz.engine.setups import Setup
from cpviz.models.runtime import pick_runtime
from cpviz.ui.hosting import TASKS, Hosting, is_loopback, task_of


def launch(
    data: Sequence[Path],
    port: int,
    host: str,
    models: Sequence[str] = (),
    class_file: Path | None = None,
) -> None:
    """Serve until interrupted. The rest of the settings are in .streamlit/config.toml."""
    for path in data:
        if not path.expanduser().exists():
            raise CpvizError(f"{path} does not exist. Check the path given to --data.")
    if class_file:
        read_class_file(class_file)
    _require_free(host, port)
    for model in models:
        task_of(model)
    lists = {"CPVIZ_DATA": data, "CPVIZ_MODELS": models, "CPVIZ_CLASSES": [class_file]}
    os.environ |= {
        name: os.pathsep.join(map(str, each)) for name, each in lists.items() if any(each)
    }
    # Defaults, so that an operator can set them in the environment.
    os.environ.setdefault("STREAMLIT_SERVER_MAX_UPLOAD_SIZE", str(MAX_UPLOAD_BYTES // 1024**2))
    if not is_loopback(host):
        os.environ["CPVIZ_SHARED"] = "1"
    os.environ.setdefault("STREAMLIT_SERVER_ALLOWED_HOSTS", " ".join(_allowed_hosts(host)))
    threading.Thread(target=_warm_up, args=(Hosting.current(),), daemon=True).start()
    shown = f"[{host}]" if ":" in host else host
    print(f"The dashboard is at http://{shown}:{port}. Press Ctrl+C to stop it.", flush=True)
    flags = {
        "server.address": host,
        "server.port": port,
        # On all interfaces, Streamlit's welcome asks a web service for this machine's address.
        "logger.hideWelcomeMessage": True,
    }
    options = [f"--{name}={value}" for name, value in flags.items()]
    cli.main(["run", str(APP_ROOT / "app.py"), *options], "streamlit", standalone_mode=False)


def _allowed_hosts(host: str) -> list[str]:
    """A shared server cannot know the names that visitors reach it by."""
    return ["*"] if os.environ.get("CPVIZ_SHARED") else ["localhost", "127.0.0.1", host]


def _require_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise CpvizError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from error


def _warm_up(hosting: Hosting) -> None:
    """Load the first model while the browser starts. The page reports any problem with it."""
    with suppress(CpvizError):
        task = next(task for task in TASKS if hosting.models(task))
        card = Setup(task, hosting.models(task)[0]).card()
        with DEVICE.take():
            loaded_adapter(card, pick_runtime())
