"""`copy=True`: what it takes, how it broadcasts, and the layout of its result."""

import itertools

import dask.array as da
import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.processes import run_python
from support.strategies import FIXED_SIZE_DTYPES, broadcastable, layouts, random_bytes

import tensorfill as tf
from tensorfill import fill, fill_at, fill_band, fill_padding

CALLS = {
    "all": lambda x, **copy: fill(x, 7, **copy),
    "mask": lambda x, **copy: fill(x, 7, where=np.tri(*x.shape[-2:], dtype=bool), **copy),
    "row": lambda x, **copy: fill(
        x, np.arange(x.shape[-1]), where=np.eye(1, x.shape[-1]) > 0, **copy
    ),
    "at": lambda x, **copy: fill_at(x, [0, -2, 0], 7, axis=1, **copy),
    "none": lambda x, **copy: fill_at(x, [], 7, **copy),
    "band": lambda x, **copy: fill_band(x, 7, lower=-1, upper=2, **copy),
    "far": lambda x, **copy: fill_band(x, 7, lower=-(10**30), upper=-2, **copy),
    "gaps": lambda x, **copy: fill_padding(x, [0, 5, 2, 1], 7, axis=-1, side="center", **copy),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def numbers():
    return np.arange(120, dtype="f4").reshape(4, 6, 5) + 10


@given(st.sampled_from(FIXED_SIZE_DTYPES).flatmap(layouts), st.data())
def test_any_layout_and_mask(layout, data):
    memory = random_bytes(layout.size, 0)
    x, before = layout.over(memory), memory.tobytes()
    mask = np.asarray(random_bytes(data.draw(broadcastable(layout.shape)), 1) < 128)
    value = np.zeros((), layout.dtype)
    expected = x.copy()
    np.copyto(expected, value, where=mask)
    result = fill(x, value, where=mask, copy=True)
    assert (result.dtype, result.tobytes()) == (x.dtype, expected.tobytes())
    assert memory.tobytes() == before
    assert not np.shares_memory(result, memory)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8", "c16"])
@pytest.mark.parametrize("width", [3, 64, 257])
def test_sizes_that_threads_share(dtype, width):
    x = np.random.default_rng(0).integers(1, 99, (3, 40_000 // width, width)).astype(dtype)
    for shape in (x.shape, (3, 1, width), x.shape[1:], (3, x.shape[1], 1)):
        for mask in (random_bytes(shape, 2) < 128, np.sort(random_bytes(shape, 2)) > 99):
            expected = np.where(mask, x.dtype.type(100), x)
            assert np.array_equal(fill(x, 100, where=mask, copy=True), expected)
            assert np.array_equal(fill(x.copy(), 100, where=mask), expected)


@each_call
@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_the_memory_order_is_kept(call, axes):
    x = np.ascontiguousarray(numbers().transpose(axes)).transpose(np.argsort(axes))
    expected = call(numbers())
    result = call(x, copy=True)
    assert (result.strides, result.tolist()) == (x.strides, expected.tolist())
    for tensor in (torch.from_numpy(x), torch.from_numpy(x).requires_grad_()):
        result = call(tensor, copy=True)
        assert (result.stride(), result.tolist()) == (tensor.stride(), expected.tolist())
    assert np.array_equal(x, numbers())


@each_call
def test_dask_stays_lazy_and_keeps_its_chunks(call):
    x = da.from_array(numbers(), chunks=((1, 3), (4, 2), (2, 2, 1)))
    result = call(x, copy=True)
    assert result.chunks == x.chunks
    assert np.array_equal(result.compute(scheduler="synchronous"), call(numbers()))


def test_a_huge_dask_array_costs_only_the_chunks_that_are_read():
    x = da.ones((10**6, 10**6), dtype="i1", chunks=(10**6, 10**4))
    corner = fill_band(da.ones((10**5, 10**5), dtype="i1", chunks=2000), 0, lower=1, copy=True)
    assert corner[-2:, -2:].compute(scheduler="synchronous").tolist() == [[1, 0], [1, 1]]
    assert fill_at(x, [5], 0, axis=1, copy=True).npartitions == x.npartitions


def test_different_dask_fills_have_different_keys():
    x = da.ones((3, 3), chunks=2)
    results = [fill_band(x, 0, lower=at, copy=True) for at in (0, 1)]
    results += [fill_at(x, [at], value, copy=True) for at in (0, 1) for value in (0.0, -0.0)]
    assert len({each.name for each in results}) == 6


@pytest.mark.parametrize("kind", [np.asarray, np.ma.array, torch.tensor, da.from_array])
@pytest.mark.parametrize("is_own_mask", [False, True])
def test_x_and_the_mask_broadcast_together(kind, is_own_mask):
    x, mask = np.array([[1], [2]]), np.array([[[True, False, False]], [[False, True, True]]])
    result = fill(kind(x), [7, 8, 9], where=kind(mask) if is_own_mask else mask, copy=True)
    assert type(result) is type(kind(x))
    assert np.array_equal(np.asarray(result), np.where(mask, [7, 8, 9], x))
    with pytest.raises(tf.ShapeError, match=r"where has shape \(3, 1\), which does not broadcast"):
        fill(kind(x), 0, where=np.ones((3, 1), bool), copy=True)


def test_one_tensor_under_many_masks_in_vmap():
    x, masks = torch.tensor([1.0, 2.0]), torch.eye(2, dtype=torch.bool)
    results = torch.vmap(lambda mask: fill(x, 0, where=mask, copy=True))(masks)
    assert results.tolist() == [[0, 2], [1, 0]]


@pytest.mark.parametrize(
    "x",
    [b"\x01\x02", [1, 2], pa.array([1, 2]), np.frombuffer(b"\x01\x02", "u1")],
    ids=["bytes", "list", "arrow", "read-only"],
)
def test_what_cannot_be_written_is_copied(x):
    result = fill(x, 9, where=[True, False], copy=True)
    assert (type(result), result.tolist(), result.flags.writeable) == (np.ndarray, [9, 2], True)


def test_expanded_and_inference_tensors_are_copied():
    with torch.inference_mode():
        frozen = torch.ones(2)
    for x in (frozen, torch.ones(()).expand(2)):
        assert fill(x, 9, where=[True, False], copy=True).tolist() == [9, 1]


def test_a_masked_array_keeps_its_mask():
    x = np.ma.array([1, 2, 3], mask=[True, True, False])
    assert fill_at(x, 0, 9, copy=True).tolist() == [9, None, 3]
    assert x.tolist() == [None, None, 3]


def test_a_users_kernel_is_not_bypassed():
    def negate(target, value, mask):
        np.copyto(target, -value, where=mask)

    with tf.extend.register_kernel("masked_fill", "cpu", negate):
        assert fill(np.zeros(2), 1, where=[True, False], copy=True).tolist() == [-1, 0]


def test_bad_input():
    x = np.zeros((2, 2), "u1")
    with pytest.raises(tf.ShapeError, match="copy is None; give True or False"):
        fill(x, 1, copy=None)
    with pytest.raises(tf.FillValueError, match="outside uint8"):
        fill_band(x, 300, copy=True)
    with pytest.raises(tf.ShapeError, match="does not broadcast"):
        fill(x, [1, 2, 3], copy=True)
    huge = np.broadcast_to(True, (2**40, 1))
    with pytest.raises(tf.ShapeError, match="over the limit"):
        fill(np.broadcast_to(0, 2**40), 1, where=huge, copy=True)
    assert not x.any()


def test_what_cannot_be_written_advises_a_copy():
    for x in (da.ones(2), torch.ones(2, requires_grad=True)):
        with pytest.raises(tf.TargetError, match="copy=True"):
            fill(x, 0, where=[True, False])
        with pytest.raises(tf.TargetError) as caught:
            tf.prepare_fill(x, 0)
        assert "copy=True" not in str(caught.value)


@pytest.mark.slow
def test_jax_outside_jit_and_with_only_some_arguments_traced():
    script = """
        import jax, jax.numpy as jnp, tensorfill as tf

        x, masks = jnp.array([1.0, 2.0]), jnp.eye(2, dtype=bool)
        eager = tf.fill(x, 0, where=masks, copy=True)
        mapped = jax.vmap(lambda mask: tf.fill(x, 0, where=mask, copy=True))(masks)
        assert isinstance(eager, jax.Array)
        assert eager.tolist() == mapped.tolist() == [[0, 2], [1, 0]]
        slope = jax.grad(lambda value: tf.fill_band(masks * x, value, upper=0, copy=True).sum())
        assert slope(1.0) == 3
        at = jax.jit(lambda indices: tf.fill_at(x, indices, 0, copy=True))
        assert at(jnp.array([-1, 2, -4])).tolist() == [1, 0]
    """
    run_python(script)
