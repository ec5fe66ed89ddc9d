"""One source of awkward inputs: odd dtypes, empty and 0-d arrays, steps, flips and misalignment."""

import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import tensorfill  # noqa: F401  (makes the ml_dtypes names known to NumPy)

FIXED_SIZE_DTYPES = [
    np.dtype(spelling)
    for spelling in (
        *("uint8", "int16", "float16", "bfloat16", "float8_e4m3fn", "float32", ">i4", "int64"),
        *("float64", "complex64", "complex128", "datetime64[s]", "S3", "S7", "<U3", "V33", "S150"),
        [("a", "u1"), ("b", "<f4")],
    )
]
NUMERIC_DTYPES = [np.dtype(bool), *FIXED_SIZE_DTYPES[:11]]


class Layout(NamedTuple):
    """A strided view of `size` bytes, with untouched ones all around it."""

    dtype: np.dtype
    shape: tuple
    strides: tuple
    offset: int
    size: int

    def over(self, memory):
        return np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)


def shapes(min_rank=0, max_rank=4, max_elements=6000):
    sizes = st.one_of(st.integers(1, 5), st.integers(0, 9), st.sampled_from([31, 64, 65, 131, 300]))
    return (
        st.lists(sizes, min_size=min_rank, max_size=max_rank)
        .map(tuple)
        .filter(lambda shape: math.prod(size or 1 for size in shape) <= max_elements)
    )


@st.composite
def layouts(draw, dtype=None, shape=None):
    dtype = draw(st.sampled_from(FIXED_SIZE_DTYPES)) if dtype is None else dtype
    shape = draw(shapes()) if shape is None else shape
    axes = list(range(len(shape)))
    is_dense = draw(st.booleans())
    strides, offset, extent = [0] * len(shape), draw(st.integers(64, 128)), dtype.itemsize
    for axis in reversed(axes if draw(st.booleans()) else draw(st.permutations(axes))):
        step = 1 if is_dense else draw(st.sampled_from([1, 1, 1, 2, -1, -3]))
        strides[axis] = step * extent
        offset += abs(strides[axis]) * max(shape[axis] - 1, 0) * (step < 0)
        extent = abs(strides[axis]) * max(shape[axis], 1)
        extent += 0 if is_dense else draw(st.sampled_from([0, 0, dtype.itemsize, 1]))
    return Layout(dtype, shape, tuple(strides), offset, extent + 256)


@st.composite
def broadcastable(draw, shape):
    """A shape that broadcasts to `shape`."""
    trailing = shape[draw(st.integers(0, len(shape))) :]
    return tuple(draw(st.sampled_from([size, size, 1])) for size in trailing)


def random_bytes(size, seed):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def random_array(shape, dtype, seed):
    """Arbitrary bits, which a fill of the same dtype must keep."""
    if dtype.kind == "U":
        letters = np.random.default_rng(seed).integers(
            1, 5000, math.prod(shape) * dtype.itemsize // 4
        )
        return np.ndarray(shape, dtype, letters.astype(np.uint32))
    return np.ndarray(shape, dtype, random_bytes(math.prod(shape) * dtype.itemsize, seed))


def as_bytes(array):
    """A view with opaque items, so that NumPy copies them without interpreting them."""
    return array.view(np.dtype((np.void, array.itemsize)))


def same(actual, expected):
    expected = np.asarray(expected)
    return (actual.dtype, actual.shape, actual.tobytes()) == (
        expected.dtype,
        expected.shape,
        expected.tobytes(),
    )


seeds = st.integers(0, 2**32 - 1)
