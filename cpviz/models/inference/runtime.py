"""Choosing the device, the precision and the library that runs a model."""

import os
from importlib.util import find_spec

import torch

from cpviz.core.errors import CpvizError, quoted
from cpviz.models.adapter import Runtime

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
_SHORT_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def pick_runtime(device: str | None = None, precision: str | None = None) -> Runtime:
    """The arguments, else CPVIZ_DEVICE and CPVIZ_PRECISION, else the fastest that is present."""
    chosen = _device(_setting(device, "CPVIZ_DEVICE"))
    dtype = _dtype(_setting(precision, "CPVIZ_PRECISION"), chosen)
    return Runtime(chosen, dtype, _takes_openvino(_setting(None, "CPVIZ_RUNTIME"), chosen))


def _takes_openvino(name: str, device: torch.device) -> bool:
    if name not in ("auto", "pytorch"):
        raise CpvizError(
            f"{quoted(name)} is no choice for CPVIZ_RUNTIME. Choose from: auto, pytorch."
        )
    return name == "auto" and device.type == "cpu" and find_spec("openvino") is not None


def _setting(given: str | None, variable: str) -> str:
    return (given or os.environ.get(variable) or "auto").strip().lower()


def _present_devices() -> list[str]:
    """Names of the devices that can be used, best first."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    cuda = ["cuda", *(f"cuda:{index}" for index in range(gpus))] if gpus else []
    return [*cuda, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def _device(name: str) -> torch.device:
    present = _present_devices()
    if name != "auto" and name not in present:
        raise CpvizError(
            f"There is no device {quoted(name)} here. Choose from: {', '.join(present)}."
        )
    return torch.device(present[0] if name == "auto" else name)


def _dtype(name: str, device: torch.device) -> torch.dtype:
    if name == "auto":
        return _fastest_dtype(device)
    if (dtype := PRECISIONS.get(_SHORT_NAMES.get(name, name))) is None:
        raise CpvizError(
            f"{quoted(name)} is no precision. Choose from: auto, {', '.join(PRECISIONS)}."
        )
    return dtype


def _fastest_dtype(device: torch.device) -> torch.dtype:
    """Half precision is slower than float32 wherever the hardware has to emulate it."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return {7: torch.float16}.get(
            generation, torch.bfloat16 if generation > 7 else torch.float32
        )
    if device.type == "cpu":
        features = torch.cpu.get_capabilities()
        if features.get("avx512_bf16") or features.get("amx_bf16"):
            return torch.bfloat16
    return torch.float32
