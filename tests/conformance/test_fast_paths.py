"""A call that is answered natively equals its Python function, and can stand in for it."""

import copy
import inspect
import pickle
import typing
import weakref
from unittest import mock

import cloudpickle
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.strategies import (
    FIXED_SIZE_DTYPES,
    broadcastable,
    layouts,
    random_array,
    random_bytes,
    shapes,
)

import tensorfill
from tensorfill import HIGHEST, LOWEST, _native, fill, full, full_like, pad, sequence_mask
from tensorfill._backends.torch import tensors

DTYPES = [np.dtype(bool), np.dtype("int4"), *FIXED_SIZE_DTYPES]
VALUES = [
    *(0, 1, -3, 300, 2**63 - 1, 2**63, True, 0.1, -0.0, 1e-9, 1e300, np.inf, np.nan),
    *(2 + 0j, 1e-50 - 1j, complex(np.nan, 1e39), np.complex64(1 + 2j), np.float16(0.1)),
    *(ml_dtypes.bfloat16(1.5), ml_dtypes.int4(-2), np.longdouble(2), np.datetime64(5, "s")),
    *(np.array(2.5), np.array([3], "u1"), np.array(2, "u1").view(bool), np.array(1, ">i4")),
    *(LOWEST, HIGHEST, "-inf", "7", "ab", "abcd", "", np.str_("xyz"), b"1", None),
    *((1, 2.5, 3), [7], [], [1, 0], torch.tensor(2.0), torch.tensor([1, 0])),
]
SHORTCUTS = [fill, full, full_like, pad, sequence_mask, tensorfill.pad_batch, tensorfill.Batch.mask]

dtypes = st.sampled_from(DTYPES)
values = st.sampled_from(VALUES)
casts = st.sampled_from(["checked"] * 4 + ["exact", "truncate", "saturate"] * 2 + ["wrong"])
orders = st.sampled_from("CCKKFAx")
thorough = settings(max_examples=300)


def values_for(layout):
    arrays = broadcastable(layout.shape).map(lambda shape: random_array(shape, layout.dtype, 3))
    return st.integers(0, 9) | values | arrays


def outcome(function, *arguments, **options):
    try:
        result = function(*arguments, **options)
    except tensorfill.TensorfillError as error:
        return type(error), str(error)
    if isinstance(result, torch.Tensor):
        data = tensors.to_host(result).tobytes()
        return result.dtype, result.shape, data, result.is_contiguous(), result.requires_grad
    flags = result.flags
    return result.dtype, result.shape, result.tobytes(), flags.c_contiguous, flags.f_contiguous


def by_the_rule(function, *arguments, **options):
    """Going first also teaches the native side any name, such as LOWEST."""
    with mock.patch.object(_native, "common_value", return_value=None):
        return outcome(function.__wrapped__, *arguments, **options)


def check(function, *arguments, **options):
    assert by_the_rule(function, *arguments, **options) == outcome(function, *arguments, **options)


@pytest.mark.parametrize("dtype", [None, *DTYPES, "U", "f4", torch.bfloat16], ids=str)
def test_every_kind_of_value(dtype):
    for value in VALUES:
        for cast in ("exact", "checked", "truncate", "saturate"):
            check(full, (3, 2), value, dtype, cast=cast)


def test_any_value_is_one_object():
    for value in (*VALUES, np.zeros(1, "i1,i1")[0]):
        assert all(item is value for item in fill(np.empty((2, 2), object), value).flat)


def test_what_is_remembered_is_not_the_callers():
    tensorfill.full((), "abc")[...] = "xyz"
    for count in range(300):  # More than are kept.
        assert [full((), str(count), "int16") for _ in range(2)] == [count] * 2
        assert full((), "abc") == "abc"


@thorough
@given(dtypes.flatmap(layouts), casts, st.booleans(), st.data())
def test_fill(layout, cast, is_masked, data):
    value = data.draw(values_for(layout))
    where = random_bytes(layout.shape, 1) < 128 if is_masked else None
    found = []
    for run in (by_the_rule, outcome):
        memory = random_bytes(layout.size, 0)
        result = run(fill, layout.over(memory), value, where=where, cast=cast)
        found.append((result, memory.tobytes()))
    assert found[0] == found[1]


@pytest.mark.parametrize("dtype", [None, "int8", torch.float16], ids=str)
@pytest.mark.parametrize("device", [None, "cpu", torch.device("cpu"), "cuda:99"], ids=str)
def test_where_a_result_goes(device, dtype):
    for like in (None, "numpy", "torch", np.ones(1), torch.ones(1), "cupy"):
        for shape in (torch.Size([2, 3]), (np.uint8(2), 3), np.int64(3), (True,), (2, -1), [2.0]):
            for order in "CF":
                check(full, shape, 2, dtype, order=order, like=like, device=device)


@thorough
@given(dtypes.flatmap(layouts), st.none() | dtypes, orders, casts, st.data())
def test_full_like(layout, dtype, order, cast, data):
    x, shape = layout.over(random_bytes(layout.size, 0)), data.draw(st.none() | shapes())
    check(full_like, x, data.draw(values_for(layout)), dtype, order=order, shape=shape, cast=cast)


@given(shapes(), st.sampled_from([None, "int8", torch.bool]), orders, st.booleans(), st.data())
def test_full_like_a_tensor(shape, dtype, order, is_tracked, data):
    x = torch.ones(shape, requires_grad=is_tracked)
    check(full_like, x.permute(data.draw(st.permutations(range(x.ndim)))), 1, dtype, order=order)


def widths_for(rank):
    width = st.integers(-4, 3)
    pair = st.tuples(width, width)
    return width | pair | st.lists(pair, min_size=rank, max_size=rank)


@thorough
@given(dtypes.flatmap(layouts), casts, st.data())
def test_pad(layout, cast, data):
    x, widths = layout.over(random_bytes(layout.size, 0)), data.draw(widths_for(len(layout.shape)))
    options = {"fill_value": data.draw(values_for(layout)), "cast": cast}
    expected = by_the_rule(pad, x, widths, **options)
    assert outcome(pad, x, widths, **options) == expected
    if isinstance(expected[0], np.dtype):
        out = np.zeros(expected[1], x.dtype)
        assert pad(x, widths, out=out, **options) is out
        assert out.tobytes() == expected[2]


@given(shapes(), st.booleans(), st.data())
def test_pad_a_tensor(shape, is_tracked, data):
    x = torch.from_numpy(random_bytes(shape, 0)).float().requires_grad_(is_tracked)
    x = x.permute(data.draw(st.permutations(range(x.ndim))))
    check(pad, x, data.draw(widths_for(x.ndim)), fill_value=0.1)


@given(
    st.lists(st.integers(-1, 40), max_size=6),
    st.sampled_from([np.int64, np.uint8, np.float32, torch.tensor]),
    st.sampled_from([None, 0, 7, np.int32(50), -1, True]),
    st.sampled_from([bool, None, "float16", torch.int8, "U2"]),
    st.sampled_from(["right", "left", "center", "up"]),
    st.sampled_from([(1, 0), (0, LOWEST), (0.5, "-inf"), (1, [0, 0])]),
)
def test_sequence_mask(lengths, form, length, dtype, side, values):
    lengths = form(np.array(lengths, np.int64))
    check(sequence_mask, lengths, length, dtype, side=side, keep=values[0], pad=values[1])


def test_a_like_whose_bytes_would_overflow():
    with pytest.raises(tensorfill.ShapeError):
        full_like(np.empty((0, 2**62), "u1"), 1, "float64")


def test_arguments_bind_as_in_python():
    built_at_run_time = "".join(["fill", "_value"])
    for options in ({"fill_value": 3, "dtype": "i1"}, {"dtype": "i1", built_at_run_time: 3}):
        assert full(shape=2, **options).tobytes() == b"\3\3"
    x = np.zeros(2)
    for arguments, options, message in [
        ((x,), {}, "missing 1 required"),
        ((x, 1, None), {}, "takes 2 positional"),
        ((x, 1), {"fill_value": 1}, "multiple values"),
        ((x, 1), {"mask": None}, "unexpected keyword"),
        ((), {"x": x, "fill_value": 1}, "positional-only"),
    ]:
        with pytest.raises(TypeError, match=message):
            fill(*arguments, **options)
    assert not x.any()


@pytest.mark.parametrize("function", SHORTCUTS, ids=lambda each: each.__name__)
def test_it_passes_for_a_function(function):
    assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
    assert weakref.ref(function)() is function
    assert inspect.isfunction(function)
    assert inspect.getfile(function) == inspect.getfile(function.__wrapped__)
    assert cloudpickle.loads(cloudpickle.dumps(function)) is function
    with pytest.raises(TypeError, match="missing"):
        mock.create_autospec(function)()
    assert f"def {function.__name__}(" in inspect.getsource(function)
    assert "return" in typing.get_type_hints(function)
    assert function.__kwdefaults__ == function.__wrapped__.__kwdefaults__
    assert function.__name__ in repr(function)


def test_it_binds_as_a_method():
    class Fillable(np.ndarray):
        assign = fill

    assert np.zeros(2).view(Fillable).assign(4).tolist() == [4, 4]
    assert Fillable.assign is fill
