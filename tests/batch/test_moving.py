"""A batch goes to a device, and into pinned memory, as loaders and trainers ask it to."""

from unittest import mock

import numpy as np
import pytest
import torch
from support.layouts import check_members, packed_layout
from torch.utils.data._utils.pin_memory import pin_memory

from tensorfill import DeviceError, UnsupportedError, pack_batch, pad_batch

ITEMS = [[1, 2], [3, 4, 5], [6]]
MEMBERS = ("mask", "positions", "segment_ids", "attention_mask")


@pytest.mark.parametrize("like", ["numpy", "torch"])
def test_every_member_follows_the_values(like):
    batch = pack_batch(ITEMS, length=4, like=like)
    before = batch.lengths
    moved = batch.to("meta", non_blocking=True)
    tensors = [moved.values, moved.lengths, moved.rows, moved.cu_seqlens()[0], *moved.unpad()]
    tensors += [getattr(moved, name)() for name in MEMBERS]
    assert {each.device.type for each in tensors} == {"meta"}
    assert batch.lengths is before
    assert batch.values.tolist() == [[3, 4, 5, 6], [1, 2, 0, 0]]


def test_the_device_decides_the_kind_as_it_does_for_a_new_batch():
    batch = pack_batch(ITEMS, length=4)
    assert batch.to("cpu").values is batch.values
    moved = batch.to(torch.device("cpu"))
    assert moved.values.tolist() == batch.values.tolist()
    check_members(moved, packed_layout([2, 3, 1], 4), torch.Tensor.numpy)
    assert moved.to("cpu").values is moved.values


def test_a_batch_that_is_ragged_inside_keeps_its_mask():
    batch = pad_batch([[[1, 2], [3]], [[4]]], axis=(0, 1))
    assert batch.to(torch.device("cpu")).mask().tolist() == (batch.values > 0).tolist()


def test_a_gradient_is_kept_or_the_move_is_refused():
    batch = pad_batch([torch.ones(2, requires_grad=True)])
    assert batch.to("meta").values.grad_fn is not None
    with pytest.raises(UnsupportedError, match="lose their gradient"):
        batch.to("opencl")


@pytest.mark.parametrize("device", ["nowhere", "cuda:99", torch.float16])
def test_a_bad_device(device):
    with pytest.raises(DeviceError):
        pad_batch(ITEMS, like="torch").to(device)


def test_a_loader_pins_the_values():
    batch = pad_batch(ITEMS, like="torch")
    copy = batch.values.clone()
    # Pinning itself needs an accelerator.
    with mock.patch.object(torch.Tensor, "pin_memory", return_value=copy):
        pinned = pin_memory({"batch": batch})["batch"]
    assert pinned.values is copy
    assert torch.equal(pinned.mask(), batch.mask())
    assert type(pin_memory(pad_batch(ITEMS)).values) is np.ndarray


def test_pinning_that_fails_is_a_device_error():
    refusing = mock.patch.object(torch.Tensor, "pin_memory", side_effect=RuntimeError("no driver"))
    with refusing, pytest.raises(DeviceError, match="no driver"):
        pad_batch(ITEMS, like="torch").pin_memory()


@pytest.mark.slow
def test_accelerate_sends_a_batch():
    from accelerate.utils import send_to_device

    sent = send_to_device({"batch": pad_batch(ITEMS)}, torch.device("meta"), non_blocking=True)
    assert sent["batch"].mask().is_meta
