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
from cpviz.dashboard.state import datasets
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import caption, show_question
from cpviz.data.class_file import ClassFile, ClassQuestion, read_class_file, write_class_file
from cpviz.data.class_lists import Value
from cpviz.data.dataset import Dataset
from cpviz.data.io.wrapped import Alias
from cpviz.scoring.scorer import Scorer

Names = dict[Value, str | None]

_BY_NAME, _LEFT_OUT = "(by name)", "(left out)"


def ask_about_labels(source: str, question: ClassQuestion) -> None:
    show_question(question)
    given = datasets.answers(source)
    part = "box_names" if question.is_about_boxes_alone else "names"
    for encoding in question.encodings:
        if st.button(f"They are {encoding.replace('-', ' ').replace('city', 'City')}"):
            _save(source, replace(given, names={}, encoding=encoding))
    if question.values:
        caption("Name each one. Those that you leave empty are not judged.")
        known = getattr(given, part)
        names = _name_values(f"names-{source}-{part}", {v: known.get(v) for v in question.values})
        if st.button("Save the names", type="primary", disabled=not any(names.values())):
            _save(source, _renamed(given, part, names))
    file = st.file_uploader(
        "Or give a class file",
        ["toml", "txt", "csv", "names", "labels", "yaml", "yml"],
        key=f"class-file-{source}-{part}",
        max_upload_size=1,
        help="A name a line from id 0, a table of names with ids or colours, a YOLO data.yaml, or "
        "cpviz's classes.toml.",
    )
    if file and st.button("Use the class file", type="primary"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"classes{Path(file.name).suffix}")
            path.write_bytes(file.getvalue())
            with Alias(str(path), file.name).reading():
                read = read_class_file(path)
        for_boxes = replace(given, box_names=read.box_names or read.names)
        _save(source, for_boxes if question.is_about_boxes_alone else read)


def _name_values(key: str, names: Names) -> Names:
    table = [{"In the labels": str(value), "Class": name or ""} for value, name in names.items()]
    rows = st.data_editor(
        table, key=f"{key}-{hash(repr(table))}", disabled=["In the labels"], hide_index=True
    )
    typed = ((row["Class"] or "").strip() or None for row in rows)
    return dict(zip(names, typed, strict=True))


def _renamed(given: ClassFile, part: str, names: Names) -> ClassFile:
    """With these names for its masks' values or its boxes' ids. A class's settings follow it."""
    new = {name: names.get(value) for value, name in getattr(given, part).items()}
    given = (
        replace(given, box_names=names)
        if part == "box_names"
        else replace(given, names=names, encoding=None)
    )
    kept = {*given.names.values(), *given.box_names.values()}

    def now(name: str) -> str | None:
        return name if name in kept else new.get(name, name)

    renames = {key: target for name, target in given.renames.items() if (key := now(name))}
    dynamic = given.dynamic and frozenset(filter(None, map(now, given.dynamic)))
    return replace(given, renames=renames, dynamic=dynamic)


def _correct_names(source: str) -> None:
    given = datasets.answers(source)
    for part, labels in (("names", "labels"), ("box_names", "boxes")):
        if known := getattr(given, part):
            with st.expander(f"Edit the names that you gave the {labels}"):
                names = _name_values(f"edit-{source}-{part}", dict(sorted(known.items())))
                unchanged = names == known or not any(names.values())
                if st.button("Save the changes", key=f"save-{part}", disabled=unchanged):
                    _save(source, _renamed(given, part, names))


def map_classes(choices: Choices) -> None:
    if question := choices.dataset.question:
        ask_about_labels(choices.data, question)
    _match_to_models(choices)
    _correct_names(choices.data)


def _match_to_models(choices: Choices) -> None:
    dataset = choices.dataset
    tasks = [task for task in choices.tasks if dataset.classes(task)]
    if not tasks:
        return
    st.subheader("Classes", anchor=False)
    caption(
        "A class that no model has is not judged. Dynamic classes are calibrated on their own, "
        "if enough frames show them."
    )
    with st.spinner("Fetching the models"):
        models = {task: choices.source(task).identity.classes for task in tasks}
    table = _table(dataset, models)
    targets = [name for classes in models.values() for name in classes]
    rows = st.data_editor(
        table,
        key=f"classes-{choices.data}-{hash(repr(table))}",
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
            Scorer.of(choices.source(task), replace(dataset, renames=renames, dynamic=dynamic))
        _save(
            choices.data,
            replace(datasets.answers(choices.data), renames=renames, dynamic=dynamic),
        )


def offer_reset(source: str) -> None:
    with suppress(CpvizError):
        if (file := datasets.answers_file(source)).exists():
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
    write_class_file(datasets.answers_file(source), answers)
    st.rerun()
