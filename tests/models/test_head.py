import dataclasses

import numpy as np
import pytest
import torch

from cpviz.core.classes import CITYSCAPES
from cpviz.core.errors import CpvizError
from cpviz.core.tensor_files import save_tensor_file
from cpviz.data.signature import SIGNATURE_BYTES
from cpviz.models.training.head import SHIPPED_HEAD, load_head, save_head


def test_shipped_head_carries_its_classes_frames_and_credit():
    head = load_head(SHIPPED_HEAD)
    assert head.classes == CITYSCAPES
    assert head.fitted_on.shape == (40, SIGNATURE_BYTES)
    assert "KITTI" in head.credit
    assert head.licence == "CC BY-NC-SA 3.0"


def test_the_shipped_heads_leave_the_same_frames_to_test():
    first = load_head(SHIPPED_HEAD.with_stem("dinov2-head-1"))
    np.testing.assert_array_equal(load_head(SHIPPED_HEAD).fitted_on, first.fitted_on)


def test_a_head_survives_its_file(tmp_path):
    classes = ("Straße", *CITYSCAPES[1:])
    head = dataclasses.replace(load_head(SHIPPED_HEAD), classes=classes, backbone="mine/dinov2")
    save_head(head, tmp_path / "head.safetensors")
    read = load_head(tmp_path / "head.safetensors")
    assert (read.classes, read.backbone, read.credit) == (classes, "mine/dinov2", head.credit)
    np.testing.assert_array_equal(read.fitted_on, head.fitted_on, strict=True)
    torch.testing.assert_close(read.network.state_dict(), head.network.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(("kind", "message"), [("head", "damaged"), ("vae", "not a cpviz head")])
def test_a_file_that_holds_no_head_is_named(tmp_path, kind, message):
    save_tensor_file(tmp_path / "odd.safetensors", kind, 1, {}, {"mean": torch.zeros(4)})
    with pytest.raises(CpvizError, match=f"odd.safetensors.*{message}"):
        load_head(tmp_path / "odd.safetensors")
