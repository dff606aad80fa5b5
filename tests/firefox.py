"""Debian's Firefox over its own WebDriver BiDi, with the few calls of Playwright that tests need.

Playwright itself drives only its own build of Firefox.
"""

import itertools
import json
import re
import shutil
import subprocess
import time

import pytest
from websockets.sync.client import connect

_PATIENCE_SECONDS = 90
_PREFERENCES = {
    # Addresses on loopback still work, and nothing is looked up outside.
    "network.dns.disabled": True,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


class FirefoxPage:
    def __init__(self, socket):
        self._socket, self._numbers, self.errors = socket, itertools.count(1), []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._tab = self._send("browsingContext.create", type="tab")["context"]
        size = {"width": 1366, "height": 768}
        self._send("browsingContext.setViewport", context=self._tab, viewport=size)

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def evaluate(self, code, argument=None):
        """`code` is an expression, or a function of the argument."""
        expression = f"""(async (given) => JSON.stringify(
          await (typeof given === "function" ? given({json.dumps(argument)}) : given) ?? null
        ))({code})"""
        target = {"context": self._tab}
        found = self._send(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def add_script_tag(self, type, content):
        add = "(own) => document.head.append(Object.assign(document.createElement('script'), own))"
        self.evaluate(add, {"type": type, "textContent": content})

    def wait_for_function(self, expression):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self.evaluate(f"Boolean({expression})"):
            assert not self.errors and time.monotonic() < deadline, (expression, self.errors)
            time.sleep(0.05)

    def mouse(self, *actions):
        """Each is "down", "up", or an (x, y) to move to."""
        steps = [
            {"type": f"pointer{each.capitalize()}", "button": 0}
            if isinstance(each, str)
            else {"type": "pointerMove", "x": round(each[0]), "y": round(each[1])}
            for each in actions
        ]
        source = {"type": "pointer", "id": "mouse", "actions": steps}
        self._send("input.performActions", context=self._tab, actions=[source])

    def _send(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(_PATIENCE_SECONDS))).get("id") != number:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox-esr or firefox on the PATH")
    profile = tmp_path_factory.mktemp("firefox")
    lines = (f"user_pref({json.dumps(each)[1:-1]});" for each in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--no-remote", "--profile", profile]
    command += ["--remote-debugging-port", "0", "about:blank"]
    log = profile / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not (found := re.search(r"listening on (ws://\S+)\n", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            with connect(f"{found[1]}/session", max_size=None, proxy=None) as socket:
                yield FirefoxPage(socket)
        finally:
            process.terminate()
