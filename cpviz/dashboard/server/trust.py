"""Telling the user who started the server from everybody else. In doubt, it is somebody else."""

import functools
import ipaddress
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import streamlit as st

from cpviz.dashboard.server import internals
from cpviz.dashboard.server.internals import Connection

_PROXY_HEADER = re.compile(r"forward|^via$|^(cf|tailscale|x-envoy|x-original)-|(real|client)-ip$")
_SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))


def is_loopback(host: str | None) -> bool:
    """No host at all means every interface."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_published() -> bool:
    """Whether the server was set up for other people. Headers can be forged, so none then count."""
    names = [
        st.get_option("server.address"),
        st.get_option("browser.serverAddress"),
        *st.get_option("server.allowedHosts"),
        *map(_host_of, st.get_option("server.corsAllowedOrigins")),
    ]
    return (
        bool(os.environ.get("CPVIZ_SHARED"))
        or not st.get_option("server.enableCORS")
        or not all(map(is_loopback, names))
    )


def is_local_user() -> bool:
    """Of the page that this thread draws. A background thread draws none, and so is not."""
    if internals.runs_without_server():
        return not is_published()
    connection = internals.current_connection()
    # The browser's own word on its address gives away a proxy that rewrites Origin as well.
    return (
        connection is not None
        and not is_published()
        and is_direct(connection)
        and is_loopback(_host_of(st.context.url))
    )


@functools.lru_cache(maxsize=64)
def is_direct(connection: Connection) -> bool:
    """Whether it comes from a page of this server, in a browser of this user, through no proxy."""
    headers = dict(connection.headers)
    origin, host = headers.get("origin"), headers.get("host")
    return (
        is_loopback(connection.peer[0])
        and is_loopback(_host_of(origin))
        and origin in (f"http://{host}", f"https://{host}")
        and not any(map(_PROXY_HEADER.search, headers))
        and not _from_another_account(connection)
    )


def _from_another_account(connection: Connection) -> bool:
    """A client can forge every header, but not the account that its proxy runs under.

    Only Linux tells. Root may read every file anyway, and relays the user's browser under WSL.
    """
    ends = f":{connection.peer[1]:04X}", f":{connection.port:04X}"
    tables = (table.read_text(encoding="ascii") for table in _SOCKET_TABLES if table.exists())
    rows = (line.split() for table in tables for line in table.splitlines()[1:])
    owners = {int(row[7]) for row in rows if (row[1][-5:], row[2][-5:]) == ends}
    return any(owner not in (0, os.getuid()) for owner in owners)


def _host_of(url: str | None) -> str | None:
    try:
        return urlsplit(url or "").hostname
    except ValueError:
        return None
