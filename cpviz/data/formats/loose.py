"""Files without label files: pictures, class folders and videos."""

from collections.abc import Sequence
from pathlib import Path

from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import FrameFiles, file_entries, frame_names, printable
from cpviz.data.found import Found, Request
from cpviz.data.io.folders import Folder
from cpviz.data.io.video import VIDEO_SUFFIXES, video_entries


def find_loose(root: Folder) -> Found | None:
    """All pictures below a folder or, if it has none, all videos."""
    if steps := root.preferred_steps():
        return find_loose(Folder(root.path.joinpath(*steps)))
    if len(root.folders) == 1 and not root.images and (below := find_loose(root.folders[0])):
        return below
    if images := root.all_files():
        return pictures(root, images)
    files = root.all_files(VIDEO_SUFFIXES)
    return videos(root, files) if files else None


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
