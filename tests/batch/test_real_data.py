"""Batches of data as people hold it: odd dtypes, empty items, frames, and code that meddles."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from support.processes import run_python
from support.strategies import same

import tensorfill
from tensorfill import FillValueError, ShapeError, UnsupportedError, pad_batch

BIG = 2**53 + 1


def test_a_chosen_dtype_changes_no_element():
    assert same(pad_batch([np.array([BIG], "u8"), [1, 2]]).values, np.uint64([[BIG, 0], [1, 2]]))
    for items in (
        [[2**63 + 1], [-1]],
        [[0.5, BIG]],
        [[2**60, BIG, 1], [0.5]],
        [torch.tensor([BIG]), np.ones(1)],
        [torch.tensor([BIG]), torch.ones(1, requires_grad=True)],
        [pa.table({"a": [BIG], "b": [0.5]})],
    ):
        for cast in ("checked", "saturate"):
            with pytest.raises(FillValueError, match="give a dtype"):
                pad_batch(items, cast=cast)
    with pytest.raises(FillValueError, match="convert the values to one dtype"):
        tensorfill.Ragged([2**63 + 1, -1], [0, 2])


@pytest.mark.parametrize("empty", [[], (), range(0), np.array([]), torch.tensor([]), pa.array([])])
def test_an_empty_item_has_no_say(empty):
    for items in ([np.array([101, 102]), empty], [[101, 102], empty]):
        assert same(pad_batch(items, like="numpy").values, [[101, 102], [0, 0]])
    assert pad_batch([empty, np.ones((2, 5), "f2")], like="numpy").values.shape == (2, 2, 5)
    tracked = pad_batch([empty, torch.ones(2, 5, dtype=torch.half, requires_grad=True)]).values
    assert (tracked.shape, tracked.dtype, tracked.requires_grad) == ((2, 2, 5), torch.half, True)


def test_when_all_items_are_empty():
    assert pad_batch([np.int8([]), []], length=1).values.dtype == np.int8
    assert pad_batch([[], ()], np.float16(1), length=1).values.dtype == np.float16
    assert pad_batch([np.ones((0, 3)), np.array([])]).values.shape == (2, 0, 3)


@pytest.mark.parametrize(
    "item",
    [
        pa.table({"a": [BIG, None]}),
        pa.array([BIG, None]).dictionary_encode(),
        pa.RunEndEncodedArray.from_arrays([1, 2], [BIG, None]),
        pl.Series([[BIG], [None]], dtype=pl.Array(pl.Int64, 1)),
        pd.DataFrame({"a": pd.array([BIG, None], "Int64")}),
    ],
    ids=lambda item: type(item).__name__,
)
def test_a_null_is_refused_at_any_depth_in_any_call(item):
    for call in (
        lambda: pad_batch([item]),
        lambda: tensorfill.pad(item, 1),
        lambda: tensorfill.full((2, 1), item),
        lambda: tensorfill.sequence_mask(item),
    ):
        with pytest.raises(UnsupportedError, match="nulls"):
            call()


def test_lists_of_lists_from_frames():
    rows = [[[1, 2], [3, 4]], [[5, 6]]]
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1, 2], [3, 4], [5, 6]]))
    for items in (
        pl.Series(rows),
        pa.array(rows).to_pandas(),
        pa.ListArray.from_arrays([0, 2, 3], tensors),
    ):
        assert same(pad_batch(items).values, [[[1, 2], [3, 4]], [[5, 6], [0, 0]]])
    boxed = list(pa.array(rows).to_pandas())
    assert boxed[0].dtype == object
    assert same(pad_batch(boxed).values, [[[1, 2], [3, 4]], [[5, 6], [0, 0]]])


@pytest.mark.parametrize("frame", [pa.table, pl.DataFrame, pd.DataFrame])
def test_a_whole_table_is_not_items(frame):
    with pytest.raises(UnsupportedError, match="pick a column"):
        pad_batch(frame({"ids": [[1], [2, 3]]}))


@pytest.mark.parametrize("dtype", [None, "U"])
def test_a_chosen_width_holds_the_pad_value(dtype):
    for items in ([["a", "b"], ["c"]], [np.array(["a", "b"]), np.array(["c"])]):
        assert same(pad_batch(items, "<pad>", dtype).values, [["a", "b"], ["c", "<pad>"]])


@pytest.mark.parametrize(
    "form", [np.float32, list, torch.tensor, lambda row: torch.tensor(row, requires_grad=True)]
)
def test_underflow_in_data_is_rounding(form):
    items = [form([1e-8, 0.5])]
    assert pad_batch(items, dtype="float16").values.tolist() == [[0, 0.5]]
    for options in ({"cast": "exact"}, {"fill_value": 1e-8}):
        with pytest.raises(FillValueError):
            pad_batch(items, dtype="float16", **options)


def test_endless_or_huge_input_is_refused_at_once():
    with pytest.raises(ShapeError, match="item 0 is 0"):
        pad_batch(itertools.count())
    for call in (
        lambda value: tensorfill.full(2, value),
        lambda value: tensorfill.fill(np.zeros(2), value),
        lambda value: tensorfill.pad([1], 1, fill_value=value),
        lambda value: pad_batch([[1]], value),
    ):
        with pytest.raises(ShapeError, match="does not broadcast"):
            call(range(10**12))


def test_ranges_and_ints_past_int64():
    assert same(
        pad_batch([range(3), range(9, 5, -3), range(0)]).values, [[0, 1, 2], [9, 6, 0], [0] * 3]
    )
    assert same(
        pad_batch([[2**63], [1, 2**64 - 1]]).values, np.uint64([[2**63, 0], [1, 2**64 - 1]])
    )


def test_messages_have_the_right_article():
    with pytest.raises(UnsupportedError, match="items is an int"):
        pad_batch(3)
    with pytest.raises(ShapeError, match="items of 1 axis"):
        pad_batch([[1]], axis=1)


# For each mover and call: the right result (a dot), a ShapeError or a TargetError.
RESIZED_OUTCOMES = "SS.SS.S.SSSS.S." + "SS.SSSSS.SSSSS." + "TTTTTTSTSSSSTS."


@pytest.mark.slow
@pytest.mark.unsanitized
def test_an_argument_that_resizes_a_tensor():
    """In another process, because the fault that this guards against is a crash."""
    output = run_python(
        """
        import numpy as np, torch, tensorfill as tf

        class Mover:
            def __index__(self):
                x.resize_(len(x) + 10_000_000).fill_(1)
                return 1

        class MovingArray:
            def __array__(self, dtype=None, copy=None):
                return np.array([Mover().__index__()], bool)

        class Freer(Mover):
            def __index__(self):
                x.untyped_storage().resize_(0)
                return 1

        for mover in (Mover(), MovingArray(), Freer()):
            for call in (
                lambda: tf.pad(x, mover),
                lambda: tf.pad(x, 1, fill_value=mover),
                lambda: tf.fill(x, 1, where=mover),
                lambda: tf.fill(x, mover, where=x > 0),
                lambda: tf.fill(x, x[:], where=mover),
                lambda: tf.fill_at(x, mover, 1),
                lambda: tf.pad_batch([x], mover).values,
                lambda: tf.pad_batch([x], length=mover, too_long="keep_end").values,
                lambda: tf.pad_batch([x, mover]).values[:1, :9],
                lambda: tf.pad_batch([x, [mover]], 1, "int32").values[:1],
                lambda: tf.pack_batch([x], mover).values,
                lambda: tf.pad_batch(tf.Ragged(x, [0, 9, len(x)]), mover).values,
                lambda: tf.pack_batch(tf.Ragged(x, [0, len(x)]), length=mover, too_long="keep_end")
                .values,
                lambda: tf.Collator({"a": 0})([{"a": x, "b": mover}])["a"],
                lambda: tf.full(len(x), x, like=x, order="C", dtype="int32"),
            ):
                x = torch.ones(10_000_000, dtype=torch.int32)
                try:
                    print("." if int(call().max()) == 1 else "wrong")
                except tf.TensorfillError as error:
                    print(type(error).__name__)
        """
    )
    assert "".join(word[0] for word in output.split()) == RESIZED_OUTCOMES


@pytest.mark.parametrize("is_ragged", [False, True])
def test_a_pad_value_that_shrinks_an_array_on_its_last_axis(is_ragged):
    array = np.ones((2, 2000), np.int64)

    class Shrinker:
        def __index__(self):
            array.resize((2, 1), refcheck=False)
            return 0

    with pytest.raises(ShapeError):
        pad_batch(tensorfill.Ragged(array, [0, 2]) if is_ragged else [array], Shrinker())


@pytest.mark.parametrize("call", [pad_batch, tensorfill.pack_batch])
def test_uneven_inner_lists_are_not_reported_as_a_shape(call):
    with pytest.raises(ShapeError, match=r"^item 0 is not rectangular"):
        call([[[1, 2], [3]], [[4]]])
