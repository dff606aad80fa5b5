"""The binary form in which pictures and arrays travel to the viewer. `blob.js` reads it."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

_ALIGNMENT = 4


@dataclass(frozen=True)
class Blob:
    content: bytes

    @cached_property
    def key(self) -> str:
        """Equal for equal content, so that the browser fetches and decodes it once."""
        return xxhash.xxh3_64_hexdigest(self.content)


def pack(tree: Mapping[str, Any]) -> bytes:
    """The length of a JSON header, the header, and then the arrays that it points to."""
    chunks: list[bytes | memoryview] = []
    end = 0

    def point_to(value: np.ndarray | bytes) -> dict[str, Any]:
        nonlocal end
        array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        pointer = {"array": array.dtype.name, "offset": end, "length": array.size}
        chunks.extend((array.ravel().data, bytes(-array.nbytes % _ALIGNMENT)))
        end += array.nbytes + len(chunks[-1])
        return pointer

    header = json.dumps(tree, default=point_to, allow_nan=False).encode()
    header += b" " * (-len(header) % _ALIGNMENT)
    return b"".join([len(header).to_bytes(4, "little"), header, *chunks])


def deflate(content: bytes) -> bytes:
    return zlib.compress(content, zlib.Z_BEST_SPEED)
