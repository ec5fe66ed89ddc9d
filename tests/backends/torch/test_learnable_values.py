"""A fill value that requires grad gets the gradient of each element that it was stored in."""

import numpy as np
import pytest
import torch
from support.model_calls import assert_same
from support.torch_devices import DEVICES
from torch.autograd import forward_ad

import tensorfill as tf

pytestmark = pytest.mark.parametrize("device", DEVICES)

CALLS = {
    "fill": lambda x, value: tf.fill(x * 1, value),
    "where": lambda x, value: tf.fill(x * 1, value, where=x > 2.5),
    "fill_at": lambda x, value: tf.fill_at(x * 1, [0, -1, 0], value),
    "fill_band": lambda x, value: tf.fill_band(x * 1, value, upper=0),
    "fill_padding": lambda x, value: tf.fill_padding(x * 1, [1, 0, 2], value),
    "full_like": tf.full_like,
    "pad": lambda x, value: tf.pad(x, ((2, -1), (0, 0)), fill_value=value),
    "constant_values": lambda x, value: tf.pad(x, 1, constant_values=(value.sum(), 1)),
    "pad_batch": lambda x, value: tf.pad_batch([x, x[:1], x[:0]], value, side="left").values,
    "lists": lambda x, value: (
        tf.pad_batch([[[1.0, 2.0]], []], value, like="torch", device=x.device, length=2).values
    ),
    "pack_batch": lambda x, value: tf.pack_batch([x, x[:1]], value, length=5).values,
}


def matrix(device, dtype=torch.float64):
    return torch.arange(6, dtype=dtype, device=device).reshape(3, 2)


@pytest.mark.parametrize("is_tracked", [False, True])
@pytest.mark.parametrize("numbers", [7.0, [7.0], [7.0, 8.0]], ids=["scalar", "one", "row"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_values_and_gradients(call, numbers, is_tracked, device):
    x = matrix(device).requires_grad_(is_tracked)
    value = torch.tensor(numbers, dtype=x.dtype, device=device, requires_grad=True)
    assert_same([call(x, value)], [call(x.detach(), np.array(numbers))])
    assert torch.autograd.gradcheck(call, (x, value), fast_mode=True)


@pytest.mark.parametrize("name", ["where", "pad", "pad_batch"])
def test_a_wider_value_is_rounded_checked_and_learned(name, device):
    x, value = matrix(device, torch.float16), torch.nn.Parameter(torch.tensor(0.1))
    result = CALLS[name](x, value)
    assert_same([result], [CALLS[name](x, 0.1)])
    result.sum().backward()
    assert value.grad == (result == 0.1).sum()
    with pytest.raises(tf.FillValueError, match="outside float16"):
        CALLS[name](x, value * 1e9)


def test_a_row_of_learned_and_fixed_numbers(device):
    value = torch.tensor(7.0, device=device, requires_grad=True)
    result = tf.pad(torch.ones(1, 2, device=device), ((0, 2), (0, 0)), fill_value=[value, 9])
    result.sum().backward()
    assert (result.tolist(), value.grad) == ([[1, 1], [7, 9], [7, 9]], 2)


def test_a_dual_value_keeps_its_tangent(device):
    with forward_ad.dual_level():
        value = forward_ad.make_dual(*torch.tensor([7.0, 3.0], device=device))
        result = tf.pad(torch.ones(1, device=device), 1, fill_value=value)
        assert forward_ad.unpack_dual(result).tangent.tolist() == [3, 0, 3]


def test_truncated_half_items_under_autocast(device):
    items = [torch.ones(size, dtype=torch.float16, device=device) for size in (3, 1)]
    with torch.autocast(device, torch.bfloat16):
        tracked = [each.requires_grad_() for each in items]
        values = tf.pad_batch(tracked, 5, max_length=2, too_long="keep_end").values
    assert_same([values], [np.float16([[1, 1], [1, 5]])])
    values.sum().backward()
    assert items[0].grad.tolist() == [0, 1, 1]
