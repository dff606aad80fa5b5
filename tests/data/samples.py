"""Small datasets that the tests write for themselves."""

import io
import zipfile

import numpy as np
import PIL.Image

from cpviz.data.dataset import Dataset
from cpviz.data.file_entries import labelled_tasks
from cpviz.data.layouts import open_dataset
from cpviz.data.memory import MemoryEntry

WIDTH, HEIGHT = 160, 96


def picture(seed=0, size_wh=(WIDTH, HEIGHT)):
    """Smooth blobs, as lossy formats keep them."""
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 20, 3), np.uint8)
    return np.array(PIL.Image.fromarray(coarse).resize(size_wh, PIL.Image.Resampling.BICUBIC))


def save(path, content=None, **options):
    """Write text, bytes, an array or a Pillow image. The default is a picture."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = picture() if content is None else content
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif isinstance(content, np.ndarray):
        PIL.Image.fromarray(content).save(path, **options)
    else:
        content.save(path, **options)
    return path


def save_all(root, files):
    for name, content in files.items():
        save(root / name, content)
    return root


def png_bytes(seed=0):
    file = io.BytesIO()
    PIL.Image.fromarray(picture(seed)).save(file, "PNG")
    return file.getvalue()


def zip_bytes(files, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def stripes(*values, dtype=np.uint8):
    """A mask of equal upright stripes, from ids or from colours."""
    row = np.repeat(np.array(values, dtype), WIDTH // len(values), axis=0)
    return np.stack([row] * HEIGHT)


def kitti_row(kind="Car", xyxy=(10, 20, 60, 70), truncation=0, occlusion=0):
    corners = " ".join(map(str, xyxy))
    return f"{kind} {truncation} {occlusion} -1.5 {corners} 1.5 1.6 3.9 1 2 20 0.1\n"


def kitti_object(root, *labels):
    """One frame for each label text; None has no label file."""
    for number, text in enumerate(labels):
        save(root / f"training/image_2/{number:06d}.png", picture(number))
        if text is not None:
            save(root / f"training/label_2/{number:06d}.txt", text)
    return root


def first_frame(path, **options):
    return open_dataset(path, **options).entries[0].load()


def named_boxes(dataset, index=0):
    """(class, corners, ignored) for each object of a frame."""
    objects = dataset.entries[index].load().objects
    names = [dataset.object_classes[class_id] for class_id in objects.class_id]
    corners = objects.xyxy.astype(float).round(2).tolist()
    return list(zip(names, corners, objects.ignored.tolist(), strict=True))


def dataset_from_frames(frames, name="frames", sequence=None, **classes):
    tasks = (labelled_tasks(each.mask, each.objects, each.image_class) for each in frames)
    entries = tuple(
        MemoryEntry(frame.name, own, sequence, position, frame)
        for position, (frame, own) in enumerate(zip(frames, tasks, strict=True))
    )
    return Dataset(name, "Frames in memory", entries, **classes)
