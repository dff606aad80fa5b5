"""Chromium for tests. Import `chromium` and `page` into a test module or a conftest.py."""

import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

ARGUMENTS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
LAPTOP = {"width": 1366, "height": 768}
LIGHT = {"viewport": {"width": 640, "height": 400}, "reduced_motion": "reduce"}
"""Without a GPU, eight large pages that animate while they load leave the server no time."""
_PATIENCE_MS = 90_000


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=ARGUMENTS
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def watched_page(browser, **context_options):
    """A fresh page that fails the test on a console error or a request to another machine."""
    from playwright.sync_api import expect

    problems = []

    def note_request(request):
        address = urlsplit(request.url)
        if address.scheme.startswith("http") and address.hostname not in ("127.0.0.1", "localhost"):
            problems.append(f"Outside request: {request.url}")

    def note_message(message):
        if message.type == "error":
            problems.append(f"Console error: {message.text} ({message.location['url']})")

    expect.set_options(timeout=_PATIENCE_MS)
    with browser.new_context(**{"viewport": LAPTOP, **context_options}) as context:
        opened = context.new_page()
        opened.set_default_timeout(_PATIENCE_MS)
        opened.on("request", note_request)
        opened.on("console", note_message)
        opened.on("pageerror", lambda error: problems.append(f"Uncaught: {error.stack}"))
        try:
            yield opened
        finally:
            assert not problems, "\n".join(problems)


# Playwright runs once a thread, so a wider scope would clash with another module's copy.
@pytest.fixture(scope="module")
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    with watched_page(chromium) as opened:
        yield opened


@contextmanager
def static_host(folder):
    """Yields the folder's address on a server that sets no special header."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
