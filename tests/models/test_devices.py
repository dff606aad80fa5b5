"""What would fail on a GPU, found without one: the meta device has shapes but no values."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cpviz.models.adapter import Runtime
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import Recipe
from cpviz.models.registry import find_weights
from tests.models import tiny


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class Unportable(TorchDispatchMode):
    """Collects operations that mix devices, need oneDNN, or give float64, which MPS lacks."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        used = tensors_in(args, kwargs)
        if (
            len({tensor.device for tensor in used if tensor.ndim}) > 1
            or "mkldnn" in str(operation)
            or any(tensor.dtype == torch.float64 for tensor in tensors_in(result))
        ):
            self.found.add(str(operation))
        return result


@pytest.mark.parametrize("name", ["dinov2", "owlvit"])
def test_the_default_models_stay_on_their_device(tmp_path, name):
    task, save = tiny.FAMILIES[name]
    runtime = Runtime(torch.device("meta"), torch.bfloat16)
    adapter = load_adapter(find_weights(task, str(save(tmp_path))), runtime, Recipe())
    with Unportable() as unportable:
        encoding = adapter.encode(torch.empty(2, 3, 48, 64, device="meta"))
        outputs = tensors_in(encoding.embedding, adapter.decode(encoding, torch.Generator()))
    assert not unportable.found
    assert {(output.device.type, output.dtype) for output in outputs} == {("meta", torch.float32)}
