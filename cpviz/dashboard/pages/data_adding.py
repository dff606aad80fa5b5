"""Bringing data in: a folder, an upload, KITTI, a model, or a saved calibration."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from cpviz.core.errors import CpvizError
from cpviz.core.links import FILE_NAMES, MODEL_NAMES, RULE_NAMES, join_prompts
from cpviz.dashboard.server import uploading
from cpviz.dashboard.server.hosting import Hosting
from cpviz.dashboard.server.jobs import Job
from cpviz.dashboard.server.upload_gate import allowance_mib, free_uploads, refused_files
from cpviz.dashboard.shell import go_to
from cpviz.dashboard.state import address, datasets
from cpviz.dashboard.state.background import start, watch
from cpviz.dashboard.widgets.messages import caption, notice, reporting
from cpviz.data.io.download import DOWNLOADS, LICENCE, download
from cpviz.evaluation.calibration_file import load_calibration

_MEGABYTE = 10**6


def add_data() -> None:
    ways: dict[str, Callable[[], None]] = {
        "Folder": _folder,
        "Upload": _upload,
        "KITTI": _kitti,
        "Model": _model,
        "Calibration": _calibration,
    }
    if Hosting.current().shared:
        del ways["Folder"], ways["KITTI"]
    for tab, way in zip(st.tabs(list(ways)), ways.values(), strict=True):
        with tab, reporting():
            way()


def list_uploads() -> None:
    """Each with a button that removes it. Nothing is opened, so nothing here can fail with it."""
    if uploads := datasets.uploads():
        st.subheader("Your uploads", anchor=False)
    for source in uploads:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            caption(datasets.label(source).removeprefix("Upload: "))
            st.button(
                "Remove",
                key=f"remove-{source}",
                on_click=_remove,
                args=(source,),
                icon=":material/delete:",
                type="tertiary",
                help="Delete this upload. Your notes are kept.",
            )


def _remove(source: str) -> None:
    uploading.discard(source)
    if address.read("data") == source:
        address.write(frame=None)
    address.write(**{name: None for name, value in address.whole().items() if value == source})


def _choose(source: str) -> None:
    address.write(data=source, frame=None)
    st.rerun()


def _folder() -> None:
    with st.form("folder", border=False):
        typed = st.text_input(
            "Path on this computer",
            key="path",
            placeholder="~/datasets/kitti",
            help="A dataset's folder at any level, a zip, a video, a picture or a COCO file.",
        )
        caption(
            "KITTI, Cityscapes, COCO, YOLO, VOC, pictures with masks, plain pictures and videos "
            "are recognised. The files are only read."
        )
        # File managers copy a path with quotes around it.
        if st.form_submit_button("Open", type="primary") and (path := typed.strip().strip("\"'")):
            _choose(str(Hosting.current().reach(path)))


def _uploader(label: str, name: str, **settings: Any) -> Any:
    """Each upload gets a new widget, since a widget cannot be emptied."""
    key, most = (
        f"{name}-{st.session_state.get('uploads', 0)}",
        allowance_mib(Hosting.current().shared),
    )
    return st.file_uploader(label, key=key, max_upload_size=most, **settings)


def _empty_uploaders() -> None:
    st.session_state["uploads"] = st.session_state.get("uploads", 0) + 1
    free_uploads()


def _upload() -> None:
    about = "A zip may hold a whole dataset with its labels."
    if files := _sent("", "Pictures, a video or a zip", about, "Open the upload"):
        source = uploading.keep_frames(files)
        _empty_uploaders()
        _choose(source)


def _model() -> None:
    caption(
        "Your own model, for the chosen data: a COCO results file, YOLO or KITTI rows with scores, "
        ".npy or .npz scores, or an ONNX file with its .toml settings. Add its classes.txt."
    )
    about = "A zip may hold a folder of predictions."
    if files := _sent("model-", "Predictions, an ONNX file or a zip", about, "Use the model"):
        source = uploading.keep_model(files)
        task = datasets.task_of_upload(source)
        assert task is not None
        _empty_uploaders()
        name = MODEL_NAMES[task]
        go_to("inspect", task=task, **{name: source, f"{name}_prompts": None})


def _sent(prefix: str, label: str, about: str, action: str) -> list[tuple[str, bytes]]:
    """Files or a folder, once the button is pressed."""
    files = _uploader(label, f"{prefix}files", accept_multiple_files=True, help=about) + _uploader(
        "Or a whole folder",
        f"{prefix}folder",
        accept_multiple_files="directory",
        help="With its subfolders.",
    )
    caption(
        f"Up to {allowance_mib(Hosting.current().shared):,} MB at a time, in all your tabs. Only "
        f"you see your uploads. They go after {uploading.KEPT_DAYS} days without use."
    )
    # Opening the rest would pass a part off as the whole.
    if refused := refused_files():
        notice(
            f"There was no room for {refused:,} of the files. Send less at a time, or try again "
            "when the server is less busy.",
            "warning",
        )
        st.button(
            "Start again",
            key=f"{prefix}again",
            on_click=_empty_uploaders,
            help="Empty the lists of files.",
        )
    pressed = st.button(action, type="primary", disabled=not files or refused > 0)
    return [(file.name, file.getvalue()) for file in files] if pressed else []


def _kitti() -> None:
    name = st.radio(
        "Part",
        list(DOWNLOADS),
        key="kitti-part",
        format_func=str.capitalize,
        captions=[f"{each.description}, {_size(each.size)}" for each in DOWNLOADS.values()],
        help="Semantics is the smallest part with labels for both tasks.",
    )
    notice(LICENCE, title="Licence.")
    if st.button("Accept the licence and download", type="primary", icon=":material/download:"):
        st.session_state["downloading"] = name
    if not (wanted := st.session_state.get("downloading")):
        return
    folder = datasets.downloads_dir()

    def work(job: Job[Path]) -> None:
        def report(done: int, total: int) -> None:
            stage = "Downloading MB" if done < total else "Checking and unpacking MB"
            job.progress(stage, done // _MEGABYTE, total // _MEGABYTE)

        job.value = download(wanted, folder, on_progress=report)

    run = start("download", f"KITTI {wanted}", ("download", wanted, folder), work, lasting=True)
    if run.job.finished:
        del st.session_state["downloading"]
        _choose(str(run.job.value))
    watch([run], seconds=0.5)


def _size(size: int) -> str:
    return f"{size / 1e9:.0f} GB" if size >= 1e9 else f"{size / _MEGABYTE:.0f} MB"


def _calibration() -> None:
    file = _uploader(
        "A saved calibration",
        "calibration",
        help="From `cpviz calibrate`, or from Export on the Inspect page.",
    )
    caption("The model, prompts, mode and rule are set to those that it was made for.")
    if not st.button("Use the calibration", type="primary", disabled=file is None):
        return
    source = uploading.keep_calibration(file.name, file.getvalue())
    path = datasets.locate(source)
    try:
        calibration = load_calibration(path)
        if (task := calibration.task) not in MODEL_NAMES:
            raise CpvizError(f"It is for {task}, which `cpviz predict` applies.")
    except CpvizError as error:
        uploading.discard(source)
        raise CpvizError(str(error).replace(str(path), file.name)) from error
    model, name = calibration.identity, MODEL_NAMES[task]
    settings = {FILE_NAMES[task]: source, RULE_NAMES[task]: calibration.method}
    # Only a model that cpviz loads itself can be found again by its name.
    if model.recipe:
        prompts = join_prompts(model.classes if model.prompted else ())
        settings |= {name: model.model, f"{name}_prompts": prompts, "mode": model.mode}
    address.write(alpha=calibration.alpha, **settings)
    _empty_uploaders()
    go_to("inspect")
