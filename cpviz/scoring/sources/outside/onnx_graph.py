"""Reading an ONNX file, which may be a stranger's, and running it on OpenVINO."""

import functools
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpviz.core.errors import CpvizError, quoted
from cpviz.models.inference.compiled import openvino

_MOST_BYTES = 2**31 - 1
"""Of a protocol buffer."""


@dataclass(frozen=True)
class Header:
    metadata: Mapping[str, str]
    data_files: tuple[Path, ...]
    """Those beside it that hold its weights."""
    input_shape: tuple[int, ...]
    """0 for a side that is free."""
    input_type: np.dtype[Any]
    outputs: tuple[str, ...]

    @property
    def channels_last(self) -> bool:
        return self.input_shape[3] == 3 != self.input_shape[1]

    @property
    def size_hw(self) -> tuple[int, ...]:
        return self.input_shape[1:3] if self.channels_last else self.input_shape[2:]


@functools.lru_cache(maxsize=16)
def read_header(path: Path, content_hash: str) -> Header:
    import onnx

    model = _parse(path)
    weights = {each.name for each in model.graph.initializer}
    inputs = [each.type.tensor_type for each in model.graph.input if each.name not in weights]
    shape = tuple(max(side.dim_value, 0) for each in inputs for side in each.shape.dim)
    types = onnx.TensorProto
    is_picture = len(inputs) == 1 and len(shape) == 4 and shape[0] < 2
    if not (is_picture and (shape[1] in (0, 3) or shape[3] == 3)) or inputs[0].elem_type not in (
        types.FLOAT,
        types.FLOAT16,
        types.UINT8,
    ):
        raise CpvizError(
            f"{path} must take one picture and nothing else, as (1, 3, h, w) or (1, h, w, 3) "
            "floats or bytes. Export it so."
        )
    return Header(
        {each.key: each.value for each in model.metadata_props},
        tuple(sorted({_data_file(each, path) for each in _external_tensors(model)})),
        shape,
        onnx.helper.tensor_dtype_to_np_dtype(inputs[0].elem_type),
        tuple(each.name for each in model.graph.output),
    )


def _parse(path: Path) -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except (DecodeError, OSError) as error:
        raise CpvizError(f"{path} is no whole ONNX file. Export it again.") from error
    if not model.graph.output:
        raise CpvizError(f"{path} holds no network. Export it again.")
    return model


def _external_tensors(message: Any) -> Iterator[Any]:
    """Wherever they are: also in attributes, subgraphs, functions and sparse tensors."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.external_data or message.data_location:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _external_tensors(part)


def _data_file(tensor: Any, model: Path) -> Path:
    name = {each.key: each.value for each in tensor.external_data}.get("location", "")
    # Looked up and never joined, so that it cannot lead elsewhere.
    beside = {each.name: each for each in model.parent.iterdir()}
    if name not in beside or beside[name].is_symlink() or not beside[name].is_file():
        raise CpvizError(
            f"{model} keeps weights in {quoted(name)}, which is no file beside it. Put them there, "
            "or export one file."
        )
    return beside[name]


def _self_contained(path: Path) -> bytes:
    """OpenVINO never sees the name of a file."""
    model, room = _parse(path), _MOST_BYTES - path.stat().st_size
    files = functools.cache(lambda file: np.memmap(file, np.uint8, "r"))
    for tensor in list(_external_tensors(model)):
        place = {each.key: each.value for each in tensor.external_data}
        data = files(_data_file(tensor, path))[int(place.get("offset", 0)) :]
        data = data[: int(place.get("length", len(data)))]
        if (room := room - len(data)) < 0:
            raise CpvizError(f"{path} has over 2 GB of weights. Give its predictions instead.")
        tensor.raw_data = data.tobytes()
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return bytes(model.SerializeToString())


class Graph:
    def __init__(self, path: Path, revision: str) -> None:
        self._path, self._lock = path, threading.Lock()
        core = openvino().Core()
        # Lower precision would give other scores than the user's own runtime.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        try:
            self._model = core.compile_model(
                core.read_model(_self_contained(path)), "CPU", settings
            )
        except (RuntimeError, ValueError) as error:
            raise self._failure(error) from error

    def __call__(self, pixels: NDArray[Any], output: int) -> NDArray[Any]:
        try:
            with self._lock:
                return np.asarray(self._model(pixels)[output])
        except RuntimeError as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> CpvizError:
        cause = quoted(" ".join(str(error).strip().splitlines()[-2:]), 300)
        return CpvizError(f"OpenVINO cannot run {self._path.name}: {cause}. Check its size.")


loaded_graph = functools.lru_cache(maxsize=2)(Graph)
