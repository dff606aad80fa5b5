"""Who counts as the local user, and how much each visitor may send."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import streamlit as st

from cpviz.core.storage import APP_ROOT
from cpviz.dashboard.server import trust
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.server.internals import Connection
from tests.dashboard.harness import listening
from tests.dashboard.wire import open_tab, proxy

LOCAL = {"host": "localhost:8501", "origin": "http://localhost:8501"}
KIB = 1024


@pytest.fixture(scope="module")
def port(tiny_models):
    """Of `streamlit run`, which takes no middleware, with 1 MB for uploads."""
    command = [sys.executable, "-m", "streamlit", "run", APP_ROOT / "app.py"]
    command += ["--server.maxUploadSize=1", "--server.port"]
    with listening(command, CPVIZ_MODELS=str(tiny_models[0])) as server:
        yield server.port


def opens(tab, folder, **more):
    shown = tab.draw(f"data={folder}", **more)
    assert ("Recognised as" in shown) != ("does not offer" in shown)
    return "Recognised as" in shown


def test_only_the_local_user_opens_a_folder_that_is_not_listed(port, street):
    own, host = f"http://127.0.0.1:{port}", f"127.0.0.1:{port}"
    with open_tab(port, own) as tab:
        assert opens(tab, street)
    for origin, headers, more in [
        (None, {"Host": host}, {}),
        ("http://localhost:3000", {"Host": host}, {}),
        (own, {"Host": host, "X_Forwarded_For": "127.0.0.1"}, {}),
        (None, {"Host": host, "Origin": own}, {"url": "https://demo.example/data"}),
    ]:
        with proxy(port, **headers) as front, open_tab(front, origin) as tab:
            assert not opens(tab, street, **more), headers


def test_uploads_are_bounded_over_a_visitors_tabs_and_over_all_visitors(port):
    with ExitStack() as tabs:

        def tab_of(visitor, origin=None):
            (tab := tabs.enter_context(open_tab(port, origin, visitor))).draw()
            return tab

        first, second = tab_of(1), tab_of(1)
        assert [first.send_file(450 * KIB) for _ in range(3)] == [204, 204, 413]
        assert second.send_file(450 * KIB) == 413
        assert "no room for 1 of the files" in second.draw()
        others = [tab_of(visitor) for visitor in (2, 3, 4, 5)]
        assert [tab.send_file(1000 * KIB) for tab in others] == [204, 204, 204, 413]
        assert tab_of(6, f"http://127.0.0.1:{port}").send_file(1000 * KIB) == 204
        first.websocket.close()
        second.draw()
        assert second.send_file(1000 * KIB) == 204


@pytest.mark.parametrize(
    ("option", "value", "published"),
    [
        ("server.address", "localhost", False),
        ("server.address", "::1", False),
        ("server.address", "0.0.0.0", True),
        ("server.address", None, True),
        ("server.allowedHosts", ["localhost", "demo.example"], True),
        ("server.allowedHosts", ["*"], True),
        ("server.corsAllowedOrigins", ["https://demo.example"], True),
        ("server.enableCORS", False, True),
        ("browser.serverAddress", "demo.example", True),
    ],
)
def test_a_server_that_is_set_up_for_others_trusts_nobody(option, value, published, monkeypatch):
    usual = st.get_option
    monkeypatch.setattr(st, "get_option", lambda name: value if name == option else usual(name))
    assert trust.is_published() is published


@pytest.mark.parametrize(
    ("peer", "changes", "direct"),
    [
        ("127.0.0.1", {}, True),
        ("::1", {"host": "[::1]:9000", "origin": "http://[::1]:9000"}, True),
        ("192.0.2.1", {}, False),
        ("127.0.0.1", {"host": "demo.example", "origin": "https://demo.example"}, False),
        ("127.0.0.1", {"origin": "null"}, False),
        ("127.0.0.1", {"origin": "http://["}, False),
        *(("127.0.0.1", {name: "x"}, False) for name in ("forwarded", "via", "x-real-ip")),
    ],
)
def test_a_connection_must_be_local_in_every_way(peer, changes, direct):
    assert trust.is_direct(Connection((peer, 1), 8501, (*(LOCAL | changes).items(),))) is direct


@pytest.mark.parametrize(("account", "direct"), [(1000, True), (0, True), (33, False)])
def test_forged_headers_do_not_hide_a_proxys_account(account, direct, tmp_path, monkeypatch):
    rows = ["sl local remote", "0: 0100007F:2135 0100007F:C350 01 0:0 0:0 0 1000"]
    rows += [f"1: 0100007F:C350 0100007F:2135 01 0:0 0:0 0 {account}"]
    (tmp_path / "tcp").write_text("\n".join(rows))
    monkeypatch.setattr(trust, "_SOCKET_TABLES", [tmp_path / "tcp", tmp_path / "absent"])
    monkeypatch.setattr(os, "getuid", lambda: 1000, raising=False)
    connection = Connection(("127.0.0.1", 50000), 8501, (*LOCAL.items(),))
    assert trust.is_direct.__wrapped__(connection) is direct


def test_a_background_thread_has_the_shared_limits():
    assert not trust.is_published()
    with ThreadPoolExecutor() as thread:
        assert thread.submit(Hosting.current).result().shared
