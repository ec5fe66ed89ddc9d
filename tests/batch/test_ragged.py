import array
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tensorfill import FillValueError, Ragged, ShapeError, UnsupportedError, pad_batch

ITEMS = [[1, 2], [], [3, 4, 5]]


def listed(ragged):
    return [sequence.tolist() for sequence in ragged]


@pytest.mark.parametrize("convert", [np.array, torch.tensor, lambda flat: array.array("q", flat)])
def test_sequences_are_views_of_the_last_level(convert):
    values = convert([1, 2, 3, 4, 5])
    ragged = Ragged(values, [[0, 1, 3], [0, 2, 2, 5]])
    assert listed(ragged) == listed(reversed(ragged))[::-1] == ITEMS
    assert [ragged[index].tolist() for index in range(-3, 3)] == ITEMS * 2
    ragged[np.int8(-1)][0] = 9
    next(iter(ragged))[1] = 8
    assert values.tolist() == [1, 8, 9, 4, 5]


@pytest.mark.parametrize("index", [3, -4, 2**70])
def test_an_index_out_of_range(index):
    with pytest.raises(IndexError, match="out of range for 3 sequences") as caught:
        Ragged.from_items(ITEMS)[index]
    assert isinstance(caught.value, ShapeError)


@pytest.mark.parametrize("index", [1.0, True, slice(1), None])
def test_an_index_is_an_integer(index):
    with pytest.raises(ShapeError, match="give an integer"):
        Ragged.from_items(ITEMS)[index]


@given(
    st.lists(st.lists(st.integers(0, 3), max_size=6), max_size=5),
    st.sampled_from(["right", "left", "center"]),
)
def test_padding_comes_off_again(items, side):
    batch = pad_batch(items, 0, side=side, multiple_of=3)
    assert listed(Ragged.from_padded(batch.values, batch.lengths, side=side)) == items
    assert listed(Ragged.from_mask(batch.values, batch.mask())) == items
    assert listed(Ragged.from_items(items)) == items


@pytest.mark.parametrize(
    "items",
    [
        ITEMS,
        [np.uint8([1]), np.int8([-1, 2])],
        [[1], [2.5, 3]],
        [torch.ones(2, 3, dtype=torch.bfloat16), torch.zeros(1, 3, dtype=torch.bfloat16)],
        pa.array(ITEMS, pa.list_(pa.int16()))[1:],
        Ragged(np.arange(4), [0, 1, 4]),
    ],
)
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_items_are_read_as_by_pad_batch(items, dtype):
    ragged, batch = Ragged.from_items(items, dtype), pad_batch(items, dtype=dtype)
    assert (type(ragged.values), ragged.values.dtype) == (type(batch.values), batch.values.dtype)
    assert listed(ragged) == listed(batch.unpad())


def test_bad_items():
    with pytest.raises(FillValueError, match="item 1, position 1: 300"):
        Ragged.from_items([[1], [2, 300]], "uint8")
    with pytest.raises(ShapeError, match="differ on axis 1"):
        Ragged.from_items([np.ones((1, 2)), np.ones((1, 3))])
    with pytest.raises(UnsupportedError, match="give an iterable"):
        Ragged.from_items(5)


def test_gradients_reach_the_kept_elements():
    items = [torch.ones(size, requires_grad=True) for size in (2, 1)]
    (Ragged.from_items(items).values * torch.tensor([1, 2, 3])).sum().backward()
    assert [item.grad.tolist() for item in items] == [[1, 2], [3]]
    values = torch.ones(2, 3, requires_grad=True)
    Ragged.from_mask(values, torch.tensor([[1, 0, 1], [0, 1, 0]]))[0].sum().backward()
    Ragged.from_padded(values, [1, 2], side="left")[1].sum().backward()
    assert values.grad.tolist() == [[1, 0, 1], [0, 1, 1]]


def test_a_mask_may_have_holes_and_values_more_axes():
    ragged = Ragged.from_mask(np.arange(12).reshape(2, 3, 2), [[True, False, True], [False] * 3])
    assert listed(ragged) == [[[0, 1], [4, 5]], []]
    assert listed(Ragged.from_mask([[], []], [[], []])) == [[], []]


@pytest.mark.parametrize(
    ("mask", "message"),
    [([1, 0], r"shape \(2,\)"), ([[1, 2]], r"mask\[0, 1\] is 2"), ([[0.0, 1.0]], "float64")],
)
def test_bad_masks(mask, message):
    with pytest.raises(ShapeError, match=message):
        Ragged.from_mask([[7, 8]], mask)


def test_a_bad_side():
    with pytest.raises(ShapeError, match="side is 'top'"):
        Ragged.from_padded([[7, 8]], [1], side="top")


def test_a_released_pickle_loads():
    ragged = pickle.loads((Path(__file__).parents[1] / "data/format_1/ragged.pkl").read_bytes())
    assert list(map(len, ragged)) == ragged.lengths.tolist() != []
    assert np.array_equal(np.concatenate(list(ragged)), ragged.values)
