"""The public operations on PyOpenCL arrays, beside the same calls on the CPU."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from support.opencl import DEVICE, OpenCLTarget
from support.strategies import same

import tensorfill
from tensorfill import HIGHEST, LOWEST, Quantized, paddle
from tensorfill._backends.opencl import fill as device_fill
from tensorfill._values.dtypes import NUMERIC_FAMILIES

pytestmark = [pytest.mark.drivers, pytest.mark.slow]


def fetch(x):
    return OpenCLTarget(x.queue).download(x)


@pytest.fixture
def no_downloads(monkeypatch):
    monkeypatch.delattr(device_fill, "download")


@pytest.mark.parametrize("dtype", NUMERIC_FAMILIES)
def test_every_number_type_has_the_bytes_of_the_cpu(queue, dtype):
    for value in (LOWEST, HIGHEST):
        result = tensorfill.full(77, value, dtype, device=queue)
        assert same(fetch(result), tensorfill.full(77, value, dtype))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (-0.0, "float32"),
        ("nan", "float16"),
        (2**53 + 1, ">i8"),
        ("Cat", None),
        ("2020-02-29", "datetime64[D]"),
        ((1, 2.5), np.dtype([("a", "u1"), ("b", "f8")], align=True)),
        ([255, 128, 7], "uint8"),
        (b"", "V0"),
    ],
)
def test_other_values_have_the_bytes_of_the_cpu(queue, value, dtype):
    result = tensorfill.full((50, 3), value, dtype, device=queue)
    assert same(fetch(result), tensorfill.full((50, 3), value, dtype))


@pytest.mark.parametrize(
    ("dtype", "zero_point", "stored"),
    [("uint8", 128, 125), ("int8", -5, -8), ("int8", 0, -3), ("uint16", 2, 0), ("int16", 0, -3)],
)
def test_the_quantized_types_of_arm(queue, dtype, zero_point, stored):
    value = Quantized(-1.25, scale=0.5, zero_point=zero_point, ties="away")
    assert tensorfill.full(3, value, dtype, device=queue).get().tolist() == [stored] * 3


def test_names_of_one_device_share_a_queue(queue):
    assert tensorfill.full(1, 1, device=DEVICE).queue is queue
    first, second = (tensorfill.full(2, 3, device=name) for name in ("opencl", "opencl:0"))
    assert (first + second).get().tolist() == [6, 6]


def test_devices_and_kernels_are_listed(queue):
    (listed,) = (device for device in tensorfill.devices() if device.name == DEVICE)
    assert listed.backend == "opencl"
    assert queue.device.name.strip() in listed.description
    primitives = {kernel.primitive for kernel in tensorfill.kernels() if kernel.backend == "opencl"}
    assert primitives >= {"full", "fill", "masked_fill", "pad", "pad_batch"}


@pytest.mark.usefixtures("no_downloads")
def test_results_follow_their_model(queue):
    own = cl.CommandQueue(queue.context)
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(own))
    x = cla.empty(own, (3, 4), np.int16, order="F", allocator=pool)
    result = tensorfill.full_like(x, 5)
    assert (result.queue, result.strides, pool.active_blocks) == (own, x.strides, 2)
    assert same(result.get(), np.full((3, 4), 5, np.int16))
    assert tensorfill.full(2, 0.5, like=x).queue is own
    assert tensorfill.pad(result, 1).flags.f_contiguous
    assert tensorfill.full_like(x, 5, device=queue).queue is queue
    assert same(tensorfill.full_like(x, 5, device="cpu"), result.get())
    assert same(tensorfill.full_like(result.get(), 5, device=own).get(), result.get())


@pytest.mark.usefixtures("no_downloads")
def test_slices_masks_and_padding_stay_on_the_device(queue):
    expected = np.arange(48, dtype=np.float32).reshape(6, 8)
    x = cla.to_device(queue, expected)
    assert tensorfill.fill(x, -1, where=(x > 40).view(bool)) is x
    tensorfill.fill(x[::-2, 1:7:2], [7, 8, 9])
    expected[expected > 40] = -1
    expected[::-2, 1:7:2] = [7, 8, 9]
    assert same(tensorfill.pad(x.T[1:], 2).get(), np.pad(expected.T[1:], 2))


def test_shapes_and_values_may_be_device_arrays(queue):
    numbers = cla.to_device(queue, np.array([3, 0, 2, 2**53 + 1]))
    result = tensorfill.full(numbers[:3:2], numbers[3], device=queue)
    assert same(result.get(), np.full((3, 2), 2**53 + 1))
    assert tensorfill.fill(numbers, numbers[::-1]).get().tolist() == [2**53 + 1, 2, 0, 3]
    host = np.zeros(4)
    assert tensorfill.fill(host, 1, where=cla.to_device(queue, np.arange(4) > 1)).sum() == 2


def test_paddle_operators(queue):
    shape, value = cla.to_device(queue, np.array([2, 3])), cla.to_device(queue, np.array([2.9]))
    expected = np.full((2, 3), 2, np.int32)
    inputs = {"shape_tensor": shape, "value_tensor": value, "dtype": 2}
    assert same(paddle.fill_constant(**inputs).get(), expected)
    assert same(paddle.fill_constant(**inputs, device=queue, force_cpu=True), expected)
    result = paddle.fill_constant_batch_size_like(shape, shape=[-1, 3], value=2, dtype=2)
    assert same(result.get(), expected)


def test_a_batch_is_one_transfer(queue, monkeypatch):
    sizes = []

    class CountedBuffer(cl.Buffer):
        def __init__(self, *arguments, hostbuf):
            sizes.append(hostbuf.nbytes)
            super().__init__(*arguments, hostbuf=hostbuf)

    with monkeypatch.context() as patch:
        patch.setattr(cl, "Buffer", CountedBuffer)
        batch = tensorfill.pad_batch([[1, 2, 3], [], [4]], -1, device=queue)
    assert (sizes, batch.values.events) == ([72], [])
    assert batch.values.get().tolist() == [[1, 2, 3], [-1, -1, -1], [4, -1, -1]]
    assert batch.lengths.get().tolist() == [3, 0, 1]
    assert batch.mask("int8").get().tolist() == [[1, 1, 1], [0, 0, 0], [1, 0, 0]]
    assert batch.positions().get().tolist() == [[0, 1, 2], [0, 0, 0], [0, 0, 0]]
    assert [row.get().tolist() for row in batch.unpad()] == [[1, 2, 3], [], [4]]


def test_device_items_and_a_device_out(queue):
    items = [cla.to_device(queue, np.arange(1, size + 1)) for size in (1, 2)]
    assert tensorfill.pad_batch(items).values.get().tolist() == [[1, 0], [1, 2]]
    whole = tensorfill.full((2, 4), 9, device=queue)
    tensorfill.pad_batch([[5], [6, 7]], out=whole[:, 1:3])
    assert whole.get().tolist() == [[9, 5, 0, 9], [9, 6, 7, 9]]
    tensorfill.pad(np.array([1, 2]), 1, out=whole[0])
    assert whole[0].get().tolist() == [0, 1, 2, 0]


def test_empty_arrays(queue):
    x = tensorfill.full((0, 3), 1, device=queue)
    assert tensorfill.fill(x, [1, 2, 3], where=[True, False, True]).get().shape == (0, 3)
    tensorfill.prepare_fill(x, 2).run().wait()
    assert tensorfill.pad(x, ((1, 0), (0, -1)), fill_value=4).get().tolist() == [[4, 4]]


@pytest.mark.parametrize("size", [3, 64, 10_001])
def test_an_int8_mask_holds_only_0_and_1(queue, size):
    x = tensorfill.full(size, np.arange(size), "int32", device=queue)
    ones = np.ones(2 * size + 1, np.int8)
    ones[-1] = 2
    last_is_two = tensorfill.full(ones.shape, ones, device=queue)
    for mask in (~(x > 1), last_is_two[-size:], last_is_two[2::2]):
        with pytest.raises(tensorfill.UnsupportedError, match="other than 0 and 1"):
            tensorfill.fill(x, -1, where=mask)
    assert x.get().tolist() == list(range(size))
    assert tensorfill.fill(x, -1, where=(x > 1) == 0).get().tolist() == [-1, -1, *range(2, size)]
    assert (tensorfill.fill(x, 5, where=last_is_two[-size - 1 : -1]).get() == 5).all()
