"""Batches that suit the device, and shrink when it runs out of memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch

from cpviz.core.errors import CpvizError, is_out_of_memory
from cpviz.models.adapter import Adapter, Runtime
from cpviz.models.inference.compiled import lanes

Job = TypeVar("Job")
Result = TypeVar("Result")

_LARGEST_BATCH = 32
_BYTES_A_PICTURE = 1 << 30
_lowered: WeakKeyDictionary[Adapter, int] = WeakKeyDictionary()


def batch_size(adapter: Adapter) -> int:
    """How many pictures the adapter is given at once."""
    return _lowered.get(adapter) or _first_batch_size(adapter.runtime)


def _first_batch_size(runtime: Runtime) -> int:
    device = runtime.device
    if runtime.openvino:
        return lanes()
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
        return max(1, min(memory // _BYTES_A_PICTURE, _LARGEST_BATCH))
    # One picture already keeps a CPU busy, and its activations stay in the cache.
    return 1 if device.type == "cpu" else 4


def in_batches(
    adapter: Adapter, jobs: Sequence[Job], work: Callable[[Sequence[Job]], Sequence[Result]]
) -> Iterator[Result]:
    """The result of each job, in order. `work` may be called again for a batch that did not fit."""
    done = 0
    while done < len(jobs):
        batch = jobs[done : done + batch_size(adapter)]
        try:
            results = work(batch)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise CpvizError(
                    f"The device {adapter.runtime.device} has too little free memory for one "
                    "picture. Close other programs, or choose another model or device."
                ) from error
            _lowered[adapter] = len(batch) // 2
            continue
        done += len(batch)
        yield from results
