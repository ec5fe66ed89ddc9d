"""Arrow data that is more than a plain column: streams, extensions, windows and shuffles."""

import json

import datasets
import nanoarrow as na
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorfill as tf

TABLE = pa.table({"a": [1, 2], "b": [3, 4]})
EVEN, RAGGED = [[[1, 2]], [[3], [4]]], [[[1, 2], [3]], [[4]]]


def stream(rows):
    return na.c_array_stream(pa.chunked_array([rows[:1], rows[1:]]))


def extension(name, storage, parameters=None):
    """A column of an extension type that need not be registered, as another process wrote it."""
    metadata = {
        "ARROW:extension:name": name,
        "ARROW:extension:metadata": json.dumps(parameters or {}),
    }
    schema = pa.schema([pa.field("x", storage.type, metadata=metadata)])
    return na.Array(na.c_array(pa.record_batch([storage], schema=schema)).child(0))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: tf.full_like(x, 1),
        lambda x: tf.pad(x, 1),
        lambda x: tf.full((2, 2), x),
        lambda x: tf.full((1, 2, 2), [x]),
        lambda x: tf.Ragged(x, [0, 1, 2])[1],
        lambda x: tf.pad_batch([x], axis=(0, 1)).values,
        tf.sequence_mask,
    ],
)
def test_a_stream_of_a_table_is_read_once(call):
    assert call(TABLE.to_reader()).tolist() == call(np.array([[1, 3], [2, 4]])).tolist()


@pytest.mark.parametrize("rows", [EVEN, RAGGED, [[[1]], [[2]]]])
def test_a_stream_of_items_is_read_once(rows):
    expected = tf.pad_batch(rows, axis=(0, 1)).values.tolist()
    assert tf.pad_batch(stream(rows), axis=(0, 1)).values.tolist() == expected


def test_errors_name_the_callers_stream():
    with pytest.raises(tf.UnsupportedError, match="a RecordBatchReader is a whole table"):
        tf.pad_batch(TABLE.to_reader())


def test_full_like_needs_no_values():
    result = tf.full_like(pa.chunked_array([[1, None], [3]], pa.int8()), 7)
    assert (result.dtype, result.tolist()) == (np.int8, [7, 7, 7])


@pytest.mark.parametrize("order", [None, [2, 0, 1]])
def test_variable_shape_tensors(order):
    shapes = [(1, 1, 1), (2, 3, 2), (1, 2, 4), (3, 1, 1)]
    stored = [np.arange(np.prod(shape), dtype="i2").reshape(shape) + 1 for shape in shapes]
    storage = pa.StructArray.from_arrays(
        [pa.array([each.ravel() for each in stored]), pa.array(shapes, pa.list_(pa.int32(), 3))],
        ["data", "shape"],
    )
    column = extension("arrow.variable_shape_tensor", storage[1:], order and {"permutation": order})
    meant = [each.transpose(order or range(3)) for each in stored[1:]]
    for axes in ((0, 1, 2), (-1, -2, -3)):
        found, expected = (tf.pad_batch(each, -1, axis=axes) for each in (column, meant))
        assert found.values.dtype == np.int16
        assert found.values.tolist() == expected.values.tolist()
        assert found.lengths.tolist() == expected.lengths.tolist()


def test_a_tensor_whose_shape_is_wrong():
    fields = [pa.array([[1, 2, 3]]), pa.array([[2, 2]], pa.list_(pa.int32(), 2))]
    storage = pa.StructArray.from_arrays(fields, ["data", "shape"])
    with pytest.raises(tf.ShapeError, match="does not match"):
        tf.pad_batch(extension("arrow.variable_shape_tensor", storage))


def test_an_unknown_extension_is_refused():
    periods = pa.array(pd.Series(pd.period_range("2020-01", periods=2, freq="M")))
    tensors = extension("ray.data.arrow_tensor_v2", pa.array([[1, 2, 3, 4]]), [2, 2])
    for call in (
        lambda: tf.pad(periods, 1),
        lambda: tf.full_like(periods, 1),
        lambda: tf.pad_batch(pa.ListArray.from_arrays([0, 2], periods)),
        lambda: tf.pad_batch(tensors),
        lambda: tf.pad_batch(tensors, axis=(0, 1)),
    ):
        with pytest.raises(tf.UnsupportedError, match="extension type"):
            call()


def test_the_arrays_of_datasets():
    features = datasets.Features({"x": datasets.Array2D((None, 2), "int8")})
    column = datasets.Dataset.from_dict({"x": [[[1, 2]], [[3, 4], [5, 6]]]}, features)["x"]
    assert tf.pad_batch(column).values.tolist() == [[[1, 2], [0, 0]], [[3, 4], [5, 6]]]


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 4)), min_size=1, max_size=6),
    st.sampled_from(
        [list(range(10)), [[i, i] for i in range(10)], list("abcdefghij"), [*range(9), None]]
    ),
    st.integers(1, 2),
)
def test_list_views_that_overlap(windows, elements, chunks):
    view = pa.ListViewArray.from_arrays(*zip(*windows, strict=True), pa.array(elements))
    column = pa.chunked_array([view] * chunks)
    rows, options = column.to_pylist(), {"max_length": 2, "too_long": "keep_end"}
    if any(None in row for row in rows):
        with pytest.raises(tf.FillValueError, match="null"):
            tf.pad_batch(column, **options)
    elif any(rows):
        for dtype in (None, "U3"):
            found, expected = (tf.pad_batch(x, 0, dtype, **options) for x in (column, rows))
            assert found.values.tolist() == expected.values.tolist()


@pytest.mark.parametrize("chunk_rows", [1, 7, 40])
@pytest.mark.parametrize(
    "picks", [range(39, 0, -1), [38, 2, 2, 9], []], ids=["most", "few", "none"]
)
def test_shuffled_and_selected_columns(chunk_rows, picks):
    columns = {
        "ids": [None, *(list(range(row % 5)) for row in range(1, 40))],
        "words": [["x" * (row % 4)] * (row % 3) for row in range(40)],
        "grids": [[[row] * (1 + row % 2)] * (1 + row % 3) for row in range(40)],
        "label": [None, *range(1, 40)],
    }
    table = pa.Table.from_batches(pa.table(columns).to_batches(chunk_rows))
    dataset = datasets.Dataset(table, fingerprint="rows").select(list(picks), keep_in_memory=True)
    rows = {name: [column[at] for at in picks] for name, column in columns.items()}
    assert tf.pad(dataset["label"], 0).tolist() == rows.pop("label")
    for name, expected in rows.items():
        options = {"axis": (0, 1) if name == "grids" else 0}
        for column in (dataset[name], dataset.with_format("arrow")[name]):
            found = tf.pad_batch(column, 0, **options).values.tolist()
            assert found == tf.pad_batch(expected, 0, **options).values.tolist()


def test_a_shuffled_column_places_its_null():
    dataset = datasets.Dataset.from_dict({"x": [[1], [2, None], [3]]}).select([2, 0, 1])
    with pytest.raises(tf.FillValueError, match="row 2 has a null at position 1"):
        tf.pad_batch(dataset["x"])


def test_a_shuffled_column_without_the_private_indices():
    dataset = datasets.Dataset.from_dict({"x": [[1], [2, 2], [3]]}).select([2, 0, 1])

    class Renamed:
        """What `_indices` may become."""

        def __init__(self, table):
            self.column, self.num_rows = table.column, table.num_rows

    dataset._indices = Renamed(dataset._indices)
    assert tf.pad_batch(dataset["x"]).values.tolist() == [[3, 0], [1, 0], [2, 2]]


def test_polars_with_a_chunk_for_each_row():
    column = pl.concat([pl.Series([[row] * (row % 3 + 1)]) for row in range(20)], rechunk=False)
    assert tf.pad_batch(column).values.tolist() == tf.pad_batch(column.to_list()).values.tolist()


def test_a_scalar_of_text_is_not_its_bytes():
    with pytest.raises(tf.FillValueError, match="StringScalar, not a number"):
        tf.full(2, pa.scalar("7"), "int32")
