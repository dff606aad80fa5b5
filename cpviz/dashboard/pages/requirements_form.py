"""Editing, saving and loading a file of requirements. It is kept in the address."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from cpviz.analysis.requirements.file import Requirement, RequirementsFile
from cpviz.core.choices import Difficulty, Mode, Task
from cpviz.core.classes import VOID, match_classes
from cpviz.core.errors import CpvizError, quoted
from cpviz.dashboard.server.hosting import TASKS, Hosting
from cpviz.dashboard.server.upload_gate import free_uploads
from cpviz.dashboard.state import address, datasets, models
from cpviz.dashboard.state.choices import Choices
from cpviz.dashboard.widgets.messages import notice
from cpviz.data.layouts import GENERATED
from cpviz.scoring.labelling import Labelling
from cpviz.weather import KINDS, SEVERITIES

CHOSEN = "requirement"
_MOST_CHARACTERS = 12_000
"""What an address can hold."""
_SHARE = {"min_value": 0.0, "max_value": 1.0, "step": 0.01}
_COVERAGE = {"coverage": ("Found, at least", _SHARE, "The share of all that it is about.")}
_NUMBERS: dict[Task, dict[str, tuple[str, dict[str, Any], str]]] = {
    Task.SEGMENTATION: _COVERAGE
    | {"max_abstained": ("Abstained, at most", _SHARE, "The share of a frame, for these classes.")},
    Task.DETECTION: _COVERAGE
    | {
        "max_false_boxes": ("False boxes, at most", {"step": 0.5}, "Of these classes, a frame."),
        "iou": ("IoU", _SHARE, "The overlap at which a box finds an object."),
        "max_distance_m": ("Within, in m", {"step": 5.0}, "KITTI's labels have distances."),
        "min_height_px": ("Least height, in px", {"step": 5.0}, "In the pixels of the file."),
        "max_objects": (
            "Largest crowd",
            {"step": 1},
            "The most such objects that a frame can hold. Empty is 10 more than any here holds.",
        ),
    },
}


def judged_classes(choices: Choices, task: Task) -> list[str]:
    labelling = Labelling.of(choices.source(task).identity, choices.dataset)
    return [labelling.classes[at] for at in sorted(set(labelling.class_map) - {VOID})]


def current_file(choices: Choices, task: Task) -> RequirementsFile:
    """Only its requirements and its confidence count. The sidebar decides the rest."""

    def parse(text: str) -> RequirementsFile:
        try:
            file = RequirementsFile.parse(text.encode(), "The link")
        except CpvizError as error:
            raise ValueError(text) from error
        if file.task is not task:
            raise ValueError(text)
        return file

    classes, cost = judged_classes(choices, task), list(_NUMBERS[task])[1]
    limit: dict[str, Any] = {cost: 3 if task is Task.DETECTION else 0.2}
    found = match_classes(["person", "car"], classes)
    starters = tuple(
        Requirement(name, (classes[at],), coverage=coverage, **limit)
        for name, coverage, at in zip(("People", "Cars"), (0.9, 0.7), found, strict=True)
        if at != VOID
    )
    starters = starters or (Requirement("Every class", coverage=0.8, **limit),)
    return address.parsed(f"{task}_requirements", RequirementsFile("-", task, starters), parse)


def _keep(file: RequirementsFile, chosen: int = 0) -> None:
    text = RequirementsFile("-", file.task, file.require, confidence=file.confidence).text()
    RequirementsFile.parse(text.encode(), "The form")
    if len(text) > _MOST_CHARACTERS:
        raise CpvizError("These requirements are too long for the page. Use `cpviz check`.")
    address.write(**{f"{file.task}_requirements": text, CHOSEN: chosen or None}, page=None)


def _for_the_command_line(choices: Choices, file: RequirementsFile) -> RequirementsFile:
    """A shared server's paths mean nothing on a visitor's machine, so it gives names."""
    shared, model = Hosting.current().shared, str(choices.models[file.task])
    if choices.data in GENERATED:
        data = choices.data
    elif shared or choices.data.startswith(datasets.UPLOAD):
        data = choices.dataset.name
    else:
        data = str(datasets.locate(choices.data))
    if isinstance(uploaded := choices.models[file.task], models.Uploaded):
        model = uploaded.path.name
    elif shared:
        model = Path(model).name if Path(model).is_absolute() else model
    elif Path(model).exists():
        model = str(Path(model).absolute())
    answers = datasets.answers_file(choices.data)
    return replace(
        file,
        data=data,
        model=model,
        prompts=choices.prompts[file.task],
        mode=None if choices.mode is Mode.VANILLA else choices.mode,
        difficulty=None if choices.difficulty is Difficulty.MODERATE else choices.difficulty,
        class_file=None if shared else str(answers) if answers.exists() else _lent(choices),
        limit=choices.limit,
    )


def _lent(choices: Choices) -> str | None:
    hosting = Hosting.current()
    listed = choices.data not in GENERATED and hosting.data == (datasets.locate(choices.data),)
    return str(hosting.class_file) if listed and hosting.class_file else None


def file_buttons(choices: Choices, file: RequirementsFile) -> None:
    st.download_button(
        "Save the file",
        _for_the_command_line(choices, file).text(),
        "requirements.toml",
        help="`cpviz check requirements.toml` then gives these verdicts, and an exit code for CI.",
        on_click="ignore",
        icon=":material/download:",
        type="tertiary",
    )
    with st.popover("Load a file", icon=":material/upload:", type="tertiary"):
        key = f"requirements-file-{st.session_state.get('requirements_loaded', 0)}"
        st.file_uploader(
            "A file of requirements", key=key, max_upload_size=1, on_change=_load, args=(key,)
        )


def _load(key: str) -> None:
    # A slow browser can name the file again after it was loaded and freed.
    if not isinstance(upload := st.session_state[key], UploadedFile):
        return
    st.session_state["requirements_loaded"] = st.session_state.get("requirements_loaded", 0) + 1
    try:
        file = RequirementsFile.parse(upload.getvalue(), upload.name)
        if file.task not in TASKS or not models.offered(Hosting.current(), file.task):
            raise CpvizError(f"This page does not offer {file.task}. Use `cpviz check`.")
        _keep(file)
        address.write(task=file.task)
        said = (
            f"Loaded {upload.name}, which is about {quoted(file.data)}. This page checks the data "
            "and the model of the sidebar, with its settings."
        )
        st.session_state["requirements_said"] = said, "info"
    except CpvizError as error:
        st.session_state["requirements_said"] = str(error), "error"
    free_uploads()


def say_what_happened() -> None:
    if said := st.session_state.get("requirements_said"):
        notice(*said)


def show_form(choices: Choices, file: RequirementsFile, chosen: int) -> None:
    asked, prefix = file.require[chosen], f"require-{hash(file)}-{chosen}-"
    fields = _NUMBERS[file.task]

    def change(require: list[Requirement], shown: int, **settings: Any) -> None:
        st.session_state["requirements_said"] = None
        try:
            _keep(replace(file, require=tuple(require), **settings), shown)
        except CpvizError as error:
            st.session_state["requirements_said"] = str(error), "error"

    def apply() -> None:
        typed = {name: st.session_state[prefix + name] for name in ("name", "weather", *fields)}
        classes = tuple(st.session_state[f"{prefix}classes"]) or None
        require = list(file.require)
        require[chosen] = Requirement(classes=classes, **typed)
        change(require, chosen, confidence=st.session_state[f"{prefix}confidence"])

    with st.form(f"{prefix}form"):
        name, classes, weather = st.columns(3)
        name.text_input("Name", asked.name, key=f"{prefix}name", help="What the verdict is called.")
        classes.multiselect(
            "Classes",
            list(dict.fromkeys([*judged_classes(choices, file.task), *(asked.classes or ())])),
            asked.classes,
            key=f"{prefix}classes",
            placeholder="All",
            help="Requirements that share a class share its threshold.",
        )
        simulated = [f"{kind}:{severity}" for kind in KINDS for severity in SEVERITIES]
        offered = [*choices.dataset.conditions, *simulated * (not choices.source(file.task).fixed)]
        weathers = list(dict.fromkeys([None, *offered, asked.weather]))
        weather.selectbox(
            "Weather",
            weathers,
            weathers.index(asked.weather),
            format_func=lambda each: each or "As it is",
            key=f"{prefix}weather",
            help="A real condition chooses its frames. One with a severity is simulated on all.",
        )
        cells = [cell for _ in range(0, len(fields), 3) for cell in st.columns(3)]
        for cell, (field, (label, settings, meaning)) in zip(cells, fields.items(), strict=False):
            value, kind = getattr(asked, field), type(settings["step"])
            cell.number_input(
                label,
                value=None,
                key=_preset(prefix + field, None if value is None else kind(value)),
                format="%g" if kind is float else None,
                placeholder={"iou": "0.5", "max_objects": "Automatic"}.get(field, "Any"),
                help=meaning,
                **settings,
            )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            confidences = sorted({0.8, 0.9, 0.95, 0.99, file.confidence})
            st.selectbox(
                "Confidence",
                confidences,
                confidences.index(file.confidence),
                format_func=lambda each: f"{each * 100:g}%",
                key=f"{prefix}confidence",
                width=110,
                help="That all the requirements which are met hold together.",
            )
            st.form_submit_button("Check", type="primary", on_click=apply)
            taken = {each.name for each in file.require}
            names = (
                f"Requirement {number + 1}" for number in range(len(taken), 2 * len(taken) + 1)
            )
            new = Requirement(next(each for each in names if each not in taken), coverage=0.8)
            st.form_submit_button(
                "Add another", on_click=change, args=([*file.require, new], len(taken))
            )
            others = [each for each in file.require if each is not asked]
            st.form_submit_button("Remove", on_click=change, args=(others, 0), disabled=not others)


def _preset(key: str, value: float | None) -> str:
    """A number input can be emptied only if it has no default."""
    st.session_state.setdefault(key, value)
    return key
