"""Running a network on OpenVINO, and keeping what it compiled."""

import functools
import importlib
import logging
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cpviz.core.file_hashes import file_hash
from cpviz.core.storage import cache_dir
from cpviz.core.store import Store, cache_key
from cpviz.models.adapter import Runtime

Network = Callable[..., Sequence[Tensor]]
"""Its inputs and outputs are float32, and each starts with the batch."""

ROUNDING = 0.15
"""More than half precision changes an output, as a share of its mean size."""
FEWEST_WEIGHTS = 5 * 10**5
"""Compiling a smaller network would cost more time than it saves."""

_TELEMETRY = "openvino_telemetry"
_CACHE_BYTES = 2e9
_PRECISIONS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
_log = logging.getLogger(__name__)


@functools.cache
def openvino() -> Any:
    """The only way in which cpviz may import OpenVINO, whose plain import reports to Google."""
    # With this entry the reporting package cannot be imported, and OpenVINO takes its own stub.
    earlier = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    finally:
        sys.modules.pop(_TELEMETRY, None)
        if earlier:
            sys.modules[_TELEMETRY] = earlier


@functools.cache
def _core() -> Any:
    return openvino().Core()


def cpu_capabilities() -> list[str]:
    return list(_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"))


def lanes() -> int:
    """How many pictures a graph works on at once."""
    return min(2, torch.get_num_threads())


def worth_compiling(runtime: Runtime, weights: int) -> bool:
    return runtime.openvino and weights >= FEWEST_WEIGHTS


def cached(identity: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gave earlier for this identity and this code, or else now."""
    store = Store(cache_dir() / "models", _CACHE_BYTES)
    key = cache_key(identity, _code_hashes())
    if (content := store.get(key)) is None:
        store.put(key, content := make())
    return content


@functools.cache
def _code_hashes() -> list[str]:
    return [file_hash(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))]


def compiled(
    identity: object,
    build: Callable[[], Any],
    dtype: torch.dtype,
    reference: Network,
    trials: Sequence[Sequence[Tensor]],
    tolerance: float = ROUNDING,
) -> Network | None:
    """The graph that `build` gives, or None unless it does what `reference` does on the trials.

    The answer is cached under `identity`, which must tell this graph from all others.
    """
    core = _core()
    made: list[Network] = []

    def compile_and_check() -> bytes:
        try:
            model = core.compile_model(build(), "CPU", _settings(dtype))
            graph = _Graph(content := model.export_model().getvalue(), dtype, model)
            for inputs in trials:
                _require_agreement(graph(*inputs), reference(*inputs), tolerance)
        except Exception as error:  # PyTorch takes over, and reports a fault of the model's own.
            cause = str(error).strip().partition("\n")[0]
            _log.warning("Part of this model stays on PyTorch, as OpenVINO failed: %s", cause)
            return b""
        made.append(graph)
        return content

    machine = core.get_property("CPU", "FULL_DEVICE_NAME"), cpu_capabilities()
    content = cached((identity, dtype, openvino().__version__, machine), compile_and_check)
    if made or not content:
        return made[0] if made else None
    return _Graph(content, dtype)


def _settings(dtype: torch.dtype) -> dict[str, Any]:
    return {
        "INFERENCE_PRECISION_HINT": _PRECISIONS[dtype],
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        # Pinned threads would wait for a core that the server or the browser is using.
        "ENABLE_CPU_PINNING": False,
    }


def _require_agreement(found: Sequence[Tensor], wanted: Sequence[Tensor], tolerance: float) -> None:
    for one, other in zip(found, wanted, strict=True):
        if one.shape != other.shape:
            raise ValueError(f"an output has the shape {one.shape}, not {other.shape}")
        if not (one - other).abs().sum() <= tolerance * other.abs().sum():
            raise ValueError("its outputs differ")


class _Graph:
    """Runs one picture on all cores, or several side by side, which wastes less time waiting."""

    def __init__(self, content: bytes, dtype: torch.dtype, model: Any = None) -> None:
        self._content, self._dtype = content, dtype
        self._requests = {1: [model.create_infer_request()]} if model else {}
        self._lock = threading.Lock()

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        arrays = (each.numpy()[:, None] for each in inputs)
        pictures = [list(map(np.ascontiguousarray, each)) for each in zip(*arrays, strict=True)]
        batches = (pictures[at : at + lanes()] for at in range(0, len(pictures), lanes()))
        with self._lock:
            outputs = [output.to_tuple() for batch in batches for output in self._run(batch)]
        return [
            torch.from_numpy(parts[0] if len(parts) == 1 else np.concatenate(parts))
            for parts in zip(*outputs, strict=True)
        ]

    def _run(self, pictures: Sequence[Any]) -> list[Any]:
        count = len(pictures)
        if count not in self._requests:
            settings = _settings(self._dtype) | {"NUM_STREAMS": count}
            model = _core().import_model(self._content, "CPU", settings)
            self._requests[count] = [model.create_infer_request() for _ in pictures]
        requests = self._requests[count]
        if count == 1:
            return [requests[0].infer(pictures[0], share_inputs=True)]
        for request, picture in zip(requests, pictures, strict=True):
            request.start_async(picture, share_inputs=True)
        for request in requests:
            request.wait()
        return [request.results for request in requests]
