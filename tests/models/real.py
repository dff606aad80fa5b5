"""Runtimes for tests, and real weights that skip the test where they cannot be had."""

from functools import cache

import numpy as np
import pytest
import torch

from cpviz.core.errors import CpvizError
from cpviz.models.adapter import Runtime
from cpviz.models.checkpoints import locate
from cpviz.models.loading import load_adapter
from cpviz.models.recipe import Recipe
from cpviz.models.registry import find_weights, hub_name

EXACT = Runtime(torch.device("cpu"), torch.float32)
HALF = Runtime(torch.device("cpu"), torch.bfloat16)
COMPILED = Runtime(torch.device("cpu"), torch.float32, openvino=True)


def as_batch(*pictures):
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).contiguous() / 255


@torch.inference_mode()
def outputs_of(adapter, *pictures):
    """The embedding, and what `decode` gives."""
    encoding = adapter.encode(as_batch(*pictures))
    return encoding.embedding, adapter.decode(encoding)


@cache
def _folder_or_error(model):
    try:
        return locate(hub_name(model)).folder
    except CpvizError as error:
        return error


def real_folder(model):
    found = _folder_or_error(model)
    if isinstance(found, CpvizError):
        pytest.skip(f"the weights of {model} cannot be had: {found}")
    return found


def real_adapter(task, model, prompts=None, runtime=EXACT):
    real_folder(model)
    return load_adapter(find_weights(task, model, prompts), runtime, Recipe())
