"""Floats are rounded once. The oracle is the sorted list of each format's own values."""

import math
from fractions import Fraction

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.strategies import same

import tensorfill
from tensorfill import _native
from tensorfill._values.encoding import encode_item
from tensorfill._values.formats import FORMATS, FloatFormat
from tensorfill._values.rounding import CASTS, for_data

NUMERIC = [np.dtype(kind) for kind in FORMATS]
SMALL_FLOATS = [d for d in NUMERIC if isinstance(FORMATS[d.type], FloatFormat) and d.itemsize <= 2]


def ladder(dtype):
    """The non-negative finite values in order, whose codes are 0, 1, 2..."""
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}")
    with np.errstate(invalid="ignore"):
        values = codes.view(dtype).astype(np.float64)
    return values[np.isfinite(values) & ~np.signbit(values)]


def test_the_table_has_every_float_of_ml_dtypes():
    names = {name for name in ml_dtypes.__all__ if "float" in name}
    assert names | {"float16"} == {dtype.name for dtype in SMALL_FLOATS}


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_every_midpoint(dtype):
    values = ladder(dtype)
    lower, middles = np.arange(len(values) - 1), (values[:-1] + values[1:]) / 2
    inputs = np.concatenate([np.nextafter(middles, 0), middles, np.nextafter(middles, np.inf)])
    expected = values[np.concatenate([lower, lower + lower % 2, lower + 1])]
    if ml_dtypes.finfo(dtype).min < 0:
        inputs, expected = np.concatenate([inputs, -inputs]), np.concatenate([expected, -expected])
    expected = expected.astype(dtype)  # Exact: each is a value of the dtype.

    for given_as in (inputs, inputs[::-1].copy()[::-1], inputs.tolist()):
        assert same(tensorfill.full(inputs.shape, given_as, dtype, cast="truncate"), expected)
    # The Python rule, which Fractions and strings get.
    ties = slice(len(middles), 2 * len(middles))
    exact = list(map(Fraction, middles.tolist()))
    assert same(tensorfill.full(len(exact), exact, dtype, cast="truncate"), expected[ties])
    hair = Fraction(1, 2**200)
    for nudge, codes in ((-hair, lower), (hair, lower + 1)):
        nudged = [middle + nudge for middle in exact[::17]]
        actual = tensorfill.full(len(nudged), nudged, dtype, cast="truncate")
        assert same(actual, values[codes[::17]].astype(dtype))


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_limits_and_special_values(dtype):
    info, values = ml_dtypes.finfo(dtype), ladder(dtype)
    assert tensorfill.scalar(tensorfill.HIGHEST, dtype) == info.max
    assert tensorfill.scalar(tensorfill.LOWEST, dtype) == info.min
    assert same(tensorfill.full(values.shape, values, dtype, cast="exact"), values.astype(dtype))
    assert same(tensorfill.full(values.shape, values.astype(dtype), "f8", cast="exact"), values)

    half_step = 2.0 ** (math.frexp(values[-1])[1] - 2 - info.nmant)
    assert tensorfill.scalar(values[-1] + half_step * 0.99, dtype) == info.max
    for beyond in (values[-1] + half_step * 1.01, 10**400):
        with pytest.raises(tensorfill.FillValueError, match="saturate"):
            tensorfill.scalar(beyond, dtype)
        assert tensorfill.scalar(beyond, dtype, cast="saturate") == info.max
        assert tensorfill.scalar(-beyond, dtype, cast="saturate") == info.min

    for special, is_kept in ((math.inf, np.isinf), (math.nan, np.isnan)):
        if is_kept(np.array(special).astype(dtype)):
            assert same(tensorfill.full((), special, dtype, cast="exact"), np.array(special, dtype))
        else:
            with pytest.raises(tensorfill.FillValueError):
                tensorfill.scalar(special, dtype, cast="truncate")
    if values[0] == 0:
        assert same(tensorfill.full((), -0.0, dtype, cast="exact"), np.array(-0.0).astype(dtype))


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (1 + 2**-11 + 2**-40, "float16", 1 + 2**-10),
        (65519.999, "float16", 65504),
        (1 + 2**-8 + 2**-40, "bfloat16", 1 + 2**-7),
        (1 + 2**-4 + 2**-40, "float8_e4m3fn", 1.125),
        (1 + 2**-3 + 2**-40, "float8_e5m2", 1.25),
        (2**60 + 2**36 + 1, "float32", 2**60 + 2**37),
        (2**30 + 2**22 + 1, "bfloat16", 2**30 + 2**23),
        (2**70, "bfloat16", 2**70),
        ("1.00000005960464477539062500000000000000001", "float32", 1 + 2**-23),
    ],
)
def test_cases_that_other_libraries_round_twice(value, dtype, expected):
    assert float(tensorfill.scalar(value, dtype)) == expected


@settings(max_examples=400)
@given(st.floats(allow_nan=False), st.integers(-160, 130))
def test_float32_agrees_with_gfloat(value, exponent):
    value = math.ldexp(math.frexp(value)[0], exponent) if math.isfinite(value) else 0.0
    expected = gfloat.round_float(gfloat.formats.format_info_binary32, value, sat=True)
    for given_as in (value, Fraction(value)):
        assert float(tensorfill.scalar(given_as, "float32", cast="saturate")) == expected


@given(st.fractions(), st.integers(-1100, 900))
def test_float64_agrees_with_python(fraction, exponent):
    value = (fraction % 2**64) * Fraction(2) ** exponent
    assert tensorfill.scalar(value, "float64", cast="truncate") == float(value)


@pytest.mark.parametrize(
    "text", ["0.1", "-1e4000", "3e-4940", "18446744073709551615", "-0.0", "inf"]
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_long_double_agrees_with_the_c_library(text):
    stored = tensorfill.full(2, text, np.longdouble)
    assert stored[1] == np.longdouble(text)
    assert np.signbit(stored[1]) == text.startswith("-")
    assert same(tensorfill.full(2, np.longdouble(text), np.longdouble), stored)


numbers = st.one_of(
    st.booleans(),
    st.floats(),
    st.floats(width=16),
    st.integers(-(2**63), 2**64 - 1),
    st.builds(
        lambda e, d, s: s * (2**e + d),
        st.integers(0, 62),
        st.integers(-2, 2),
        st.sampled_from([1, -1]),
    ),
    st.builds(math.ldexp, st.integers(-64, 64), st.integers(-160, 70)),
    st.floats(width=32).map(np.float32),
    st.floats(width=16).map(np.float16),
    st.integers(0, 2**64 - 1).map(np.uint64),
    st.integers(-128, 127).map(np.int8),
)


def by_python_rule(number, dtype, cast):
    try:
        return encode_item(number, dtype, cast).tobytes()
    except tensorfill.FillValueError:
        return None


@settings(max_examples=300)
@given(numbers)
def test_the_native_rule_equals_the_python_rule(number):
    for dtype in NUMERIC:
        for cast in (*CASTS, for_data("checked")):
            native = np.zeros(1, dtype)
            expected = by_python_rule(number, dtype, cast)
            if _native.convert(native, [number], cast, 0):
                assert native.tobytes() == expected, (dtype, cast)
            else:
                assert expected is None or dtype.char in "gG" or dtype.name.endswith("fnu")


@pytest.mark.parametrize("source", [d for d in NUMERIC if d.itemsize == 1], ids=str)
def test_arrays_convert_as_their_elements_do(source):
    bits = (
        1
        if source == np.bool
        else getattr(ml_dtypes, "finfo" if "float" in source.name else "iinfo")(source).bits
    )
    values = np.arange(2**bits, dtype=np.uint8).view(source)
    for dtype in map(np.dtype, ("int4", "uint8", "float8_e4m3fnuz", "float16", ">f4", "complex64")):
        expected = [by_python_rule(value, dtype, "saturate") for value in values]
        fitting = values[[each is not None for each in expected]]
        actual = tensorfill.full(fitting.shape, fitting, dtype, cast="saturate")
        assert actual.tobytes() == b"".join(filter(None, expected))


def test_flush_to_zero_has_no_say():
    import torch

    tiny = np.array([1, 2, 3, 4, 5], np.uint32).view(np.float32)
    wide = tiny.astype(np.float64)
    assert torch.set_flush_denormal(True)
    try:
        assert tensorfill.full((), 1e-40, "float32").view(np.uint32) == 71362
        assert tensorfill.full((), "5e-324", "float64").view(np.uint64) == 1
        assert same(tensorfill.full(5, wide, "float32"), tiny)
        assert same(tensorfill.full(5, tiny, "float64"), wide)
    finally:
        torch.set_flush_denormal(False)
