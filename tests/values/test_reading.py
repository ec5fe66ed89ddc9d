"""Spellings of dtypes, bulk readers, underflow in data, and refusals that come early."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import same

from tensorfill import FillValueError, ShapeError, UnsupportedError, _native, full, scalar
from tensorfill._errors import a_type
from tensorfill._values.conversion import convert, encode, in_argument
from tensorfill._values.dtypes import as_dtype
from tensorfill._values.encoding import encode_item
from tensorfill._values.formats import FORMATS, FloatFormat
from tensorfill._values.nested import read_nested
from tensorfill._values.ranges import join_ranges
from tensorfill._values.rounding import CASTS, for_data


def read_tensor(value):
    return value if isinstance(value, np.ndarray) else None


@pytest.mark.parametrize("dtype", [np.dtype(each) for each in (*FORMATS, *"OTUSM")], ids=str)
def test_a_dtype_class_means_its_dtype(dtype):
    assert as_dtype(type(dtype)) == dtype


def test_dtype_classes_never_mean_objects():
    with pytest.raises(FillValueError, match="outside uint8"):
        full(2, 300, np.dtypes.UInt8DType)
    assert as_dtype([("a", np.dtypes.Int8DType, (2,))]) == np.dtype([("a", "i1", (2,))])
    for spelling in (np.dtype, pl.Int8, pd.Int8Dtype, {"names": ["a"]}, ("i1", 2**70)):
        with pytest.raises(UnsupportedError, match="is not a dtype"):
            as_dtype(spelling)


def test_ints_above_int64_are_read_natively():
    values = [2**63, 5, 2**64 - 1, 0, 2**63 + 1, 2**64, 1]
    target = np.zeros(len(values), np.uint64)
    assert _native.convert(target, values, "exact", 0) == 5
    assert same(target[:5], np.uint64(values[:5]))
    assert _native.convert(target[:2], [2**63, -1], "exact", 0) == 1
    assert full(2, [2**64 - 1, -1], "i8", cast="saturate").tolist() == [2**63 - 1, -1]


bounds = st.integers(-9, 9) | st.integers(-(2**64), 2**64) | st.sampled_from([-(2**63), 2**63 - 1])


@given(bounds, bounds.filter(bool), st.integers(1, 4))
def test_a_range_equals_its_list(start, step, size):
    row = range(start, start + step * size, step)
    for value, listed in ((row, list(row)), ([row, row[::-1]], [list(row), list(row[::-1])])):
        found = read_nested(value, read_tensor)
        assert found.shape == np.shape(listed)
        assert [int(each) for each in found.flat] == np.array(listed, object).ravel().tolist()


def test_ranges_are_read_in_bulk():
    values, offsets = join_ranges([range(0), range(5, 7), range(9, 2), range(3, -4, -3)])
    assert same(values, np.int64([5, 6, 3, 0, -3]))
    assert same(offsets, np.int64([0, 0, 2, 2, 5]))
    assert join_ranges([range(2), [1]]) is join_ranges([range(2**60)] * 16) is None
    assert same(
        read_nested([range(3), range(6, 0, -2)], read_tensor), np.int64([[0, 1, 2], [6, 4, 2]])
    )
    for uneven in ([range(2), range(10**12)], range(10**30), [range(1), range(10**30)]):
        with pytest.raises(ShapeError):
            read_nested(uneven, read_tensor)


def test_a_value_of_the_wrong_shape_is_not_read():
    class Long(Sequence):
        def __len__(self):
            return 10**8

        def __getitem__(self, index):
            assert index == 0
            return 1

    for value in (Long(), [Long()], range(10**8), np.broadcast_to(300, 10**8)):
        with pytest.raises(ShapeError, match=r"^fill_value has shape \(100000000,\), which does"):
            encode(value, np.dtype("u1"), "checked", read_tensor, shape=(2,))
    assert encode([[[1, 2]]], None, "checked", read_tensor, shape=(2,)).shape == (1, 1, 2)


def as_data(values, dtype, cast="checked"):
    return convert(values, np.dtype(dtype), for_data(cast), read_tensor, in_argument("x"))


def test_underflow_in_data_is_rounding():
    data = np.float32([1e-8, -1e-8, 0.5])
    for given_as in (data, data.astype(np.longdouble), data.astype(object)):
        assert same(as_data(given_as, "f2"), np.float16([0, -0.0, 0.5]))
    records = read_nested([(1e-8,)], read_tensor, tuples_are_elements=True)
    assert as_data(records, [("a", "f2")]).tobytes() == bytes(2)
    for values, dtype, cast in (
        (data, "f2", "exact"),
        (data, "i1", "checked"),
        (data * 1e9, "f2", "checked"),
    ):
        with pytest.raises(FillValueError):
            as_data(values, dtype, cast)
    for value in (1e-8, [1e-8, 1], data[:2]):
        with pytest.raises(FillValueError, match="rounds to zero"):
            full(2, value, "f2")
        with pytest.raises(FillValueError, match="cast is 'checked_data'"):
            full(2, value, "f2", cast=for_data("checked"))


NARROW_FLOATS = [
    np.dtype(kind)
    for kind, format in FORMATS.items()
    if isinstance(format, FloatFormat) and format.has_zero and np.dtype(kind).itemsize <= 4
]


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=str)
@pytest.mark.parametrize("cast", [*CASTS, for_data("checked")])
def test_tiny_numbers_round_natively_as_in_python(dtype, cast):
    format = FORMATS[dtype.type]
    step, normal = 2.0 ** (format.min_exponent - format.mantissa_bits), 2.0**format.min_exponent
    points = np.array(
        [1e-300, step / 2**12, step / 2, step, step * 1.5, step * 2.5, normal - step / 2]
    )
    points = np.concatenate([np.nextafter(points, 0), points, np.nextafter(points, 1e9)])
    for number in (*points, *-points):
        target = np.zeros(16, dtype)
        count = _native.convert(target, np.full(16, number), cast, 0)
        try:
            expected = encode_item(number, dtype, cast).tobytes() * 16
        except FillValueError:
            assert count == 0
        else:
            assert count == 16 or (number < 0 and not format.sign_bit)
            assert count == 0 or target.tobytes() == expected


def test_times_choose_their_unit():
    assert scalar(pd.Timestamp(1), "M8") == np.datetime64(1, "ns")
    assert full(2, [1, np.timedelta64(2, "s")], "m8").tobytes() == np.int64([1, 2]).tobytes()
    assert full(2, np.int8([1, 2]), ">m8[s]").tobytes() == np.array([1, 2], ">i8").tobytes()


def test_odd_objects_raise_our_errors():
    class NoIndex:
        def __index__(self):
            raise TypeError("only sometimes an integer")

    with pytest.raises(FillValueError, match="is a NoIndex, not a number"):
        scalar(NoIndex(), "i1")
    with pytest.raises(FillValueError, match="is not text"):
        scalar(pd.NA, np.dtypes.StringDType(na_object=np.nan))


def test_articles():
    values = (1, [], object(), np.ones(1), np.uint8(1))
    assert list(map(a_type, values)) == ["an int", "a list", "an object", "an ndarray", "a uint8"]
