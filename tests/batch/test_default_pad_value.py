"""Without a pad value, a batch is padded with what is empty for its elements."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import tensorfill as tf

RECORD = np.dtype([("name", "U2"), ("count", "i1")])


@pytest.mark.parametrize(
    ("element", "dtype", "empty"),
    [
        ("a", None, ""),
        (b"a", None, b""),
        ("a", "T", ""),
        ("a", object, ""),
        (("a", 1), RECORD, ("", 0)),
        (Fraction(1, 2), None, 0),
        (0.5, None, 0),
    ],
)
def test_the_default(element, dtype, empty):
    assert tf.pad_batch([[element], []], dtype=dtype).values.tolist() == [[element], [empty]]
    assert tf.pack_batch([[element]], dtype=dtype, length=2).values.tolist() == [[element, empty]]


@pytest.mark.parametrize("container", [list, pa.array])
def test_dicts_have_no_default(container):
    items = container([[{"role": "user"}], []])
    with pytest.raises(tf.FillValueError, match=r"objects \(dict\).*pass fill_value"):
        tf.pad_batch(items)
    assert tf.pad_batch(items, None).values.tolist() == [[{"role": "user"}], [None]]


def test_a_zero_that_is_given_stays_a_zero():
    assert tf.pad_batch([["a"], []], 0).values.tolist() == [["a"], ["0"]]
