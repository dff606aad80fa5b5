from dataclasses import replace
import numpy as np, torch
from cpviz.core.geometry import box_iou
from cpviz.core.classes import VOID
KINDS = ("missing", "swapped", "misplaced")
def plant(labels, classes, seed, count=15):
    random, labels, planted = np.random.default_rng(seed), list(labels), {}
    judged = [np.flatnonzero(~each.ignored & (each.class_id != VOID)) for each in labels]
    frames = random.choice([at for at, each in enumerate(judged) if len(each)], count, False)
    for number, frame in enumerate(frames.tolist()):
        objects, at, kind = labels[frame], random.choice(judged[frame]), KINDS[number % 3]
        xyxy, class_id = objects.xyxy.copy(), objects.class_id.copy()
        keep = np.ones(len(objects), bool)
        if kind == "missing":
            keep[at] = False
        elif kind == "swapped":
            class_id[at] = (class_id[at] + random.integers(1, classes)) % classes
        else:
            size = np.tile(xyxy[at, 2:] - xyxy[at, :2], 2)
            while True:
                moved = xyxy[at] + size * (np.tile(random.uniform(-0.8, 0.8, 2), 2) + random.normal(0, 0.1, 4))
                if 0.1 < box_iou(torch.tensor(moved[None]), torch.tensor(xyxy[at][None])) < 0.5: break
            xyxy[at] = moved
        labels[frame] = replace(objects, xyxy=xyxy[keep], class_id=class_id[keep], ignored=objects.ignored[keep], occlusion=objects.occlusion[keep], distance_m=None)
        planted[frame] = kind
    return labels, planted
