"""Asking what labels mean, and matching the data's classes to the models'."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import streamlit as st

from cpviz.core.choices import Task
from cpviz.core.classes import VOID, is_dynamic, match_classes
from cpviz.core.errors import CpvizError
from cpviz.dashboard.state import sources
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption, show_question
from cpviz.data.class_file import ClassFile, ClassQuestion, read_class_file, write_class_file
from cpviz.data.dataset import Dataset
from cpviz.scoring.scorer import Scorer

_BY_NAME, _LEFT_OUT = "(by name)", "(left out)"


def ask_about_labels(source: str, question: ClassQuestion) -> None:
    show_question(question)
    for encoding in question.encodings:
        if st.button(f"They are {encoding.replace('-', ' ').replace('city', 'City')}"):
            _save(source, ClassFile(encoding=encoding))
    if question.values:
        caption("Name each one. Those that you leave empty are not judged.")
        rows = st.data_editor(
            [{"In the labels": str(value), "Class": ""} for value in question.values],
            key=f"names-{source}",
            disabled=["In the labels"],
            hide_index=True,
        )
        names = [(row["Class"] or "").strip() or None for row in rows]
        if st.button("Save the names", type="primary", disabled=not any(names)):
            _save(source, ClassFile(dict(zip(question.values, names, strict=True))))
    file = st.file_uploader(
        "Or give a class file",
        ["toml", "txt", "names", "yaml", "yml"],
        key=f"class-file-{source}",
        max_upload_size=1,
        help="A name a line from id 0, a YOLO data.yaml, or cpviz's classes.toml.",
    )
    if file and st.button("Use the class file", type="primary"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"classes{Path(file.name).suffix}")
            path.write_bytes(file.getvalue())
            _save(source, read_class_file(path))


def map_classes(choices: Choices) -> None:
    dataset = choices.dataset
    tasks = [task for task in choices.setups if dataset.classes(task)]
    if not tasks:
        return
    st.subheader("Classes", anchor=False)
    caption(
        "A class that no model has is not judged. Dynamic classes get a guarantee of their own."
    )
    with st.spinner("Fetching the models"):
        models = {task: choices.setups[task].card().classes for task in tasks}
    table = _table(dataset, models)
    targets = [name for classes in models.values() for name in classes]
    rows = st.data_editor(
        table,
        key=f"classes-{choices.source}-{hash(repr(table))}",
        hide_index=True,
        height=min(len(table), 8) * 35 + 38,
        disabled=["Class", *(task.capitalize() for task in tasks)],
        column_config={
            "Treat as": st.column_config.SelectboxColumn(
                options=list(dict.fromkeys([_BY_NAME, _LEFT_OUT, *targets])),
                required=True,
                help="The model's class that this one counts as.",
            ),
            "Dynamic": st.column_config.CheckboxColumn(help="Whether it moves, as road users do."),
        },
    )
    if st.button("Save the classes", type="primary", disabled=rows == table):
        treated = ((row["Class"], row["Treat as"]) for row in rows if row["Treat as"] != _BY_NAME)
        renames = {name: None if target == _LEFT_OUT else target for name, target in treated}
        marked = frozenset(row["Class"] for row in rows if row["Dynamic"])
        by_name = {
            row["Class"] for row in rows if is_dynamic(renames.get(row["Class"]) or row["Class"])
        }
        dynamic = None if dataset.dynamic is None and marked == by_name else marked
        for task in tasks:
            Scorer.of(choices.setups[task], replace(dataset, renames=renames, dynamic=dynamic))
        _save(
            choices.source,
            replace(sources.answers(choices.source), renames=renames, dynamic=dynamic),
        )


def offer_reset(source: str) -> None:
    with suppress(CpvizError):
        if (file := sources.answers_file(source)).exists():
            st.download_button(
                "Class file",
                file.read_bytes(),
                "classes.toml",
                icon=":material/download:",
                help="Your answers, for the --classes option of the command line.",
            )
            st.button(
                "Forget my answers",
                on_click=lambda: file.unlink(missing_ok=True),
                help="Go back to what the dataset's own files say.",
            )


def _table(dataset: Dataset, models: dict[Task, tuple[str, ...]]) -> list[dict[str, Any]]:
    names = list(dict.fromkeys(name for task in models for name in dataset.classes(task)))
    renames = {name.casefold(): target for name, target in dataset.renames.items()}

    def matched(task: Task, name: str) -> str:
        if name not in dataset.classes(task):
            return ""
        with suppress(CpvizError):
            if (index := match_classes([name], models[task], dataset.renames)[0]) != VOID:
                return models[task][index]
        return "(not judged)"

    return [
        {
            "Class": name,
            "Treat as": renames.get(name.casefold(), _BY_NAME) or _LEFT_OUT,
            "Dynamic": name in dataset.dynamic
            if dataset.dynamic is not None
            else is_dynamic(renames.get(name.casefold()) or name),
            **{task.capitalize(): matched(task, name) for task in models},
        }
        for name in names
    ]


def _save(source: str, answers: ClassFile) -> None:
    write_class_file(sources.answers_file(source), answers)
    st.rerun()
