import array

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.packing import searched_rows, token_lengths

from tensorfill import ShapeError, UnsupportedError, plan_packs


def rows_of(*arguments, **options):
    return [row.tolist() for row in plan_packs(*arguments, **options)]


@given(
    data=st.data(),
    units=st.integers(1, 40),
    unit=st.sampled_from([1, 1, 63, 2**20 + 1, 2**57]),
    strategy=st.sampled_from(["best_fit", "in_order"]),
    max_items=st.none() | st.integers(1, 4),
)
def test_plans_equal_a_search_of_all_rows(data, units, unit, strategy, max_items):
    lengths = [size * unit for size in data.draw(st.lists(st.integers(0, units), max_size=60))]
    options = {"strategy": strategy, "max_items": max_items}
    assert rows_of(lengths, units * unit, **options) == searched_rows(
        lengths, units * unit, **options
    )


@pytest.mark.parametrize("capacity", [2048, 2049, 4097, 50_000])
def test_long_tailed_lengths(capacity):
    lengths = token_lengths(1500).tolist()
    assert rows_of(lengths, capacity) == searched_rows(lengths, capacity)


def test_a_tie_goes_to_the_row_that_reached_its_space_first():
    # Row 1 has 2 free after its second item, but row 0 has had 2 free for longer.
    assert rows_of([8, 5, 3, 2], 10) == [[0, 3], [1, 2]]
    # Here row 1 is the first to have 1 free.
    assert rows_of([12, 10, 9, 7, 1], 20) == [[0, 3], [1, 2, 4]]


@pytest.mark.parametrize("strategy", ["best_fit", "in_order"])
def test_empty_items_are_in_no_row(strategy):
    assert rows_of([0, 2, 0, 2, 0], 4, strategy=strategy, max_items=2) == [[1, 3]]
    for lengths in ([], [0, 0], np.zeros(0)):
        plan = plan_packs(lengths, 4, strategy=strategy)
        assert (len(plan), plan.values.shape, plan.values.dtype) == (0, (0,), np.int64)


def test_the_given_lengths_are_left_alone():
    lengths = np.int64([4, 2, 3, 1])
    plan_packs(lengths, 4)
    assert lengths.tolist() == [4, 2, 3, 1]


def test_huge_capacities_and_lengths():
    assert rows_of([1, 3, 2], 2**62) == [[1, 2, 0]]
    assert rows_of([2**62, 2**62 - 1, 2**62], 2**63 - 1) == [[0, 1], [2]]
    lengths = np.random.default_rng(0).integers(1, 2**61, 800).tolist()
    assert rows_of(lengths, 2**62) == searched_rows(lengths, 2**62)


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        np.uint8,
        lambda lengths: list(np.int32(lengths)),
        lambda lengths: np.array(lengths, ">i8"),
        lambda lengths: np.repeat(lengths, 2)[::2],
        lambda lengths: array.array("h", lengths),
        torch.tensor,
        pa.array,
        lambda lengths: pa.chunked_array([lengths[:1], lengths[1:]]),
        lambda lengths: pd.Series(lengths, index=[9, 8, 7, 6]),
        lambda lengths: pd.Series(lengths, dtype="Int32"),
    ],
)
def test_forms_of_lengths(convert):
    assert rows_of(convert([4, 2, 3, 1]), np.int64(4)) == [[0], [2, 3], [1]]


@pytest.mark.parametrize(
    ("lengths", "capacity", "options", "message"),
    [
        ([1, -2], 4, {}, r"lengths\[1\] is -2"),
        ([1, 2.0], 4, {}, "2.0, a float"),
        (np.array([1.5]), 4, {}, "float64"),
        ([1, True], 4, {}, "True, a bool"),
        (torch.tensor([True]), 4, {}, "bool"),
        ([1, None], 4, {}, "None"),
        ([2**64], 4, {}, "64 bits"),
        ([[1, 2]], 4, {}, r"shape \(1, 2\)"),
        (3, 4, {}, "lengths is a"),
        (iter([1]), 4, {}, "give a list or a tensor"),
        ([1, 5, 6], 4, {}, "item 1 has length 5, over capacity=4"),
        ([1, 5], 4, {"strategy": "in_order"}, "item 1 has length 5"),
        ([1], 0, {}, "capacity is 0"),
        ([1], 2**63, {}, "capacity is"),
        ([1], 4.0, {}, "capacity has 4.0"),
        ([1], True, {}, "capacity has True"),
        ([1], 4, {"max_items": 0}, "max_items is 0"),
        ([1], 4, {"strategy": "bfd"}, "best_fit, in_order"),
    ],
)
def test_bad_input(lengths, capacity, options, message):
    with pytest.raises(ShapeError, match=message):
        plan_packs(lengths, capacity, **options)


@pytest.mark.parametrize("lengths", [pa.array([1, None]), pd.Series([1, None], dtype="Int64")])
def test_a_null_is_no_length(lengths):
    with pytest.raises(UnsupportedError, match="nulls"):
        plan_packs(lengths, 4)
