"""Running any PyTorch module on OpenVINO, if it converts."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from cpviz.models.adapter import Runtime
from cpviz.models.inference.compiled import ROUNDING, Network, compiled, openvino, worth_compiling

_FLOAT32_ROUNDING = 1e-3


def accelerated(
    module: nn.Module, identity: object, runtime: Runtime, trials: Sequence[Sequence[Tensor]]
) -> Network:
    """A float32 module that returns a tuple of tensors, in the runtime's precision.

    Each trial is one picture's inputs. The first is traced, which freezes any choice that the code
    made from their shapes. So axes may vary only where the trials differ, and all are checked.
    """
    if worth_compiling(runtime, sum(weight.numel() for weight in module.parameters())):
        shapes = [
            [
                sizes[0] if len(set(sizes)) == 1 else -1
                for sizes in zip(*(e.shape for e in same), strict=True)
            ]
            for same in zip(*trials, strict=True)
        ]
        tolerance = _FLOAT32_ROUNDING if runtime.dtype == torch.float32 else ROUNDING

        build = partial(convert, module, trials[0], shapes)
        if graph := compiled((identity, shapes), build, runtime.dtype, module, trials, tolerance):
            return graph
    module.to(runtime.dtype)
    return lambda *inputs: [
        output.float() for output in module(*(each.to(runtime.dtype) for each in inputs))
    ]


def trial_input(*shape: int) -> Tensor:
    """Noise for one picture, the same every time."""
    return torch.randn(1, *shape, generator=torch.Generator().manual_seed(0))


def trial_pictures() -> list[list[Tensor]]:
    """For a module that takes any size. The first needs padding at all stages, the next at none."""
    return [[trial_input(3, *size_hw)] for size_hw in ((257, 481), (224, 224), (310, 203))]


def convert(module: nn.Module, example: Sequence[Tensor], shapes: list[list[int]]) -> Any:
    """Not through `convert_model`, which reports each call if a program imported OpenVINO first."""
    library = openvino()
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    with warnings.catch_warnings(action="ignore"), torch.inference_mode(False), torch.no_grad():
        traced = torch.jit.trace(module.eval(), tuple(map(torch.clone, example)), check_trace=False)
        frontend = library.frontend.FrontEndManager().load_by_framework("pytorch")
        decoder = TorchScriptPythonDecoder(traced)  # The frontend does not keep it alive.
        model = frontend.convert(frontend.load(decoder))
    for parameter, shape in zip(model.get_parameters(), shapes, strict=True):
        parameter.set_partial_shape(library.PartialShape(shape))
        parameter.set_element_type(library.Type.f32)
    model.validate_nodes_and_infer_types()
    return model
