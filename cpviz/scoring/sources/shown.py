"""A function that stays in the program that called `cpviz.show`, as its dashboard sees it."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Client
from typing import Any, Self

from cpviz.core.choices import Task
from cpviz.core.errors import CpvizError
from cpviz.core.predictions import Prediction
from cpviz.data.dataset import Dataset, Entry, Frame
from cpviz.scoring.packing import unpack_prediction
from cpviz.scoring.sources.function import PYTHON
from cpviz.scoring.sources.source import Identity, PredictionSource

VARIABLE = "CPVIZ_SHOWN"
"""Holds the model's name, and the address and the key of its program."""


@dataclass(frozen=True)
class ShownSource(PredictionSource):
    own: Identity = field(repr=False)
    run: str

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return isinstance(model, str) and model.endswith(PYTHON)

    @classmethod
    def task_of(cls, model: Any) -> Task:
        return cls(*_ask(model, "source")).task

    @classmethod
    def open(cls, task: Task, model: Any, dataset: Dataset) -> Self:
        if (source := cls(*_ask(model, "source"))).task is not task:
            raise CpvizError(f"{model} is a model for {source.task}, not for {task}.")
        return source

    @property
    def identity(self) -> Identity:
        return self.own

    def key(self) -> object:
        return self.run

    def notes(self) -> list[str]:
        return list(_ask(self.own.model, "notes"))

    def predict(
        self, entries: Sequence[Entry], frames: Sequence[Frame], seeds: Sequence[int]
    ) -> Sequence[Prediction]:
        packed = (_ask(self.own.model, "predict", self.run, frame.image) for frame in frames)
        return list(map(unpack_prediction, packed))


def _ask(model: str, *question: object) -> Any:
    name, address, key = json.loads(os.environ.get(VARIABLE, '["", "", ""]'))
    if name != model:
        raise CpvizError(
            f"{model} is an object in a Python program. There, pass it as `model=` to "
            "`cpviz.load` or `cpviz.show`."
        )
    try:
        with Client(address, authkey=key.encode()) as program:
            program.send(question)
            answer = program.recv()
    except (OSError, EOFError) as error:
        raise CpvizError(f"The program that holds {model} has ended. Run it again.") from error
    if isinstance(answer, CpvizError):
        raise answer
    return answer
