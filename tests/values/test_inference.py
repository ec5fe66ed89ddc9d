"""A dtype that tensorfill chooses never changes an element."""

import datetime
import functools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.strategies import same

from tensorfill import FillValueError, UnsupportedError, full, pad_batch
from tensorfill._dispatch.select import read_tensor
from tensorfill._values.formats import FORMATS, FloatFormat, IntegerFormat
from tensorfill._values.inference import choose_dtype, widen_for
from tensorfill._values.nested import Elements

BIG = 2**53 + 1


def choose(*groups, **options):
    as_read = (Elements((len(each),), each) if type(each) is list else each for each in groups)
    return choose_dtype(as_read, **options)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([np.uint64([BIG]), [1, 2]], "uint64"),
        ([np.uint64([BIG]), [-1]], "int64"),
        ([[2**63 + 1], [True, 1]], "uint64"),
        ([[2**63, -1]], "float64"),
        ([[2**60, 0.5]], "float64"),
        ([np.int64([1]), np.float32([1])], "float64"),
        ([np.int64([101]), np.array([])], "int64"),
        ([[1], np.array([], "U9")], "int64"),
        ([[], np.int8([]), np.int16([])], "int16"),
        ([[], []], None),
        ([], None),
        ([[2**64, 0.5]], "object"),
        ([[Fraction(1, 3), BIG], np.ones(1)], "object"),
        ([np.array(["2020"], "M8[Y]"), np.array([1], "M8[ns]")], "M8[ns]"),
        ([np.array([(1,)], [("a", "i8")]), np.ones(1, [("a", "f4")])], [("a", "f8")]),
    ],
)
def test_the_chosen_dtype(groups, expected):
    chosen = choose(*groups)
    assert chosen is None if expected is None else chosen == np.dtype(expected)


@pytest.mark.parametrize(
    "groups",
    [
        [[2**63 + 1, -1]],
        [[2**63 + 1], [-1]],
        [[0.5, BIG]],
        [[np.int64(BIG), 1j]],
        [np.array([[1, BIG]], ">i8"), np.float16([1])],
        [np.array(["3000"], "M8[Y]"), np.array([1], "M8[ns]")],
        [np.array(["2021"], "M8[Y]"), np.array([1], "M8[W]")],
        [np.array([1], "M8[ns]"), [None]],
        [np.array([(BIG,)], [("a", "i8")]), np.ones(1, [("a", "f4")])],
    ],
)
def test_values_that_no_dtype_joins(groups):
    with pytest.raises(FillValueError, match=r"would change .*; give a dtype"):
        choose(*groups)


def test_text_holds_the_pad_value():
    assert widen_for("<pad>", choose(["a", "b"], ["c"]), read_tensor) == "U5"
    assert widen_for(np.array("a", "U9"), choose(["abc"]), read_tensor) == "U3"
    assert widen_for([-100, b"ab"], choose(np.array([b"a"])), read_tensor) == "S4"
    assert widen_for("<pad>", choose([1]), read_tensor) == "i8"


def test_a_fill_value_is_inferred_the_same_way():
    assert same(full(2, [np.uint64(BIG), 1]), np.uint64([BIG, 1]))
    for value in ([2**63 + 1, -1], [0.5, BIG], [BIG, 0.5]):
        with pytest.raises(FillValueError, match="give a dtype"):
            full(2, value, cast="saturate")


@st.composite
def arrays(draw):
    kinds = [
        kind for kind, format in FORMATS.items() if type(format) in (IntegerFormat, FloatFormat)
    ]
    kind = draw(st.sampled_from([np.int64, np.uint64]) | st.sampled_from(kinds))
    numbers = st.sampled_from([1, -1, 3, 2**-20, 0.3, 257, BIG, 2**63 + 1, -(2**200), 2**200])
    return full(2, [draw(numbers), draw(numbers)], kind, cast="saturate")


@settings(max_examples=500)
@given(st.lists(arrays(), min_size=2, max_size=3))
def test_no_element_changes(groups):
    try:
        dtype = choose(*groups)
    except UnsupportedError:
        with pytest.raises(TypeError):  # NumPy cannot promote them either.
            functools.reduce(np.promote_types, dict.fromkeys(group.dtype for group in groups))
        return
    except FillValueError:
        wide = [int(each) for group in groups if group.dtype.kind in "iu" for each in group]
        assert any(math.floor(float(each)) != each for each in wide)
        return
    for group in groups:
        assert same(full(2, full(2, group, dtype), group.dtype, cast="exact"), group)


@pytest.mark.parametrize(
    "times",
    [
        np.array([[1, 2], [3, 4]], "M8[ns]").T,
        np.array([[1, 2]], ">m8[ns]"),
        np.array([[1, 2]], "m8[M]"),
        np.array([["12000-01-01", "-0001-01-01"]], "M8[D]"),
    ],
)
def test_a_time_that_python_cannot_hold_does_not_become_a_bare_int(times):
    objects = pad_batch([times], None, dtype=object).values[0]
    assert list(map(repr, objects.flat)) == list(map(repr, times.flat))


def test_times_beside_objects_keep_their_meaning():
    dates = np.array(["2020-01-02", "12000-01-01"], "M8[D]")
    values = pad_batch([dates, np.array([None])], None).values
    assert list(map(repr, values[0])) == [repr(datetime.date(2020, 1, 2)), repr(dates[1])]


@pytest.mark.parametrize(
    ("text", "utc"),
    [("2024-01-01T12+05:30", "2024-01-01T06:30"), ("2024-01-01T12+05:00", "2024-01-01T07")],
)
def test_the_chosen_unit_holds_a_zones_minutes(text, utc):
    assert same(full(1, text, "M8"), np.array([utc], "M8"))
