"""Opening the dashboard from a script or a notebook.

It runs in a process of its own, because Streamlit takes over `__main__`. A function stays here,
and is sent the pictures.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset
from cpviz.data.layouts import GENERATED, open_pictures
from cpviz.scoring.packing import pack_prediction
from cpviz.scoring.sources import kind_of
from cpviz.scoring.sources.function import FunctionSource, task_shown_by
from cpviz.scoring.sources.shown import VARIABLE

_READY = "The dashboard is at"
# Its input closes however this program ends, so no server is left behind.
_SERVER = """import os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
from cpviz.cli import main
main()"""


class _Answering:
    """Runs a function for the dashboard."""

    def __init__(self, model: Any, dataset: Dataset) -> None:
        task = task_shown_by(model, dataset.entries[0].load().image)
        self._dataset, self._source = dataset, FunctionSource.open(task, model, dataset)
        self.name, self._key = self._source.identity.model, secrets.token_hex()
        self._listener = Listener(backlog=64, authkey=self._key.encode())
        self._turn, self._closed = threading.RLock(), False
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps([self.name, self._listener.address, self._key])}

    def before_cell(self, _: object = None) -> None:
        """A cell may train the model, so the dashboard waits for it."""
        self._turn.acquire()

    def after_cell(self, _: object = None) -> None:
        """It may have changed the model or anything that it reads, so all is scored anew."""
        # The cell that called `show` took no turn.
        with self._turn:
            own = self._source
            self._source = replace(own, run=secrets.token_hex())
            with suppress(CpvizError):
                self._source = FunctionSource.open(own.task, own.model, self._dataset)
        with suppress(RuntimeError):
            self._turn.release()

    def close(self) -> None:
        self._closed = True
        self._listener.close()

    def _listen(self) -> None:
        while not self._closed:
            with suppress(OSError, EOFError, AuthenticationError):
                asker = self._listener.accept()
                threading.Thread(target=self._reply, args=(asker,), daemon=True).start()

    def _reply(self, asker: Connection) -> None:
        with suppress(OSError, EOFError), asker:
            question = asker.recv()
            try:
                answer = self._answer(*question)
            except CpvizError as error:
                answer = error
            except Exception as error:
                traceback.print_exc()
                answer = CpvizError(f"{self.name} raised {type(error).__name__}: {error}")
            asker.send(answer)

    def _answer(self, topic: str, run: str = "", image: Any = None) -> object:
        if topic != "predict":
            source = self._source
            return source.notes() if topic == "notes" else (source.identity, source.run)
        with self._turn:
            if run != self._source.run:
                raise CpvizError(f"A cell has run, and may have changed {self.name}. Reload.")
            return pack_prediction(self._source.of_picture(image), compact=False)[0]


class Dashboard:
    """A running dashboard. It stops with `close`, or with the program."""

    def __init__(self, options: list[str], port: int, answering: _Answering | None) -> None:
        self.url, self._answering = f"http://127.0.0.1:{port}", answering
        environment = os.environ | (answering.environment if answering else {})
        environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVER, *options, f"--port={port}"],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self._hooks: dict[str, Any] = {}
        said, lines = "", self._process.stdout or ()
        for said in lines:
            if said.startswith(_READY):
                break
        else:
            self.close()
            raise CpvizError(said.removeprefix("Error: ").strip())
        threading.Thread(target=self._relay, args=(lines,), daemon=True).start()
        if answering and (notebook := _notebook()):
            self._hooks = {
                "pre_run_cell": answering.before_cell,
                "post_run_cell": answering.after_cell,
            }
            for event, hook in self._hooks.items():
                notebook.events.register(event, hook)

    def wait(self) -> None:
        """Until Ctrl+C."""
        with suppress(KeyboardInterrupt):
            self._process.wait()
        self.close()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        while self._hooks:
            _notebook().events.unregister(*self._hooks.popitem())
        if self._answering:
            self._answering.close()

    @staticmethod
    def _relay(lines: Any) -> None:
        for line in lines:
            sys.stderr.write(line)

    def _repr_html_(self) -> str:
        return f'<iframe src="{self.url}" title="cpviz" width="100%" height="760"></iframe>'


_running: list[Dashboard] = []
"""Dropping one would close its server's input."""


def show(
    data: str | Path = "generated",
    model: Any = None,
    *,
    class_file: str | Path | None = None,
    port: int | None = None,
    wait: bool | None = None,
) -> Dashboard:
    """Open the dashboard on anything that `evaluate` takes as a model.

    In a script it waits for Ctrl+C, and in a notebook it returns at once.

    >>> show("kitti_object", model="results.json")  # doctest: +SKIP
    """
    if not isinstance(data, str | Path):
        raise CpvizError("The dashboard reads its data from the disk. Give the data's path.")
    answering = None
    if model is not None and kind_of(model) is FunctionSource:
        answering = _Answering(model, open_pictures(data))
    given = {
        "data": None if data in GENERATED else data,
        "model": answering.name if answering else model,
        "classes": class_file,
    }
    options = [f"--{name}={value}" for name, value in given.items() if value]
    _running.append(dashboard := Dashboard(options, port or _free_port(), answering))
    waits = not _notebook() if wait is None else wait
    print(f"{_READY} {dashboard.url}{' (Ctrl+C stops it)' * waits}.", flush=True)
    if waits:
        dashboard.wait()
    return dashboard


def _notebook() -> Any:
    return (ipython := sys.modules.get("IPython")) and ipython.get_ipython()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
