"""`pad_batch(buckets=)`."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.layouts import rounded
from support.strategies import same

from tensorfill import ShapeError, pad_batch


@settings(max_examples=80)
@given(
    st.lists(st.integers(0, 20), max_size=4),
    st.sets(st.integers(1, 16), min_size=1).map(sorted),
    st.sampled_from([list, tuple, np.array, torch.tensor]),
    st.none() | st.integers(0, 20),
    st.sampled_from([1, 4]),
    st.sampled_from(["keep_start", "keep_end"]),
)
def test_the_smallest_bucket_is_taken(lengths, buckets, form, max_length, multiple_of, too_long):
    items = [list(range(1, length + 1)) for length in lengths]
    limit = buckets[-1] if max_length is None else min(buckets[-1], max_length)
    kept = [
        item[:limit] if too_long == "keep_start" else item[::-1][:limit][::-1] for item in items
    ]
    longest = max(map(len, kept), default=0)
    size = rounded(min(size for size in buckets if size >= longest), multiple_of)
    expected = np.array([item + [-1] * (size - len(item)) for item in kept], "i8")
    options = {"max_length": max_length, "multiple_of": multiple_of, "too_long": too_long}
    batch = pad_batch(items, -1, buckets=form(buckets), **options)
    assert same(batch.values, expected.reshape(len(items), size))


def test_buckets_for_several_axes():
    items = [np.ones((3, 5)), np.ones((1, 2))]
    assert pad_batch(items, axis=(0, 1), buckets=[4, 8]).values.shape == (2, 4, 8)
    assert pad_batch(items, axis=(0, 1), buckets=(None, range(2, 9, 2))).values.shape == (2, 3, 6)
    each_its_own = (torch.tensor([2, 7]), torch.tensor([9]))
    assert pad_batch(items, axis=(0, 1), buckets=each_its_own).values.shape == (2, 7, 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"buckets": [1, 2]}, r"item 1 has 3 elements on axis 0, over buckets\[-1\]=2"),
        ({"buckets": [4], "length": 4}, "length and buckets"),
        ({"buckets": [8, 4]}, "must rise"),
        ({"buckets": [0, 4]}, "buckets has 0"),
        ({"buckets": [4.5]}, "buckets"),
        ({"buckets": []}, "one or more"),
        ({"buckets": 4}, "give a sequence"),
        ({"buckets": ([4], [4])}, "2 values for 1 axis"),
    ],
)
def test_bad_buckets(options, message):
    with pytest.raises(ShapeError, match=message):
        pad_batch([[1], [2, 3, 4]], **options)
