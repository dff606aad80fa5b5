"""CUDA's rules about devices, on the CPU. It catches misplaced tensors, and tests no kernel."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

_CUDA = torch.device("cuda", 0)
_PROPERTIES = {"device": _CUDA, "is_cpu": False, "is_cuda": True}
_NEED_THE_CPU = ("numpy", "__array__", "map_", "apply_")
_INDEXING = ("__getitem__", "__setitem__")


class _OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


class PretendGpu(TorchFunctionMode):
    """Inside `with PretendGpu():`, this thread can put tensors on "cuda"."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        given = tree_leaves((args, kwargs))
        if name != "cuda" and not any(map(_means_gpu, given)):
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__.__name__ in _PROPERTIES:
            return _PROPERTIES[function.__self__.__name__]
        if name in ("cpu", "cuda"):
            return _placed(args[0], name == "cuda")
        if name == "to":
            return _moved(*args, **kwargs)
        on_gpu = _means_gpu(kwargs.get("device") or "cuda")
        if kwargs.get("device"):
            kwargs["device"] = "cpu"
        else:
            _check(name, [each for each in given if isinstance(each, torch.Tensor)])
        args, kwargs = _placed((args, kwargs), False)
        return _placed(function(*args, **kwargs), on_gpu)


def _means_gpu(value):
    if isinstance(value, str | torch.device):
        return str(value).startswith("cuda")
    return isinstance(value, _OnGpu)


def _placed(values, on_gpu):
    old, new = (torch.Tensor, _OnGpu) if on_gpu else (_OnGpu, torch.Tensor)
    return tree_map_only(old, lambda each: each.as_subclass(new), values)


def _moved(tensor, *targets, **named):
    on_gpu, dtype = isinstance(tensor, _OnGpu), tensor.dtype
    for target in (*targets, *named.values()):
        if isinstance(target, torch.Tensor | str | torch.device):
            on_gpu, dtype = _means_gpu(target), getattr(target, "dtype", dtype)
        elif isinstance(target, torch.dtype):
            dtype = target
    return _placed(tensor.to(dtype), on_gpu)


def _check(name, tensors):
    if name in _NEED_THE_CPU:
        raise TypeError(f"{name} needs a tensor on the CPU")
    # Indices may come from the CPU, and so may single numbers.
    if name in _INDEXING and isinstance(tensors[0], _OnGpu):
        tensors = [each for each in tensors if each.is_floating_point()]
    if name != "copy_" and any(each.dim() and not isinstance(each, _OnGpu) for each in tensors):
        raise RuntimeError(f"{name} got tensors on two devices")
