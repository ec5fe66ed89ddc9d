"""A call that is answered natively equals its Python function, and can stand in for it."""

import copy
import inspect
import pickle
import typing
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import NUMERIC_DTYPES, layouts, random_bytes, shapes

import tensorfill
from tensorfill import fill, full, full_like, pad

numbers = st.one_of(
    st.integers(-3, 300),
    st.floats(),
    st.booleans(),
    st.sampled_from([2**63 - 1, 2**63, np.float16(0.1), np.uint8(200), (1, 2.5, 3), [7]]),
)
dtypes = st.sampled_from(NUMERIC_DTYPES)
casts = st.sampled_from(["exact", "checked", "truncate", "saturate", "wrong"])
orders = st.sampled_from("CCFAKx")


def outcome(function, *arguments, **options):
    try:
        result = function(*arguments, **options)
    except tensorfill.TensorfillError as error:
        return type(error), str(error)
    flags = result.flags
    return result.dtype, result.shape, result.tobytes(), flags.c_contiguous, flags.f_contiguous


def check(function, *arguments, **options):
    rule = function.__wrapped__
    assert outcome(function, *arguments, **options) == outcome(rule, *arguments, **options)


@given(dtypes.flatmap(layouts), numbers, casts, st.booleans())
def test_fill(layout, number, cast, is_masked):
    where = random_bytes(layout.shape, 1) < 128 if is_masked else None
    found = []
    for function in (fill, fill.__wrapped__):
        memory = random_bytes(layout.size, 0)
        result = outcome(function, layout.over(memory), number, where=where, cast=cast)
        found.append((result, memory.tobytes()))
    assert found[0] == found[1]


@given(shapes(), numbers, st.none() | dtypes, orders, st.sampled_from([None, "numpy"]), casts)
def test_full(shape, number, dtype, order, like, cast):
    check(full, shape, number, dtype, order=order, like=like, cast=cast)


@given(dtypes.flatmap(layouts), numbers, st.none() | dtypes, orders, st.none() | shapes(), casts)
def test_full_like(layout, number, dtype, order, shape, cast):
    x = layout.over(random_bytes(layout.size, 0))
    check(full_like, x, number, dtype, order=order, shape=shape, cast=cast)


@given(dtypes.flatmap(layouts), st.sampled_from([0, 1, (2, 0), -1]), numbers, casts)
def test_pad(layout, width, number, cast):
    check(pad, layout.over(random_bytes(layout.size, 0)), width, fill_value=number, cast=cast)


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


@pytest.mark.parametrize("function", [fill, full, full_like, pad], ids=lambda each: each.__name__)
def test_it_passes_for_a_function(function):
    assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
    assert weakref.ref(function)() is function
    assert inspect.isroutine(function)
    assert f"def {function.__name__}(" in inspect.getsource(function)
    assert "fill_value" in typing.get_type_hints(function)
    assert function.__kwdefaults__["cast"] == "checked"
    assert function.__name__ in repr(function)


def test_it_binds_as_a_method():
    class Fillable(np.ndarray):
        assign = fill

    assert np.zeros(2).view(Fillable).assign(4).tolist() == [4, 4]
    assert Fillable.assign is fill
