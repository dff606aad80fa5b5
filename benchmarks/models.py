"""The four built-in models beside stock transformers, from a KITTI-sized picture to its result.

Weights are random and of full size, so no download is needed and no shortcut applies. The stock
side follows each model's page in the transformers docs: its processor, a float32 forward pass and
its post-processing.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers as hf

from benchmarks.timing import Row, best_time
from cpviz.core.choices import Mode, Task
from cpviz.core.classes import CITYSCAPES
from cpviz.models.adapters.dinov2_encoder import PATCH, patch_grid
from cpviz.models.adapters.pictures import IMAGENET_MEAN, IMAGENET_STD
from cpviz.models.inference.modes import SCHEDULES, predict
from cpviz.models.inference.runtime import pick_runtime
from cpviz.models.inference.tiling import tile_windows
from cpviz.models.loading import load_adapter
from cpviz.models.prompts import DETECTION_PROMPTS
from cpviz.models.recipe import Recipe
from cpviz.models.registry import find_weights
from tests.models import tiny

SIZE_HW = (375, 1242)
_IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_GPU_FRAMES = 64
_STOCK_GPU_BATCHES = (1, 4, 16, 32)
_SLOW_SECONDS = 1.0


@dataclass(frozen=True)
class Stock:
    model: Any
    parts: Sequence[Any]
    """What is saved beside the model."""
    prepare: Callable[[Sequence[np.ndarray]], Any]
    finish: Callable[[Any], object]


def _tiles(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    windows = tile_windows(SIZE_HW)
    return [frame[w.top : w.bottom, w.left : w.right] for frame in frames for w in windows]


def _detection(model: Any, images: Any, tokenizer: Any, processor_class: Any) -> Stock:
    processor = processor_class(images, tokenizer)

    def prepare(frames: Sequence[np.ndarray]) -> Any:
        tiles = _tiles(frames)
        text = [list(DETECTION_PROMPTS)] * len(tiles)
        return processor(images=tiles, text=text, return_tensors="pt")

    def finish(outputs: Any) -> object:
        # With random weights the usual thresholds would pass hundreds of boxes, to be decoded.
        return processor.post_process_grounded_object_detection(outputs, threshold=1.0)

    return Stock(model, (images, tokenizer), prepare, finish)


def clipseg() -> Stock:
    config = hf.CLIPSegConfig(
        vision_config={"patch_size": 16}, use_complex_transposed_convolution=True
    )
    images = hf.ViTImageProcessor(size={"height": 352, "width": 352}, **_IMAGENET)
    processor = hf.CLIPSegProcessor(images, tiny.clip_tokenizer())

    def prepare(frames: Sequence[np.ndarray]) -> Any:
        copies = [frame for frame in frames for _ in CITYSCAPES]
        text = list(CITYSCAPES) * len(frames)
        return processor(text=text, images=copies, padding=True, return_tensors="pt")

    return Stock(
        hf.CLIPSegForImageSegmentation(config),
        (images, processor.tokenizer),
        prepare,
        lambda outputs: outputs.logits.unflatten(0, (-1, len(CITYSCAPES))).softmax(1),
    )


def grounding_dino() -> Stock:
    model = hf.GroundingDinoForObjectDetection(hf.GroundingDinoConfig())
    images = hf.GroundingDinoImageProcessor()
    return _detection(model, images, tiny.bert_tokenizer(), hf.GroundingDinoProcessor)


def owlvit() -> Stock:
    model, tokenizer = hf.OwlViTForObjectDetection(hf.OwlViTConfig()), tiny.clip_tokenizer()
    tokenizer.model_max_length = model.config.text_config.max_position_embeddings
    return _detection(model, hf.OwlViTImageProcessor(), tokenizer, hf.OwlViTProcessor)


def dinov2() -> Stock:
    """The backbone alone: the head and its upsampling are charged to cpviz only."""
    config = hf.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14)
    height, width = (cells * PATCH for cells in patch_grid(*SIZE_HW))
    images = hf.BitImageProcessor(
        size={"height": height, "width": width}, do_center_crop=False, **_IMAGENET
    )
    prepare = partial(images, return_tensors="pt")
    return Stock(hf.Dinov2Model(config), (images,), prepare, lambda outputs: outputs)


MODELS = {
    "CLIPSeg, 19 prompts": (clipseg, Task.SEGMENTATION, (Mode.VANILLA, Mode.MC_DROPOUT)),
    "Grounding DINO": (grounding_dino, Task.DETECTION, (Mode.VANILLA, Mode.MC_DROPOUT)),
    "OWL-ViT": (owlvit, Task.DETECTION, (Mode.VANILLA,)),
    "DINOv2": (dinov2, Task.SEGMENTATION, (Mode.VANILLA,)),
}


def _seconds(work: Callable[[], object]) -> float:
    warm_up = best_time(work, 1)
    return best_time(work, 1 if warm_up > _SLOW_SECONDS else 3)


@torch.no_grad()
def _time_stock(
    stock: Stock, frames: Sequence[np.ndarray], device: torch.device
) -> tuple[float, str]:
    """Seconds a frame at the best batch size, and a note."""
    model = stock.model.to(device).eval()

    def whole(count: int) -> float:
        def work() -> object:
            return stock.finish(model(**stock.prepare(frames[:count]).to(device)))

        return _seconds(work) / count

    def forward(count: int) -> float:
        return _seconds(partial(model, **stock.prepare(frames[:count]).to(device))) / count

    if device.type != "cuda":
        return whole(1), ""
    times, forward_times = {}, []
    for count in _STOCK_GPU_BATCHES:
        try:
            times[count] = whole(count)
            forward_times.append(forward(count))
        except torch.OutOfMemoryError:
            break
    best = min(times, key=times.__getitem__)
    alone = min(forward_times) * 1000
    return times[best], f"stock is best at batch {best}, its forward pass alone {alone:.3g} ms"


def measure(name: str, every_form: bool) -> Iterator[Row]:
    build, task, modes = MODELS[name]
    runtime = pick_runtime()
    count = _GPU_FRAMES if runtime.device.type == "cuda" else 1
    frames = [tiny.picture(*SIZE_HW, seed) for seed in range(count)]
    torch.manual_seed(0)
    stock = build()
    with tempfile.TemporaryDirectory() as folder:
        for part in (stock.model, *stock.parts):
            part.save_pretrained(folder)
        stock_seconds, stock_note = _time_stock(stock, frames, runtime.device)
        del stock
        for dtype in dict.fromkeys((runtime.dtype, torch.float32 if every_form else runtime.dtype)):
            adapter = load_adapter(
                find_weights(task, folder), replace(runtime, dtype=dtype), Recipe()
            )
            for mode in modes if every_form else modes[:1]:
                seconds = _seconds(partial(predict, adapter, frames, mode, range(count))) / count
                passes = SCHEDULES[mode].dropout_passes or 1
                notes = (
                    f"{1 / seconds:.3g} frames a second",
                    stock_note if passes == 1 else f"one timed stock pass × {passes}",
                )
                yield Row(
                    f"{name}, {mode}, {str(dtype).removeprefix('torch.')}",
                    "stock transformers" if passes == 1 else f"{passes} stock passes",
                    stock_seconds * passes,
                    seconds,
                    "; ".join(filter(None, notes)),
                )


def run(every_form: bool = True) -> Iterator[Row]:
    """`every_form` adds float32 and MC dropout."""
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    for name in MODELS:
        yield from measure(name, every_form)
