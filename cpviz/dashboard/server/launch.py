"""Starting the dashboard's server."""

import os
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from cpviz.core.errors import CpvizError, quoted
from cpviz.core.storage import APP_ROOT
from cpviz.dashboard.server.hosting import task_of
from cpviz.dashboard.server.internals import page_routes, skip_address_lookups
from cpviz.dashboard.server.trust import is_loopback
from cpviz.dashboard.server.upload_gate import UploadGate
from cpviz.dashboard.server.uploading import clear_away
from cpviz.dashboard.server.warming import warm_up
from cpviz.dashboard.shell import PAGES
from cpviz.data.class_file import read_class_file
from cpviz.data.class_search import named_class_file
from cpviz.data.io.limits import MAX_UPLOAD_BYTES
from cpviz.data.layouts import GENERATED

_EVERY_INTERFACE = ("0.0.0.0", "::")


def launch(
    data: Sequence[Path | str],
    port: int,
    host: str,
    models: Sequence[str] = (),
    class_file: Path | None = None,
) -> None:
    """Serve until interrupted. The rest of the settings are in .streamlit/config.toml."""
    for path in data:
        if path not in GENERATED and not os.path.exists(Path(path).expanduser()):  # noqa: PTH110
            raise CpvizError(f"{quoted(path, 200)} does not exist. Check the path given to --data.")
    if class_file:
        read_class_file(named_class_file(class_file))
    _require_free(host, port)
    for model in models:
        task_of(model)
    skip_address_lookups()
    os.environ.update(environment(data, host, models, class_file))
    name = "localhost" if host in _EVERY_INTERFACE else f"[{host}]" if ":" in host else host

    @asynccontextmanager
    async def serving(_: st.App) -> AsyncIterator[None]:
        for chore in (warm_up, clear_away):
            threading.Thread(target=chore, daemon=True).start()
        url = f"http://{name}:{port}"
        print(f"The dashboard is at {url} (Ctrl+C stops it).", flush=True)
        if not st.get_option("server.headless"):
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        yield

    # Streamlit looks for its configuration beside the script that was started.
    sys.argv = [str(APP_ROOT / "app.py")]
    settings = {
        "server.address": host,
        "server.port": port,
        # On every interface, the welcome would ask a web service for this machine's address.
        "logger.hideWelcomeMessage": True,
        "logger.level": "warning",
    }
    gate = [Middleware(UploadGate)]
    app = st.App(sys.argv[0], lifespan=serving, routes=page_routes(PAGES), middleware=gate)
    with suppress(KeyboardInterrupt):
        app.run(config=settings)


def environment(
    data: Sequence[Path | str], host: str, models: Sequence[str], class_file: Path | None
) -> dict[str, str]:
    """The operator's own Streamlit variables win over these defaults; the lists given win too."""
    shared = not is_loopback(host) or os.environ.get("CPVIZ_SHARED")
    defaults = {
        "STREAMLIT_SERVER_MAX_UPLOAD_SIZE": str(MAX_UPLOAD_BYTES // 1024**2),
        # A shared server cannot know the names that visitors reach it by.
        "STREAMLIT_SERVER_ALLOWED_HOSTS": "*" if shared else f"localhost 127.0.0.1 {host}",
    }
    lists = {"CPVIZ_DATA": data, "CPVIZ_MODELS": models, "CPVIZ_CLASSES": [class_file]}
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | {
        name: os.pathsep.join(map(str, each)) for name, each in lists.items() if any(each)
    }


def _require_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise CpvizError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from error
