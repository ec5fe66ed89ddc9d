"""NumPy arrays, buffers, DLPack and JAX as targets."""

import array
import ctypes
import gc
import mmap
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from support.processes import run_python
from support.strategies import same

import tensorfill
from tensorfill import ShapeError, TargetError, UnsupportedError, fill, prepare_fill

as_strided = np.lib.stride_tricks.as_strided


class Exporter:
    """Offers DLPack and nothing else."""

    def __init__(self, tensor, **options):
        self.tensor, self.options = tensor, options

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options | self.options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


def test_read_only_targets(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(4))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for x in (
        mapped,
        np.asarray(mapped),
        np.broadcast_to(0.0, 4),
        b"abcd",
        np.float32(1),
        Exporter(mapped),
    ):
        for call in (fill, prepare_fill):
            with pytest.raises(TargetError):
                call(x, 1)


def test_buffers():
    for buffer in (bytearray(4), mmap.mmap(-1, 4), memoryview(bytearray(8))[::2]):
        assert fill(buffer, 255) is buffer
        assert bytes(buffer) == b"\xff" * 4
    assert fill(array.array("h", [0, 0]), -2).tolist() == [-2, -2]
    assert list(fill((ctypes.c_double * 2)(), 0.5)) == [0.5, 0.5]
    with pytest.raises(tensorfill.FillValueError):
        fill(bytearray(4), 256)


def test_dlpack():
    x, halves = np.zeros((2, 4), "i2"), torch.zeros(4, dtype=torch.bfloat16)
    fill(Exporter(x[:, ::-2]), [1, 2])
    fill(Exporter(halves[1:]), 1.5)
    assert (x.tolist(), halves.tolist()) == ([[0, 2, 0, 1]] * 2, [0, 1.5, 1.5, 1.5])
    for options in ({"max_version": None}, {"copy": True}):
        with pytest.raises(TargetError, match="copy=True"):
            fill(Exporter(x, **options), 9)
    assert 9 not in x


@pytest.mark.slow
def test_jax():
    # In another process: JAX's threads would make every later fork unsafe.
    output = run_python(
        """
        import jax, jax.numpy as jnp, pytest, tensorfill

        x = jnp.zeros((2, 3), jnp.bfloat16)
        tenths = lambda x: tensorfill.full_like(x, 0.1)
        for result in (tenths(x), jax.jit(tenths)(x)):
            assert isinstance(result, jax.Array) and result.dtype == x.dtype
            print(result.tolist() == [[0.10009765625] * 3] * 2)
        with pytest.raises(tensorfill.TargetError, match="copy=True"):
            tensorfill.fill(x, 1)
        with pytest.raises(tensorfill.UnsupportedError, match="narrow int64"):
            tensorfill.full_like(x, 2**40, "int64")
        batch = tensorfill.pad_batch([x, x[:1]], 1)
        print(isinstance(batch.mask(), jax.Array), batch.lengths, end=" ")
        print(tensorfill.pad(x, 1).shape, x.sum())
        """,
        JAX_PLATFORMS="cpu",
    )
    assert output.splitlines() == ["True", "True", "True [2 1] (4, 5) 0"]


def test_a_view_of_some_fields_keeps_the_others():
    records = np.array([(1, 2, 3)] * 3, [("a", "i4"), ("b", "i4"), ("c", "i4")])
    fill(records[["a", "c"]], (7, 9), where=[True, False, True])
    assert records.tolist() == [(7, 2, 9), (1, 2, 3), (7, 2, 9)]


def test_objects_and_variable_strings():
    marker = []
    objects = fill(np.zeros(3, object), marker, where=[True, False, True])
    assert [each is marker for each in objects] == [True, False, True]
    strings = np.array(["a" * 40] * 3, np.dtypes.StringDType())
    fill(strings[::2], "b" * 40)
    assert strings.tolist() == ["b" * 40, "a" * 40, "b" * 40]


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("where", [None, np.array([True, True, False, False])])
@pytest.mark.parametrize("value", [9, np.ma.masked])
def test_a_masked_array_is_filled_as_by_assignment(hard, where, value):
    actual = np.ma.array([1, 2, 3, 4], mask=[1, 0, 1, 0], hard_mask=hard)
    expected = actual.copy()
    fill(actual, value, where=where)
    expected[... if where is None else where] = value
    assert same(actual.data, expected.data)
    assert same(actual.mask, expected.mask)


def test_a_mask_or_value_inside_the_target():
    flags = np.arange(300) % 3 == 0
    expected = flags.copy()
    expected[1:][flags[:-1]] = True
    fill(flags[1:], True, where=flags[:-1])
    assert same(flags, expected)
    x = np.arange(9).reshape(3, 3)
    assert fill(x, x[::-1, 0]).tolist() == [[6, 3, 0]] * 3


def test_what_counts_as_a_mask():
    assert fill(np.zeros(3), 1, where=np.uint8([2, 0, 128]).view(bool)).tolist() == [1, 0, 1]
    assert fill(np.zeros(2), 1, where=torch.tensor([False, True])).tolist() == [0, 1]
    assert fill(np.zeros(2), 1, where=False).tolist() == [0, 0]
    assert fill(np.zeros(2), 1, where=[0, 1]).tolist() == [0, 1]
    tensors = [torch.tensor([0, 2], dtype=each) for each in (torch.int64, torch.int8)]
    for where in ([0, 2], np.int8([-1, 0]), [0.0, 1.0], *tensors):
        for x in (np.zeros(2), torch.zeros(2), torch.zeros(2, requires_grad=True).clone()):
            with pytest.raises(UnsupportedError, match="where != 0"):
                fill(x, 1, where=where)
    with pytest.raises(ShapeError, match="where has shape"):
        fill(np.zeros(2), 1, where=[[True], [False]])


def test_targets_whose_elements_share_memory():
    memory = np.zeros(6, "i4")
    expanded, sliding = as_strided(memory, (2, 3), (0, 4)), as_strided(memory, (4, 3), (4, 4))
    for x, value, where in (
        (expanded, 1, np.array([True, False, True])),
        (expanded, [[1], [2]], None),
        (sliding, [1, 2, 3], None),
        (as_strided(memory, (3,), (2,)), 1, None),
    ):
        with pytest.raises(TargetError, match="share memory"):
            fill(x, value, where=where)
    assert not memory.any()
    assert fill(expanded, [1, 2, 3]).tolist() == [[1, 2, 3]] * 2
    assert fill(sliding, 5).tolist() == [[5] * 3] * 4


def test_sizes_past_32_bits():
    memory = np.zeros(2**32 + 4096, np.uint8)  # Untouched pages take no memory.
    fill(as_strided(memory, (2, 100), (2**32 + 7, 1)), 3)
    assert memory[2**32 + 6 : 2**32 + 108].tolist() == [0, *[3] * 100, 0]
    fill(memory[1:-1], 1)
    assert (memory[0], memory[-1], np.count_nonzero(memory)) == (3, 0, memory.size - 1)


def test_extra_memory_is_constant():
    x, mask = np.zeros((1000, 1000, 3), "f4"), np.ones((1000, 1000, 1), bool)
    tracemalloc.start()
    try:
        fill(x[::2], [1, 2, 3], where=mask[::2])
        fill(x.T, "0.5")
        fill(x, np.broadcast_to(2.0, x.shape))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100_000


def test_a_plan_keeps_its_target_and_its_value():
    x, colour = np.zeros((2, 3)), np.array([1.0, 2.0, 3.0])
    plan, alive = prepare_fill(x, colour), weakref.ref(x)
    colour[:] = 0
    assert not x.any()
    del x
    gc.collect()
    assert plan.run() is None
    assert alive().tolist() == [[1, 2, 3]] * 2


def test_a_plan_follows_a_resized_target():
    targets = x, tensor, buffer = np.zeros(4, "u1"), torch.zeros(4), bytearray(4)
    plans = [prepare_fill(each, 7) for each in targets]
    x.resize(100_000, refcheck=False)
    tensor.resize_(100_000)
    buffer.extend(bytes(99_996))
    for plan, each in zip(plans, targets, strict=True):
        plan.run()
        assert np.asarray(each).tolist() == [7] * 100_000


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_plan_refuses_a_target_that_changed():
    frozen, retyped = np.zeros(4, "f4"), np.zeros(4, "f4")
    plans = [prepare_fill(frozen, 1), prepare_fill(retyped, 1)]
    frozen.flags.writeable, retyped.dtype = False, np.dtype("i4")
    for plan in plans:
        with pytest.raises(TargetError):
            plan.run()
    assert not frozen.any()
    assert not retyped.any()


def test_opencl_options_are_refused_on_the_host():
    with pytest.raises(UnsupportedError, match="compile_context"):
        prepare_fill(np.zeros(1), 1, compile_context=object())
    with pytest.raises(UnsupportedError, match="wait_for"):
        prepare_fill(np.zeros(1), 1).run(wait_for=[object()])
