"""Real weights, from one KITTI-sized picture to its prediction.

The default models run beside the stock ones on OpenVINO, with its default settings and the same
head or merging. Other transformers models run beside cpviz on PyTorch.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers as hf
from torch import Tensor, nn
from torch.nn.functional import layer_norm

import cpviz
from benchmarks.timing import Row, best_time
from cpviz.core.choices import Mode, Task
from cpviz.data.layouts import open_dataset
from cpviz.models.adapters.boxes import corners
from cpviz.models.adapters.dinov2_encoder import PATCH, patch_grid
from cpviz.models.adapters.pretrained import load_pretrained
from cpviz.models.inference.compiled import openvino
from cpviz.models.inference.modes import predict
from cpviz.models.inference.polishing import merge_polished
from cpviz.models.inference.runtime import pick_runtime
from cpviz.models.inference.tiling import from_tiles, tile_windows
from cpviz.models.inference.tracing import convert
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import PLAIN, usual_recipe
from cpviz.models.registry import BUILT_IN, Weights, find_weights

_CPU = torch.device("cpu")
_ROUNDS = 10
_BATCH = 2
_FEW_FRAMES, _MANY_FRAMES = 10, 90
_OTHERS = [
    *((Task.CLASSIFICATION, name) for name in BUILT_IN[Task.CLASSIFICATION]),
    (Task.DETECTION, "facebook/detr-resnet-50"),
]

Work = Callable[[], object]
Stock = tuple[Callable[[], Tensor], Callable[[Tensor], object], Callable[[Tensor], object]]
"""Its image processor, its encoder alone, and all that follows the processor."""


class _Holder(nn.Module):
    def __init__(self, model: nn.Module, forward: Callable[[Tensor], tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.model, self._forward = model, forward

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self._forward(pixels)


def _on_openvino(module: nn.Module, example: Tensor) -> Callable[[Tensor], list[Tensor]]:
    graph = convert(module, [example], [list(example.shape)])
    request = openvino().Core().compile_model(graph, "CPU").create_infer_request()
    return lambda pixels: [
        torch.from_numpy(each)
        for each in request.infer([pixels.numpy()], share_inputs=True).to_tuple()
    ]


def _stock_dinov2(weights: Weights, image: np.ndarray) -> Stock:
    assert weights.head
    folder, head, grid = (
        weights.checkpoint.folder,
        weights.head.network,
        patch_grid(*image.shape[:2]),
    )
    size = {"height": grid[0] * PATCH, "width": grid[1] * PATCH}
    processor = hf.BitImageProcessorPil.from_pretrained(folder, size=size, do_center_crop=False)
    model = load_pretrained(hf.Dinov2Model, folder, _CPU)

    def prepare() -> Any:
        return processor(image, return_tensors="pt").pixel_values

    def forward(pixels: Tensor) -> tuple[Tensor]:
        taps = model(pixels, output_hidden_states=True).hidden_states[3::3]
        return (torch.cat([layer_norm(tap[:, 1:], [model.config.hidden_size]) for tap in taps], 2),)

    encode = _on_openvino(_Holder(model, forward), prepare())

    def finish(pixels: Tensor) -> object:
        return head(head.prepare(encode(pixels)[0].unflatten(1, grid), pixels))

    return prepare, encode, finish


def _stock_owlvit(weights: Weights, image: np.ndarray) -> Stock:
    folder, windows = weights.checkpoint.folder, tile_windows(image.shape[:2])
    processor = hf.OwlViTImageProcessorPil.from_pretrained(folder)
    model = load_pretrained(hf.OwlViTForObjectDetection, folder, _CPU)
    text = hf.CLIPTokenizer.from_pretrained(folder)(
        weights.classes, padding=True, return_tensors="pt"
    )
    queries = model.owlvit.get_text_features(**text).pooler_output[None]

    def prepare() -> Any:
        tiles = [image[each.top : each.bottom, each.left : each.right] for each in windows]
        return processor(tiles, return_tensors="pt").pixel_values

    def forward(pixels: Tensor) -> tuple[Tensor, Tensor]:
        grid = model.image_embedder(pixels)[0]
        patches = grid.flatten(1, 2)
        return model.box_predictor(patches, grid), model.class_predictor(patches, queries)[0]

    def finish(pixels: Tensor) -> object:
        boxes, logits = detect(pixels)
        candidates = from_tiles(corners(boxes), logits.sigmoid(), windows)
        return merge_polished(*candidates, image.shape[:2])

    detect = _on_openvino(_Holder(model, forward), prepare())
    return prepare, detect, finish


def _in_turns(*works: Work, rounds: int = _ROUNDS) -> list[float]:
    """The best time of each, so that a busy moment costs all alike."""
    times = [[best_time(work, 2) for work in works] for _ in range(rounds)]
    return np.min(times, 0).tolist()


def _default_model(name: str, task: Task, stock: Any, image: np.ndarray) -> Iterator[Row]:
    weights, recipe = find_weights(task, name), usual_recipe(name)
    prepare, encode, finish = stock(weights, image)
    fast, plain = (load_adapter(weights, pick_runtime("cpu"), each) for each in (recipe, PLAIN))
    theirs, encoded, ours, batch, unhurried = _in_turns(
        lambda: finish(prepare()),
        partial(encode, prepare()),
        partial(predict, fast, [image], Mode.VANILLA, [0], recipe=recipe),
        partial(predict, fast, [image] * _BATCH, Mode.VANILLA, range(_BATCH), recipe=recipe),
        partial(predict, plain, [image], Mode.VANILLA, [0]),
    )
    note = f"in pairs {batch / _BATCH * 1000:.0f} ms; without shortcuts {unhurried * 1000:.0f} ms"
    yield Row(name, "stock on OpenVINO", theirs, ours, note)
    if real := os.environ.get("CPVIZ_TEST_DATA"):
        further = _further_frame(Path(real) / "kitti_semantics", task)
        yield Row(f"{name}, `evaluate` for each further frame", "its encoder", encoded, further)


def _further_frame(data: Path, task: Task) -> float:
    def seconds(limit: int) -> float:
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, CPVIZ_CACHE=empty):
            return best_time(partial(cpviz.evaluate, data, task, limit=limit), 1)

    seconds(_FEW_FRAMES)
    return (seconds(_MANY_FRAMES) - seconds(_FEW_FRAMES)) / (_MANY_FRAMES - _FEW_FRAMES)


def _other_model(task: Task, name: str, image: np.ndarray) -> Row:
    runtimes = replace(pick_runtime("cpu"), openvino=False), pick_runtime("cpu")
    adapters = (load_adapter(find_weights(task, name), runtime, PLAIN) for runtime in runtimes)
    works = (partial(predict, adapter, [image], Mode.VANILLA, [0]) for adapter in adapters)
    theirs, ours = _in_turns(*works, rounds=2 if task is Task.DETECTION else _ROUNDS)
    return Row(name, "cpviz on PyTorch", theirs, ours)


def run() -> Iterator[Row]:
    image = open_dataset("generated").entries[0].load().image
    with torch.no_grad():
        yield from _default_model("dinov2", Task.SEGMENTATION, _stock_dinov2, image)
        yield from _default_model("owlvit", Task.DETECTION, _stock_owlvit, image)
    for task, name in _OTHERS:
        yield _other_model(task, name, image)
