"""Small data, pages run in this process, and a real server. The benchmarks use these too."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from html import unescape
from urllib.parse import urlencode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import PIL.Image
from streamlit.testing.v1 import AppTest

from cpviz.core.storage import APP_ROOT
from cpviz.dashboard.server.jobs import JOBS
from cpviz.dashboard.shell import script
from cpviz.data.scenes import generated_scenes
from cpviz.evaluation.experiment import Experiment

PATIENCE_SECONDS = 120
_CITYSCAPES_IDS = [7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33, 0]


def write_street(folder, count=44, size_wh=(192, 64)):
    """Generated scenes in KITTI's semantics layout, with masks and boxes."""
    for part in ("image_2", "semantic", "instance"):
        (folder / part).mkdir(parents=True)
    for number, entry in enumerate(generated_scenes(count, size_wh).entries):
        frame = entry.load()
        ids = np.array(_CITYSCAPES_IDS, np.uint8)[frame.mask]
        instances = ids.astype(np.uint16) * 256
        for index, (left, top, right, bottom) in enumerate(frame.objects.xyxy.astype(int), 1):
            inside = np.s_[top : bottom + 1, left : right + 1]
            instances[inside] = np.where(ids[inside] == 26, 26 * 256 + index, instances[inside])
        for part, pixels in (("image_2", frame.image), ("semantic", ids), ("instance", instances)):
            PIL.Image.fromarray(pixels).save(folder / part / f"{number:06d}_10.png")
    return folder


def open_page(name="inspect", **address):
    """A new session on a page, run once."""
    app = AppTest.from_file(str(APP_ROOT / "app.py"), default_timeout=PATIENCE_SECONDS)
    app.switch_page(script(name))
    app.query_params = {key: str(value) for key, value in address.items()}
    return rerun(app)


def unfold(app, key):
    """Open a section of the sidebar, or a popover."""
    app.session_state[key] = True
    return rerun(app)


def rerun(app_or_widget):
    app = app_or_widget.run()
    assert not app.exception, app.exception
    return app


def running_jobs():
    return [job for job in list(JOBS._jobs.values()) if job.running]


def experiments():
    """Those that pages have asked for."""
    return [key for key in list(JOBS._jobs) if isinstance(key, Experiment)]


def settle(app):
    """Let the background work end, and show its results."""
    while True:
        for job in running_jobs():
            job.wait(PATIENCE_SECONDS)
        ended = {job for job in list(JOBS._jobs.values()) if not job.running}
        rerun(app)
        if ended.issuperset(list(JOBS._jobs.values())):
            return app


def shown_text(app, kind=""):
    """The words of all notices, captions and findings, or of one kind such as "error"."""
    pieces = (each.value for each in app.html if f"cp-{kind}" in each.value.partition(">")[0])
    return "\n".join(unescape(re.sub("<[^>]+>", "", piece)) for piece in pieces)


def charts(app):
    return {each.proto.alt: json.loads(each.proto.spec) for each in app.get("plotly_chart")}


def wide_tables(app):
    """By their names, with numbers as they are shown."""
    found = {}
    for each in (each.value for each in app.html if "cp-table" in each.value.partition(">")[0]):
        table = ElementTree.fromstring(each)
        head, *rows = ([cell.text for cell in row] for row in table.iter("tr"))
        found[table.get("aria-label")] = pd.DataFrame(rows, columns=head)
    return found


def metrics(app):
    return {each.label: each.value for each in app.metric}


def button(app, label):
    [found] = [each for each in app.button if each.label == label]
    return found


def open_note(app):
    """The text box of the first frame's note."""
    first = next(each for each in app.button if each.label in ("Note", "Noted"))
    return rerun(first.click()).main.text_area[0]


def upload(app, files):
    """On the Data page. `files` maps names to their content."""
    for name, content in files.items():
        app.file_uploader[0].upload(name, content)
    return rerun(button(rerun(app), "Open the upload").click())


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def url(self, name="inspect", **address):
        path = "" if name == "inspect" else name
        return f"http://127.0.0.1:{self.port}/{path}?{urlencode(address)}"


def serving(data=(), models=(), port=0, **environment):
    """`cpviz` on loopback, in a process of its own."""
    options = [f"--data={each}" for each in data] + [f"--model={each}" for each in models]
    command = [sys.executable, "-c", "from cpviz.cli import main; main()", *options, "--port"]
    return listening(command, port, **environment)


@contextmanager
def listening(command, port=0, **environment):
    """Run a server whose command ends with its port."""
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen(
        [*command, str(port)],
        env={**os.environ, "STREAMLIT_SERVER_HEADLESS": "true", **environment},
    )
    try:
        while not _listens(port):
            assert process.poll() is None, "The server ended."
            time.sleep(0.05)
        yield Server(port, process.pid)
    finally:
        process.kill()
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
