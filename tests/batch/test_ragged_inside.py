import pickle

import array_api_strict
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import same

from tensorfill import FillValueError, Ragged, ShapeError, UnsupportedError, pad_batch

ITEMS = [[[1, 2, 3], [4]], [], [[], [5, 6], [7]]]
PADDED = [
    [[1, 2, 3], [4, -1, -1], [-1, -1, -1]],
    [[-1, -1, -1]] * 3,
    [[-1, -1, -1], [5, 6, -1], [7, -1, -1]],
]
BOXES = [[2, 3], [0, 0], [3, 2]]


def cut(value, limits, too_long):
    if not limits:
        return value
    kept = value[: limits[0]] if too_long == "keep_start" else value[-limits[0] :]
    return [cut(each, limits[1:], too_long) for each in kept]


def box(value, depth):
    inner = [box(each, depth - 1) for each in value] if depth > 1 else []
    return [len(value), *(max((each[at] for each in inner), default=0) for at in range(depth - 1))]


def write(target, value, sides):
    gap = len(target) - len(value)
    start = {"right": 0, "left": gap, "center": gap // 2}[sides[0]]
    for at, each in enumerate(value, start):
        if len(sides) == 1:
            target[at] = each
        else:
            write(target[at], each, sides[1:])


@given(st.data(), st.integers(2, 3), st.sampled_from(["keep_start", "keep_end"]))
def test_nested_lists_equal_a_loop(data, depth, too_long):
    def for_each_axis(strategy):
        return data.draw(st.tuples(*[strategy] * depth))

    nested = st.integers(1, 99)
    for _ in range(depth):
        nested = st.lists(nested, max_size=4)
    items = data.draw(st.lists(nested, min_size=1, max_size=3))
    sides = for_each_axis(st.sampled_from(["right", "left", "center"]))
    limits, multiples = for_each_axis(st.integers(1, 5)), for_each_axis(st.integers(1, 2))
    options = {"side": sides, "max_length": limits, "multiple_of": multiples, "too_long": too_long}
    batch = pad_batch(items, -1, axis=tuple(range(depth)), **options)

    kept = [cut(item, limits, too_long) for item in items]
    boxes = np.array([box(item, depth) for item in kept])
    expected = np.full((len(items), *(-(-boxes.max(0) // multiples) * multiples)), -1)
    for target, item in zip(expected, kept, strict=True):
        write(target, item, sides)
    assert (batch.values.shape, batch.values.tolist()) == (expected.shape, expected.tolist())
    assert batch.mask().tolist() == (expected > 0).tolist()
    assert batch.lengths.tolist() == boxes.tolist()
    assert [(each > 0).sum() for each in batch.unpad()] == [(row > 0).sum() for row in expected]


def arrow(kind=pa.list_):
    return pa.array(ITEMS, kind(kind(pa.int16())))


def leaves_as(convert):
    return [[convert(np.array(leaf, "i2")) for leaf in item] for item in ITEMS]


VALUES = np.arange(1, 8, dtype="i2")
LEVELS = [[2, 0, 3], [3, 1, 0, 2, 1]]
FORMS = {
    "arrays": lambda: leaves_as(np.asarray),
    "a generator": lambda: iter(leaves_as(np.asarray)),
    "tensors": lambda: leaves_as(torch.from_numpy),
    "jax": lambda: leaves_as(jnp.asarray),
    "arrow": arrow,
    "large lists": lambda: arrow(pa.large_list),
    "a slice": lambda: pa.concat_arrays([arrow(), arrow()])[3:],
    "chunks": lambda: pa.chunked_array([arrow()[:1], arrow()[1:]]),
    "polars": lambda: pl.Series(arrow()),
    "pandas": lambda: arrow().to_pandas(),
    "pandas on arrow": lambda: pd.Series(pd.arrays.ArrowExtensionArray(arrow())),
    "ragged": lambda: Ragged.from_lengths(VALUES, LEVELS),
    "three levels": lambda: Ragged.from_lengths(VALUES, [[1, 2], *LEVELS]),
    "ragged torch": lambda: Ragged.from_lengths(torch.from_numpy(VALUES), LEVELS),
    "ragged jax": lambda: Ragged.from_lengths(jnp.asarray(VALUES), LEVELS),
    "ragged array api": lambda: Ragged.from_lengths(array_api_strict.asarray(VALUES), LEVELS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_batch(form):
    batch = pad_batch(FORMS[form](), -1, axis=(0, 1))
    values, mask, lengths = map(np.from_dlpack, (batch.values, batch.mask(), batch.lengths))
    assert (values.tolist(), values.dtype, lengths.tolist()) == (PADDED, np.int16, BOXES)
    assert np.array_equal(mask, values > 0)
    assert type(batch.mask()) is type(batch.values)


def test_one_axis_takes_the_last_level_of_a_ragged():
    ragged = Ragged.from_lengths(VALUES, LEVELS)
    assert pad_batch(ragged).lengths.tolist() == LEVELS[1]


def test_the_axes_may_come_in_any_order():
    batch = pad_batch(ITEMS, -1, axis=(1, 0), length=(4, None), buckets=(None, [2, 5]))
    assert batch.values.shape == batch.mask().shape == (3, 5, 4)
    assert batch.lengths.tolist() == [each[::-1] for each in BOXES]


def test_axes_behind_the_ragged_ones():
    items = [[[[1, 2]], [[3, 4], [5, 6]]]]
    expected = [[[[1, 2], [8, 9]], [[3, 4], [5, 6]]]]
    ragged = Ragged.from_lengths(np.arange(1, 7).reshape(3, 2), [[2], [1, 2]])
    for form in (items, pa.array(items)):
        batch = pad_batch(form, [8, 9], axis=(0, 1))
        assert (batch.values.tolist(), batch.mask().tolist()) == (expected, [[[1, 0], [1, 1]]])
    for form in (items, pa.array(items), ragged):
        wider = pad_batch(form, axis=(0, 1, 2), length=(None, None, 3))
        assert wider.mask().sum(-1).tolist() == [[[2, 0], [2, 2]]]


def test_samples_with_several_images():
    items = [[np.ones((3, 2, 1)), np.ones((3, 1, 2))], [np.ones((3, 1, 1))]]
    batch = pad_batch(items, axis=(0, 1, 2, 3))
    assert batch.values.sum((2, 3, 4)).tolist() == [[6, 6], [3, 0]]
    assert batch.lengths.tolist() == [[2, 3, 2, 2], [1, 3, 1, 1]]


@pytest.mark.parametrize("second", [1, 3])
def test_gradients_reach_the_innermost_tensors(second):
    leaves = [torch.ones(size, requires_grad=True) for size in (3, second, 2)]
    values = pad_batch([leaves[:2], leaves[2:]], axis=(0, 1), side="left").values
    (values * torch.arange(12).reshape(2, 2, 3)).sum().backward()
    assert [each.grad.tolist() for each in leaves] == [[0, 1, 2], [3, 4, 5][-second:], [10, 11]]


def test_text_and_mixed_numbers():
    words = pad_batch([[["a", "b"], ["c"]]], "<pad>", axis=(0, 1))
    assert words.values.tolist() == [[["a", "b"], ["c", "<pad>"]]]
    assert pad_batch([[[1, 2], [0.5]]], axis=(0, 1)).values.tolist() == [[[1, 2], [0.5, 0]]]


def test_out_may_be_strided():
    whole = np.full((3, 4, 4), 9, "i1")
    assert pad_batch(ITEMS, -1, axis=(0, 1), out=whole[:, :3, 1:]).values.base is whole
    expected = np.pad(np.int8(PADDED), ((0, 0), (0, 1), (1, 0)), constant_values=9)
    assert whole.tobytes() == expected.tobytes()


def test_the_mask_stays_exact_in_a_pickle():
    batch = pickle.loads(pickle.dumps(pad_batch(ITEMS, -1, axis=(0, 1))))
    assert batch.mask().tolist() == (np.array(PADDED) > 0).tolist()


@pytest.mark.parametrize(
    ("items", "options", "error", "message"),
    [
        (ITEMS, {"max_length": (2, None)}, ShapeError, "item 2 has 3 elements on axis 0"),
        (ITEMS[1:], {"length": (None, 1)}, ShapeError, r"item 1\[1\] has 2 elements on axis 1"),
        ([[[1], [2, 300]]], {"dtype": "u1"}, FillValueError, r"item 0\[1\], position 1: 300"),
        ([[[1], [2, 3]], [4]], {}, ShapeError, r"item 1\[0\] is 4"),
        ([[[[1]], [[1, 2], [3, 4]]]], {}, ShapeError, r"item 0\[1\] has shape \(2, 2\)"),
        (ITEMS, {"fill_value": [[1], [2], [3]]}, ShapeError, "one innermost sequence"),
        (ITEMS, {"length": 2**40}, ShapeError, "shape"),
        (pa.array([[[1], [2, None]]]), {}, FillValueError, "row 0 has a null"),
    ],
)
def test_errors_name_the_inner_list(items, options, error, message):
    with pytest.raises(error, match=message):
        pad_batch(items, axis=(0, 1), **options)


def test_a_ragged_of_several_levels_is_padded_as_its_nested_lists_are():
    ragged = Ragged.from_lengths(np.arange(12).reshape(6, 2), [[2, 1], [1, 2, 3]])
    sentences = [each.tolist() for each in ragged]
    expected = pad_batch([sentences[:2], sentences[2:]], axis=(0, 1), length=(None, 4))
    assert same(pad_batch(ragged, axis=(0, 1), length=(None, 4)).values, expected.values)
    nested = pad_batch(ragged, -1, axis=(0, 1, 2)).values
    assert nested[..., 0].tolist() == [[[0, -1, -1], [2, 4, -1]], [[6, 8, 10], [-1, -1, -1]]]


@pytest.mark.parametrize("items", [None, 3])
def test_items_that_are_not_iterable_are_named(items):
    with pytest.raises(UnsupportedError, match=f"items is .* {type(items).__name__}; give"):
        pad_batch(items, axis=(0, 1))
