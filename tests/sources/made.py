"""Small labelled data, and a made-up detector's results for it in every form."""

import json

import numpy as np
import PIL.Image

from tests.streets import photo

CLASSES = ("car", "person", "bus")
WIDTH, HEIGHT = 320, 240


def scene(number):
    """Objects as (class, xywh), far apart, and detections as (class, xywh, score)."""
    random = np.random.default_rng(number)
    objects, detections = [], []
    for left in (10, 110, 210)[: random.integers(1, 4)]:
        kind, box = int(random.integers(3)), [left, int(random.integers(20, 160)), 60, 50]
        objects.append((kind, box))
        for _ in range(random.integers(1, 4)):
            near = (box + random.normal(0, 5, 4)).round(1).tolist()
            guess = kind if random.random() < 0.9 else (kind + 1) % 3
            detections.append((guess, near, round(random.uniform(0.01, 1), 3)))
    return objects, detections


def write_pictures(folder, numbers, size=(WIDTH, HEIGHT)):
    folder.mkdir(parents=True)
    for number in numbers:
        PIL.Image.fromarray(photo(number)).resize(size).save(folder / f"{number:06d}.jpg")
    return folder


def write_coco(folder, count=40):
    """Its ids are neither the frames' numbers nor the classes' places."""
    write_pictures(folder / "images", range(count))
    images = [
        {"id": 500 + at, "file_name": f"{at:06d}.jpg", "width": WIDTH, "height": HEIGHT}
        for at in range(count)
    ]
    rows = [
        {"image_id": 500 + at, "category_id": 7 + kind, "bbox": box, "area": 3000, "iscrowd": 0}
        for at in range(count)
        for kind, box in scene(at)[0]
    ]
    labels = {
        "images": images,
        "annotations": [{"id": at, **row} for at, row in enumerate(rows, 1)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(CLASSES, 7)],
    }
    (folder / "annotations.json").write_text(json.dumps(labels))
    return folder


def write_yolo(folder, count=40):
    write_pictures(folder / "images", range(count))
    texts = (yolo_text((kind, box, "") for kind, box in scene(at)[0]) for at in range(count))
    write_texts(folder / "labels", texts)
    return with_classes(folder)


def results(numbers=range(40), first_image=0, first_class=0):
    return [
        {
            "image_id": first_image + at,
            "category_id": first_class + kind,
            "bbox": box,
            "score": score,
        }
        for at in numbers
        for kind, box, score in scene(at)[1]
    ]


def write_results(folder, rows, classes=CLASSES):
    folder.mkdir(exist_ok=True)
    (folder / "results.json").write_text(json.dumps(rows))
    return (with_classes(folder, classes) if classes else folder) / "results.json"


def yolo_text(rows):
    return "".join(
        f"{kind} {(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} {w / WIDTH} {h / HEIGHT} {score}\n"
        for kind, (x, y, w, h), score in rows
    )


def kitti_text(rows):
    return "".join(
        f"{CLASSES[kind]} -1 -1 -10 {x} {y} {x + w} {y + h} -1 -1 -1 -1 -1 -1 -10 {score}\n"
        for kind, (x, y, w, h), score in rows
    )


def write_texts(folder, texts):
    folder.mkdir(parents=True)
    for number, text in enumerate(texts):
        (folder / f"{number:06d}.txt").write_text(text)
    return folder


def write_rows(folder, form=yolo_text, count=40):
    return write_texts(folder, (form(scene(at)[1]) for at in range(count)))


def with_classes(folder, classes=CLASSES):
    (folder / "classes.txt").write_text("\n".join(classes) + "\n")
    return folder
