"""`fill_at`, `fill_band` and `fill_padding` on the host, and `where=` with integers."""

import numpy as np
import pytest
import torch
from support.parts import PARTS, check_part, peak_bytes, random_shape, random_value_shape
from support.strategies import FIXED_SIZE_DTYPES, random_bytes, same
from support.targets import HOST_TARGETS, HostTarget

import tensorfill
from tensorfill import (
    FillValueError,
    ShapeError,
    TargetError,
    UnsupportedError,
    fill_at,
    fill_band,
    fill_padding,
)

each_call = pytest.mark.parametrize("name", PARTS)


def cases(name, count):
    random = np.random.default_rng(0)
    for _ in range(count):
        shape = random_shape(random, 2)
        yield random, shape, PARTS[name](random, shape)


@each_call
@pytest.mark.parametrize("place", HOST_TARGETS)
def test_any_view_of_any_dtype(place, name):
    random = np.random.default_rng(list(place.encode()))
    with HOST_TARGETS[place]() as target:
        for dtype in FIXED_SIZE_DTYPES * 8:
            check_part(target, random, name, dtype)


@each_call
@pytest.mark.parametrize("place", [next(iter(HOST_TARGETS)), "streaming"])
def test_parts_that_threads_share(place, name):
    random = np.random.default_rng(1)
    with HOST_TARGETS[place]() as target:
        for shape in [(3, 130, 401), (2, 50_001), (2001, 7, 9), (20_000, 3)] * 2:
            check_part(target, random, name, np.dtype("S3"), shape)


def test_many_indices_into_a_vector():
    random = np.random.default_rng(2)
    for dtype in FIXED_SIZE_DTYPES:
        for shape in (300,), (300,), (1, 300, 1), (1,):
            check_part(HostTarget(), random, "fill_at", dtype, shape)


@each_call
@pytest.mark.parametrize("dtype", [object, "T", [("a", "O"), ("b", "i2")]])
def test_elements_that_are_not_bytes(name, dtype):
    for random, shape, part in cases(name, 15):
        x = random.integers(0, 99, shape).astype(dtype)[::-1]
        # For plain objects, an array as the value would itself be the object.
        value_shape = () if dtype is object else random_value_shape(random, shape)
        value = random.integers(100, 199, value_shape).astype(dtype)
        expected = np.where(part.selected, value, x)
        part.fill(x, value if value.ndim else value[()])
        assert x.tolist() == expected.tolist()


@each_call
def test_gaps_between_fields_are_not_written(name):
    dtype = np.dtype([("a", "u1"), ("b", "<i4")], align=True)
    for random, shape, part in cases(name, 15):
        actual = random_bytes(int(np.prod(shape)) * 8, random)
        expected = actual.copy()
        for field in dtype.names:
            np.ndarray(shape, dtype, expected)[field][part.selected] = 7
        part.fill(np.ndarray(shape, dtype, actual), (7, 7))
        assert same(actual, expected)


@each_call
@pytest.mark.parametrize("kind", ["none", "soft", "hard"])
@pytest.mark.parametrize("value", [7, np.ma.masked], ids=["number", "masked"])
def test_masked_arrays_behave_as_in_assignment(name, kind, value):
    for random, shape, part in cases(name, 10):
        mask = np.ma.nomask if kind == "none" else random.random(shape) < 0.4
        x = np.ma.array(np.ones(shape), mask=mask, hard_mask=kind == "hard")
        expected = x.copy()
        expected[part.selected] = value
        part.fill(x, value)
        assert same(x.data, expected.data)
        assert same(np.ma.getmaskarray(x), np.ma.getmaskarray(expected))


@each_call
def test_the_value_may_lie_in_the_target(name):
    for random, shape, part in cases(name, 15):
        x = random.random(shape)
        expected = np.where(part.selected, x[::-1, ..., ::-1], x)
        assert same(part.fill(x, x[::-1, ..., ::-1]), expected)


def test_the_indices_may_lie_in_the_target():
    x = np.arange(100)[::-1].copy()
    assert fill_at(x, x[:70], -1).tolist() == [*range(99, 69, -1), *[-1] * 70]


@each_call
@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.cfloat]
)
def test_torch_tensors(name, dtype, tracked):
    for random, shape, part in cases(name, 8):
        start = random.integers(1, 5, shape[::-1]).astype("f4")
        x = torch.from_numpy(start.copy()).requires_grad_(tracked).to(dtype, copy=True)
        x = x.permute(*reversed(range(x.ndim)))
        value = -random.integers(1, 5, random_value_shape(random, shape))
        assert part.fill(x, value) is x
        assert x.tolist() == np.where(part.selected, value, start.T).tolist()


@each_call
@pytest.mark.parametrize("value_shape", [None, (), (4,)])
def test_gradients(name, value_shape):
    random = np.random.default_rng(3)
    for _ in range(3):
        part = PARTS[name](random, (2, 3, 4))
        x = torch.rand(2, 3, 4, dtype=torch.float64, requires_grad=True)
        value = 2.5 if value_shape is None else x.new_ones(value_shape).requires_grad_()
        assert torch.autograd.gradcheck(
            lambda x, value, part=part: part.fill(x.clone(), value), (x, value), fast_mode=True
        )


@each_call
def test_autograd_notices_a_write(name):
    weight, saved = torch.ones(3, 3, requires_grad=True), torch.ones(3, 3)
    loss = (weight * saved).sum()
    {
        "fill_at": lambda: fill_at(saved, 0, 2),
        "fill_band": lambda: fill_band(saved, 2, lower=0),
        "fill_padding": lambda: fill_padding(saved, [0, 1, 2], 2),
    }[name]()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_spellings_of_indices_lengths_and_bounds():
    for indices in (1, [1], (-2,), range(1, 2), np.uint8([1]), np.array([1], ">i2")):
        assert fill_at(np.zeros(3), indices, 5).tolist() == [0, 5, 0]
    assert fill_at(bytearray(3), torch.tensor([2, 2]), 5) == b"\0\0\5"
    assert fill_at(np.zeros(0), [], 5).size == 0
    lengths = torch.tensor([1, 0], dtype=torch.int32)
    assert fill_padding(torch.ones(2, 2), lengths, axis=-1).tolist() == [[1, 0], [0, 0]]
    assert fill_band(np.zeros((2, 2)), 1, lower=-(2**80), upper=2**80).all()
    assert not fill_band(np.zeros((2, 2)), 1, lower=2**80).any()
    assert not fill_band(np.zeros((2, 2)), 1, lower=1, upper=np.int8(0)).any()


BAD_CALLS = [
    (ShapeError, "index 3 is out of range", lambda x: fill_at(x, [0, 3], 7)),
    (ShapeError, "index -5 is out of range", lambda x: fill_at(x, [0, -5], 7, axis=1)),
    (ShapeError, "index 3 is out of range", lambda x: fill_at(x, torch.tensor([0, 3]), 7)),
    (ShapeError, "64 bits", lambda x: fill_at(x, [0, 2**64], 7)),
    (ShapeError, "give a vector", lambda x: fill_at(x, [[0]], 7)),
    (ShapeError, "indices", lambda x: fill_at(x, [0.0], 7)),
    (ShapeError, "indices", lambda x: fill_at(x, [True, False, True], 7)),
    (ShapeError, "give integers", lambda x: fill_at(x, np.ones(3, bool), 7)),
    (ShapeError, "axis 2 is out of range", lambda x: fill_at(x, [0], 7, axis=2)),
    (ShapeError, "broadcast", lambda x: fill_at(x, [0], [1, 2])),
    (FillValueError, "float16", lambda x: fill_at(x, [0], 1e9)),
    (ShapeError, "two axes", lambda x: fill_band(x[0], 7)),
    (ShapeError, "lower", lambda x: fill_band(x, 7, lower=0.5)),
    (FillValueError, "float16", lambda x: fill_band(x, 1e9)),
    (ShapeError, "each of 3 items", lambda x: fill_padding(x, [1, 2])),
    (ShapeError, "each of 3 items", lambda x: fill_padding(x, 1)),
    (ShapeError, r"lengths\[2\] is 5", lambda x: fill_padding(x, [0, 0, 5])),
    (ShapeError, r"lengths\[2\] is -1", lambda x: fill_padding(x, torch.tensor([0, 0, -1]))),
    (ShapeError, "lengths", lambda x: fill_padding(x, [0.0, 1.0, 2.0])),
    (ShapeError, "is the batch", lambda x: fill_padding(x, [0, 0, 0], axis=-2)),
    (ShapeError, "side", lambda x: fill_padding(x, [0, 0, 0], side="both")),
    (FillValueError, "float16", lambda x: fill_padding(x, [0, 0, 0], 1e9)),
]


@pytest.mark.parametrize(("error", "message", "call"), BAD_CALLS)
def test_bad_input_writes_nothing(error, message, call):
    tracked = torch.ones(3, 4, requires_grad=True).half()
    for x in np.ones((3, 4), "float16"), tracked.detach().clone(), tracked:
        with pytest.raises(error, match=message):
            call(x)
        assert x.tolist() == [[1] * 4] * 3
        assert getattr(x, "_version", 0) == 0


@each_call
def test_targets_that_cannot_be_written(name):
    part = PARTS[name](np.random.default_rng(0), (3, 4))
    shared = np.lib.stride_tricks.as_strided(np.ones(6), (3, 4), (8, 8))
    for x in np.broadcast_to(1.0, (3, 4)), shared, torch.ones(3, 4, requires_grad=True):
        with pytest.raises(TargetError):
            part.fill(x, 7)
        assert x.tolist() == [[1] * 4] * 3


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2048, 2048), (1 << 21, 2), (2, 1 << 21), (1 << 16, 8, 8)])
@pytest.mark.parametrize("order", "CF")
def test_no_temporary_grows_with_the_tensor(shape, order):
    x = np.ones(shape, np.uint8, order)
    assert peak_bytes(lambda: fill_at(x, [0, -1], 7, axis=-1)) < 1 << 14
    assert peak_bytes(lambda: fill_band(x, 7, upper=0)) < 1 << 20
    assert peak_bytes(lambda: fill_band(x, 7, lower=0)) < 1 << 20
    lengths = np.ones(len(x), np.int64)
    assert peak_bytes(lambda: fill_padding(x, lengths, 7)) < (1 << 14) + 6 * lengths.nbytes


@pytest.mark.parametrize("dtype", ["int8", "int32", ">i8", "uint64"])
def test_where_takes_zeros_and_ones(dtype):
    mask = np.array([1, 0, 1], dtype)
    tracked = torch.zeros(3, requires_grad=True).clone()
    for x in np.zeros(3), torch.zeros(3), tracked:
        with pytest.raises(UnsupportedError, match="other than 0 and 1"):
            tensorfill.fill(x, 9, where=mask * 2)
        assert tensorfill.fill(x, 7, where=mask).tolist() == [7, 0, 7]
        assert tensorfill.fill(x, 5, where=torch.tensor([0, 1, 0])).tolist() == [7, 5, 7]


@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [((9000, 17), 0, 5000), ((9000, 64), 0, 9000), ((3, 3000, 40), 1, 2000), ((40, 50), 0, 99)],
)
def test_many_rows_in_any_order_with_repeats(shape, axis, count):
    indices = np.random.default_rng(0).integers(-shape[axis], shape[axis], count, np.int32)
    actual, expected = np.ones((2, *shape), np.float32)
    fill_at(actual, indices, -0.0, axis=axis)
    np.moveaxis(expected, axis, 0)[indices] = -0.0
    assert actual.tobytes() == expected.tobytes()
