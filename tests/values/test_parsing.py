"""Numeric strings, and inputs so large that only a shortcut can decide them."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.strategies import same

from tensorfill import FillValueError, ShapeError, full, pad_batch, scalar


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("9007199254740993", "int64", 2**53 + 1),
        (" -Inf ", "float32", -math.inf),
        ("+infinity", "float32", math.inf),
        ("NaN", "float32", math.nan),
        ("True", "bool", True),
        ("false", "float32", 0),
        ("-0", "float32", -0.0),
        ("1_000.", "int16", 1000),
        (".5E+1", "int16", 5),
        ("1+2j", "complex64", 1 + 2j),
        ("(1e1-j)", "complex64", 10 - 1j),
        ("2J", "complex64", 2j),
        ("0e999999999", "int8", 0),
    ],
)
def test_numbers(text, dtype, expected):
    assert same(full((), text, dtype, cast="exact"), np.array(expected, dtype))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        *((text, "is not a number") for text in ("abc", "", "-", ".", "e5", "()", "--1", "٣")),
        ("1.5x", "'x' after the number"),
        ("1,5", "decimal point"),
        ("0x10", "'x10' after the number"),
        ("1e", "'e' after the number"),
        ("1 2", "after the number"),
        ("1__0", "after the number"),
    ],
)
def test_what_is_not_a_number(text, reason):
    with pytest.raises(FillValueError, match=reason):
        scalar(text, "float32")


@settings(max_examples=1500)
@given(
    st.lists(st.sampled_from([*"0019+-._ej", "inf", "nan", "e-3", "25"]), max_size=7).map("".join)
)
def test_the_grammar_is_pythons(text):
    try:
        expected = complex(text)
    except ValueError:
        with pytest.raises(FillValueError):
            scalar(text, "complex128", cast="saturate")
    else:
        if "inf" not in text and np.isinf(expected):
            expected = np.nan_to_num(expected)
        np.testing.assert_equal(scalar(text, "complex128", cast="saturate"), expected)


HUGE = {
    "exponent": "1e999999999",
    "digits": "9" * 1_000_000,
    "exponent's digits": "1e" + "9" * 1_000_000,
    "Decimal": Decimal("1e999999999"),
    "int": 1 << 4_000_000,
    "Fraction": Fraction((1 << 4_000_000) + 1, 2),
}


@pytest.mark.parametrize("name", HUGE)
@pytest.mark.parametrize("dtype", ["int64", "float32", "longdouble"])
def test_huge_numbers(name, dtype):
    with pytest.raises(FillValueError, match="is outside") as error:
        scalar(HUGE[name], dtype)
    assert len(str(error.value)) < 250
    limit = (np.iinfo if dtype == "int64" else np.finfo)(dtype).max
    assert scalar(HUGE[name], dtype, cast="saturate") == limit


def test_a_digit_far_out_still_counts():
    with pytest.raises(FillValueError, match="rounds to zero"):
        scalar("1e-999999999", "float64")
    assert scalar("2049." + "0" * 1_000_000, "float16") == 2048
    assert scalar("2049." + "0" * 1_000_000 + "1", "float16") == 2050
    assert scalar("0." + "0" * 1_000_000 + "7e1000001", "int8") == 7


def doubled(innermost, depth):
    for _ in range(depth):
        innermost = [innermost, innermost]
    return innermost


def absurd_lists():
    itself, later, deep = [], [1], [1]
    itself.append(itself)
    later.append(later)
    for _ in range(100_000):
        deep = [deep]
    return {
        "itself": itself,
        "itself, later": later,
        "deep": deep,
        "2^60 ones": doubled([1], 60),
        "2^45 ones": doubled([1], 45),
        "2^62 empties": doubled([], 62),
        "uneven": [[1, 2], [3]],
        "empty first": [[], [1]],
    }


@pytest.mark.parametrize("name", absurd_lists())
def test_absurd_lists_are_refused(name):
    nested = absurd_lists()[name]
    for call in (lambda: full(2, nested), lambda: full(nested, 0), lambda: pad_batch([nested])):
        with pytest.raises(ShapeError):
            call()
