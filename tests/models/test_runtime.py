import pytest
import torch

from cpviz.core.errors import CpvizError
from cpviz.models.inference.runtime import pick_runtime


@pytest.fixture
def hardware(monkeypatch):
    monkeypatch.delenv("CPVIZ_DEVICE", raising=False)
    monkeypatch.delenv("CPVIZ_PRECISION", raising=False)
    monkeypatch.delenv("CPVIZ_RUNTIME", raising=False)

    def install(cuda=0, mps=False, cpu=()):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(cuda)))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (cuda, 0))
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(cpu, True))

    return install


@pytest.mark.parametrize(
    ("machine", "device", "dtype"),
    [
        ({"cuda": 9, "mps": True}, "cuda", torch.bfloat16),
        ({"cuda": 7}, "cuda", torch.float16),
        ({"cuda": 6}, "cuda", torch.float32),
        ({"mps": True}, "mps", torch.float32),
        ({"cpu": ["avx512_bf16"]}, "cpu", torch.bfloat16),
        ({"cpu": ["avx2", "avx512_f"]}, "cpu", torch.float32),
    ],
)
def test_the_best_device_and_half_precision_only_where_it_is_native(
    hardware, machine, device, dtype
):
    hardware(**machine)
    assert (pick_runtime().device.type, pick_runtime().dtype) == (device, dtype)


def test_arguments_beat_the_environment_which_beats_the_default(hardware, monkeypatch):
    hardware(cuda=9)
    monkeypatch.setenv("CPVIZ_DEVICE", "CPU")
    monkeypatch.setenv("CPVIZ_PRECISION", "fp16")
    assert (pick_runtime().device.type, pick_runtime().dtype) == ("cpu", torch.float16)
    chosen = pick_runtime("cuda:0", "float32")
    assert (str(chosen.device), chosen.dtype) == ("cuda:0", torch.float32)


def test_a_missing_device_or_precision_is_an_error_not_a_fallback(hardware):
    hardware()
    with pytest.raises(CpvizError, match=r"no device 'cuda' here\. Choose from: cpu"):
        pick_runtime("cuda")
    with pytest.raises(CpvizError, match="'int8' is no precision"):
        pick_runtime(precision="int8")


def test_openvino_runs_on_a_cpu_if_it_is_installed_and_not_turned_down(hardware, monkeypatch):
    hardware(cuda=9)
    monkeypatch.setattr("cpviz.models.inference.runtime.find_spec", lambda _: "found")
    assert [pick_runtime().openvino, pick_runtime("cpu").openvino] == [False, True]
    monkeypatch.setenv("CPVIZ_RUNTIME", "PyTorch")
    assert not pick_runtime("cpu").openvino
    monkeypatch.setenv("CPVIZ_RUNTIME", "onnx")
    with pytest.raises(CpvizError, match="'onnx' is no choice for CPVIZ_RUNTIME"):
        pick_runtime()
    monkeypatch.delenv("CPVIZ_RUNTIME")
    monkeypatch.setattr("cpviz.models.inference.runtime.find_spec", lambda _: None)
    assert not pick_runtime("cpu").openvino
