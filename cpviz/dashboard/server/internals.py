"""Everything that reaches past Streamlit's public interface. Check it at each upgrade."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from starlette.responses import HTMLResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Scope
from streamlit import config, net_util, runtime
from streamlit.runtime.media_file_manager import MediaFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx

_LINGER_SECONDS = 30
_LINGER_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Connection:
    """How a session's browser reached the server."""

    peer: tuple[str, int]
    port: int
    """The server's own."""
    headers: tuple[tuple[str, str], ...]
    """Names are in lower case."""


def current_session() -> str | None:
    """None in a background thread."""
    context = get_script_run_ctx(suppress_warning=True)
    return context.session_id if context else None


def runs_without_server() -> bool:
    """Whether this thread draws a page for Streamlit's AppTest, which nobody can connect to."""
    return current_session() is not None and config.get_option("global.appTest")


def current_connection() -> Connection | None:
    socket = _current_socket()
    if socket is None or socket.client is None:
        return None
    return Connection(socket.client, socket.scope["server"][1], tuple(socket.headers.items()))


def wrap_running_server(middleware: Callable[[ASGIApp], ASGIApp]) -> None:
    """`streamlit run` takes no middleware, so a page has to add it."""
    if socket := _current_socket():
        socket.app.middleware_stack = middleware(socket.app.middleware_stack)


def _current_socket() -> Any:
    session = current_session()
    if session is None or not runtime.exists() or runs_without_server():
        return None
    return getattr(runtime.get_instance().get_client(session), "_websocket", None)


def upload_target(scope: Scope) -> tuple[str, str] | None:
    """The session and the file's id, if the request sends a file."""
    if scope.get("method") != "PUT" or "/_stcore/upload_file/" not in scope["path"]:
        return None
    session, file = scope["path"].split("/")[-2:]
    return session, file


def holds_upload(session: str, file: str) -> bool:
    return bool(runtime.get_instance().uploaded_file_mgr.get_files(session, [file]))


def drop_uploads() -> None:
    """Streamlit would keep this session's files until it ends, long after their widgets."""
    if context := get_script_run_ctx(suppress_warning=True):
        context.uploaded_file_mgr.remove_session_files(context.session_id)


def end_if_disconnected(session: str) -> bool:
    """Free a closed tab's memory now. Streamlit would wait for it to come back."""
    server = runtime.get_instance()
    if server.is_active_session(session):
        return False
    if waiting := server._session_mgr.get_session_info(session):
        waiting.session.session_state.clear()
    server.close_session(session)
    server.uploaded_file_mgr.remove_session_files(session)
    return True


def serve_bytes(content: bytes, name: str) -> str:
    """An address, relative to the page, that lasts while the page asks for it."""
    # Streamlit tells large files apart by their names and a sample of their bytes.
    address = runtime.get_instance().media_file_mgr.add(
        content, "application/octet-stream", name, name, is_for_static_download=True
    )
    return address.removeprefix("/")


def let_media_linger() -> None:
    """Streamlit drops a picture at the next run, when a busy browser may not yet have asked."""
    if runtime.exists():
        manager = runtime.get_instance().media_file_mgr
        vars(manager).setdefault("_get_inactive_file_ids", _Expired(manager))


class _Expired:
    """Of the files that no page shows, those that nobody can still be waiting for."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._unused_since: dict[str, float] = {}

    def __call__(self) -> set[str]:
        now, unused = time.monotonic(), MediaFileManager._get_inactive_file_ids(self._manager)
        since = self._unused_since = {file: self._unused_since.get(file, now) for file in unused}
        room = _LINGER_BYTES
        for file in sorted(since, key=since.__getitem__, reverse=True):
            room -= self._manager._storage.get_file(file).content_size
            if room >= 0 and now - since[file] < _LINGER_SECONDS:
                unused.remove(file)
        return unused


def skip_address_lookups() -> None:
    """To judge a page from another origin, Streamlit would ask a web service where it runs."""
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]


def page_routes(names: Iterable[str]) -> list[Route]:
    """Tell a deep link where the server is. Left to guess, the browser first gets two 404s."""
    index = (files("streamlit") / "static" / "index.html").read_text(encoding="utf-8")
    hint = "<script>window.__streamlit = {BACKEND_BASE_URL: new URL('.', location).href}</script>"
    page = index.replace("</head>", f"{hint}</head>")
    return [
        Route(f"/{name}", lambda _: HTMLResponse(page, headers={"Cache-Control": "no-cache"}))
        for name in names
    ]
