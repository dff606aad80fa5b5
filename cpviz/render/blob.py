"""The binary form in which pictures and arrays travel to the viewer. `blob.js` reads it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

_ALIGNMENT = 4


@dataclass(frozen=True)
class Blob:
    key: str
    """Equal for equal content, so that the browser decodes it once."""
    content: bytes


def pack(tree: Mapping[str, Any]) -> Blob:
    """The length of a JSON header, the header, and then the arrays that it points to."""
    chunks: list[bytes] = []
    end = 0

    def point_to(value: np.ndarray | bytes) -> dict[str, Any]:
        nonlocal end
        array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        pointer = {"array": array.dtype.name, "offset": end, "length": array.size}
        chunks.extend((array.tobytes(), bytes(-array.nbytes % _ALIGNMENT)))
        end += len(chunks[-2]) + len(chunks[-1])
        return pointer

    header = json.dumps(tree, default=point_to, allow_nan=False).encode()
    header += b" " * (-len(header) % _ALIGNMENT)
    content = b"".join([len(header).to_bytes(4, "little"), header, *chunks])
    return Blob(xxhash.xxh3_64_hexdigest(content), content)
