import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorfill import ShapeError
from tensorfill._geometry.sizes import longest_within, padded_size, read_buckets

BUCKETS = st.none() | st.sets(st.integers(1, 40), min_size=1).map(sorted).map(tuple)


def test_the_bucket_is_chosen_before_rounding():
    sizes = [padded_size(longest, 4, (5, 12)) for longest in (0, 5, 6, 12, 13)]
    assert sizes == [8, 8, 12, 12, 12]
    assert [padded_size(longest, 4, None) for longest in (0, 1, 4, 5)] == [0, 4, 4, 8]


@given(st.integers(1, 50), st.integers(1, 9), BUCKETS)
def test_arrays_and_the_inverse_agree_with_ints(limit, multiple_of, buckets):
    lengths = range(buckets[-1] + 1 if buckets else 60)
    sizes = [padded_size(length, multiple_of, buckets) for length in lengths]
    assert padded_size(np.array(lengths), multiple_of, buckets).tolist() == sizes
    fitting = [length for length in lengths if sizes[length] <= limit]
    assert longest_within(limit, multiple_of, buckets) == max(fitting, default=0)


def test_forms_of_buckets():
    assert read_buckets(None) is None
    for given_buckets in ([2, 4], range(2, 5, 2), np.uint8([2, 4])):
        assert read_buckets(given_buckets) == (2, 4)


@pytest.mark.parametrize(
    "buckets", [[], 8, "8", b"8", {8}, [4, 4], [8, 4], [0, 4], [2**63], [2.0], [True], [[2]]]
)
def test_bad_buckets(buckets):
    with pytest.raises(ShapeError, match="buckets"):
        read_buckets(buckets)
