"""Files without label files: pictures, class folders and videos."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cpviz.core.errors import CpvizError
from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FrameFiles, file_entries, frame_names, printable
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import Folder
from cpviz.data.io.images import IMAGE_SUFFIXES
from cpviz.data.io.video import VIDEO_SUFFIXES, VideoEntry, video_entries

_MEDIA = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)


def loose_root(folder: Folder) -> Folder:
    """Below any folders that only lead there, and in one split."""
    if steps := folder.preferred_steps():
        return loose_root(folder.below(*steps))
    if len(folder.folders) == 1 and not folder.files(_MEDIA):
        return loose_root(folder.folders[0])
    return folder


def find_loose(root: Folder) -> Found | None:
    """All pictures and videos below a folder."""
    images, clips = root.all_files(), root.all_files(VIDEO_SUFFIXES)
    if not images:
        return videos(root, clips) if clips else None
    photos = pictures(root, images)

    def read(request: Request) -> Dataset:
        dataset = photos.read(request)
        return _with_videos(dataset, clips, root.path) if clips else dataset

    return replace(photos, read=read)


def _with_videos(photos: Dataset, clips: Sequence[Path], root: Path) -> Dataset:
    taken = {entry.name for entry in photos.entries}
    taken_folders = {name.rpartition("/")[0] for name in taken}
    entries: list[VideoEntry] = []
    notes, companions = [], 0
    for clip, name in zip(clips, frame_names(clips, root), strict=True):
        if name in taken and clip.suffix.lower() == ".mov":
            companions += 1
            continue
        try:
            entries += video_entries(clip, name + clip.suffix * (name in taken_folders))
        except CpvizError as error:
            notes.append(f"A video is left out. {error}")
    if companions:
        notes.append(f"The clips of Live Photos are left out: {companions:,}.")
    layout = f"{photos.layout}, video" if entries else photos.layout
    return replace(photos, layout=layout, entries=(*photos.entries, *entries)).noting(*notes[-3:])


def pictures(root: Folder, images: Sequence[Path]) -> Found:
    """Pictures in two or more subfolders take the subfolder's name as their class."""

    def read(request: Request) -> Dataset:
        steps = (image.parts[len(root.path.parts) :] for image in images)
        folders = [printable(first) if rest else None for first, *rest in steps]
        names = sorted({name for name in folders if name})
        classes = tuple(names) if len(names) > 1 else ()
        index: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
        found = [
            FrameFiles(image, image_class=index.get(folder))
            for image, folder in zip(images, folders, strict=True)
        ]
        layout = "Class folders" if classes else "Images"
        return Dataset(request.name, layout, file_entries(found, root.path), image_classes=classes)

    return Found(root, [], read, takes_class_list=False)


def videos(root: Folder, files: Sequence[Path]) -> Found:
    def read(request: Request) -> Dataset:
        named = zip(files, frame_names(files, root.path), strict=True)
        entries = tuple(entry for file, name in named for entry in video_entries(file, name))
        return Dataset(request.name, "Video", entries)

    return Found(root, [], read, takes_class_list=False)
