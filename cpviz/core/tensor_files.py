"""Versioned files of tensors plus a JSON header: calibrations, heads and VAEs."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import xxhash
from safetensors import SafetensorError, safe_open
from torch import Tensor

from cpviz.core.errors import CpvizError
from cpviz.core.storage import write_atomically

_FIRST_VERSION_WITH_CHECKSUM = 2


def save_tensor_file(
    path: Path, kind: str, version: int, header: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    text = json.dumps({"kind": kind, "version": version, **header})
    stored = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    metadata = {"cpviz": text, "checksum": _checksum(text, stored)}
    write_atomically(path, safetensors.torch.save(stored, metadata))


def _checksum(header: str, tensors: Mapping[str, Tensor]) -> str:
    digest = xxhash.xxh3_128(header.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def load_tensor_file(
    path: Path, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Read a file of this `kind`, written in format `version` or an earlier one."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            header = json.loads(metadata.get("cpviz", "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        reason = error if path.is_file() else "there is no such file"
        raise CpvizError(f"Cannot read the {kind} {path}: {reason}. Check the path.") from error
    except (SafetensorError, ValueError) as error:
        raise CpvizError(
            f"Cannot read the {kind} {path}: it is cut short, or is another kind of file."
        ) from error
    is_ours = isinstance(header, dict) and isinstance(header.get("version"), int)
    if not is_ours or header.get("kind") != kind:
        raise CpvizError(f"{path} is not a cpviz {kind}.")
    if header["version"] > version:
        raise CpvizError(
            f"{path} has format version {header['version']}, and this release reads up to "
            f"{version}. Upgrade cpviz."
        )
    checked = header["version"] >= _FIRST_VERSION_WITH_CHECKSUM or "checksum" in metadata
    if checked and metadata.get("checksum") != _checksum(metadata["cpviz"], tensors):
        raise CpvizError(f"The {kind} {path} is damaged: its checksum differs. Restore a copy.")
    return header, tensors
