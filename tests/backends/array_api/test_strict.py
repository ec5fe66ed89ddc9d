"""array-api-strict allows only what the standard does, so it stands for CuPy and the rest."""

import array_api_strict as xp
import numpy as np
import pytest
from support.model_calls import CALLS, assert_same, documented, inputs

import tensorfill as tf

# Operators refuse to mix arrays of the second device with any others.
pytestmark = pytest.mark.parametrize("device", [xp.Device(), xp.Device("device1")], ids=str)


@pytest.mark.parametrize("name", documented("array API"))
def test_calls(name, device):
    results = CALLS[name](*(xp.asarray(each, device=device) for each in inputs()))
    assert {each.device for each in results} == {device}
    assert_same(results, CALLS[name](*inputs()))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**53 + 1, "int64"),
        (tf.HIGHEST, "uint64"),
        (-0.0, "float32"),
        ("-nan", "float64"),
        (1e-45, "float32"),
        (1 - 2j, "complex64"),
        (True, "bool"),
        ([1, 255], "uint8"),
    ],
)
def test_hard_constants(value, dtype, device):
    def store(x):
        return [
            tf.full_like(x, value),
            tf.pad(x, ((1, 0), (0, 0)), fill_value=value),
            tf.pad_batch([x, x[:1, :], x[:0, :]], value).values,
            tf.fill(x, value, where=[False, True]),
        ]

    array = np.zeros((3, 2), dtype)
    assert_same(store(xp.asarray(array, device=device, copy=True)), store(array))


def test_packing_and_unpadding(device):
    def members(items):
        batch = tf.pack_batch(items, -1, length=4)
        masks = batch.positions(), batch.segment_ids(), batch.attention_mask()
        return [batch.values, *masks, batch.cu_seqlens()[0], *batch.unpad()]

    items = [np.arange(size) for size in (3, 0, 2, 1)]
    results = members([xp.asarray(each, device=device) for each in items])
    assert {each.device for each in results} == {device}
    assert_same(results, members(items))


def test_the_librarys_own_dtypes(device):
    x = xp.ones(2, device=device)
    for result in (tf.full_like(x, 3, xp.int8), tf.full(2, 3, xp.int8, like=x)):
        assert (result.dtype, result.device) == (xp.int8, device)
    assert tf.pad_batch([x], dtype=xp.float32).mask(xp.int8).dtype == xp.int8
    assert tf.full(2, 3, xp.int8).tobytes() == b"\3\3"


def test_errors_leave_the_array_alone(device):
    x = xp.zeros((2, 3), dtype=xp.int8, device=device)
    with pytest.raises(tf.FillValueError):
        tf.fill(x, 300)
    with pytest.raises(tf.ShapeError, match="out of range"):
        tf.fill_at(x, xp.asarray([0, 2], device=device), 1)
    with pytest.raises(tf.ShapeError, match="length"):
        tf.fill_padding(x, xp.asarray([0, 4], device=device), 1)
    with pytest.raises(tf.UnsupportedError, match="has no float16"):
        tf.full_like(x, 1, "float16")
    assert not xp.any(x != 0)


def test_a_device_without_64_bits(device):
    def members(items):
        batch = tf.pack_batch(items, -1, length=4)
        masks = batch.positions(), batch.segment_ids(), batch.attention_mask(), batch.lengths
        return [
            *(batch.values, *masks, *batch.unpad()),
            tf.pad_batch(items, side="left").values,
            tf.pad(items[0], 2, "reflect"),
            tf.sequence_mask(items[0], 2),
            tf.fill_at(items[0], items[1], 7),
        ]

    narrow, items = xp.Device("no_x64"), [np.arange(size, dtype="i4") for size in (3, 2)]
    results = members([xp.asarray(each, device=narrow, copy=True) for each in items])
    assert {each.device for each in results} == {narrow}
    moved = [np.from_dlpack(each.to_device(device)).tolist() for each in results]
    assert moved == [each.tolist() for each in members(items)]
    for call in (tf.full_like, lambda x, *rest: tf.pad_batch([[1]], *rest, like=x)):
        with pytest.raises(tf.UnsupportedError, match="has no int64 on"):
            call(results[0], 1, "int64")
