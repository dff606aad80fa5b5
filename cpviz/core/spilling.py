"""Maps that are too large for memory. They lie in a file, and are visited a part at a time."""

import math
import mmap
import tempfile
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cpviz.core.storage import writing_to

_MOST_BYTES_IN_MEMORY = 192 << 20
_ZEROS = bytes(1 << 16)
"""Linux maps a file in pieces as large as they were written, and a band takes one a class."""
_mapped_at: WeakValueDictionary[int, mmap.mmap] = WeakValueDictionary()


def empty_maps(*shape: int, dtype: torch.dtype = torch.float32, device: Any = "cpu") -> Tensor:
    """If they are large, `let_go` of them after each part."""
    size = dtype.itemsize * math.prod(shape)
    if size <= _MOST_BYTES_IN_MEMORY or str(device) != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    with writing_to(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        # A full disk is an error while writing, but a crash once the file is mapped.
        for _ in range(0, size, len(_ZEROS)):
            file.write(_ZEROS)
        file.flush()
        mapped = mmap.mmap(file.fileno(), size)
    maps = torch.frombuffer(mapped, dtype=dtype).view(shape)
    _mapped_at[maps.data_ptr()] = mapped
    return maps


def let_go(maps: Tensor | NDArray[Any]) -> None:
    """Free the memory that visiting them took, if they lie in a file. Their values stay."""
    if isinstance(maps, Tensor):
        mapped = _mapped_at.get(maps.untyped_storage().data_ptr())
    else:
        is_read_only = isinstance(maps, np.memmap) and maps.mode == "r"
        mapped = getattr(maps, "_mmap", None) if is_read_only else None
    if mapped is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)
