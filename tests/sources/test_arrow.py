"""Every library's columns give the same values and dtypes, and a null is refused at any depth."""

import datetime
import gc
import subprocess
import sys
from decimal import Decimal

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import same

from tensorfill import FillValueError, ShapeError, UnsupportedError
from tensorfill._sources.arrow.columns import (
    read_array,
    read_columns,
    read_levels,
    read_runs,
    to_list,
)
from tensorfill._sources.arrow.exporters import exports_arrow

BIG = 2**53 + 1


class Exporter:
    """A library that tensorfill does not know, which has nothing but the capsule."""

    def __init__(self, data):
        self._data = pa.chunked_array([data]) if isinstance(data, pa.Array) else data

    def __arrow_c_stream__(self, requested_schema=None):
        return self._data.__arrow_c_stream__(requested_schema)


def through_parquet(array):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"a": array}), sink, row_group_size=2)
    return pq.read_table(pa.BufferReader(sink.getvalue()))["a"]


HOLDERS = {
    "pyarrow": lambda array: array,
    "chunks": lambda array: pa.chunked_array([array[:1], array[:0], array[1:]]),
    "polars": pl.Series,
    "pandas": lambda array: pd.Series(array, dtype=pd.ArrowDtype(array.type)),
    "datasets": lambda array: datasets.Dataset(pa.table({"a": array}))["a"],
    "parquet": through_parquet,
    "capsule": Exporter,
}
LIST_TYPES = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]


def rows_of(column):
    runs = read_runs(column)
    if runs and isinstance(runs[0], np.ndarray):  # Their inner sizes differ.
        return runs
    assert all(starts.dtype == stops.dtype == np.int64 for _, starts, stops, _ in runs)
    assert len({flat.dtype for flat, *_ in runs}) == 1
    return [
        flat[a:b] for flat, starts, stops, _ in runs for a, b in zip(starts, stops, strict=True)
    ]


def assert_rows(column, expected, dtype):
    rows = rows_of(column)
    assert [row.tolist() for row in rows] == expected
    assert read_runs(column)[0][0].dtype == dtype


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32"])
def test_every_holder_keeps_the_dtype(holder, dtype):
    rows = [np.array(row, dtype).tolist() for row in ([1, 0, 1], [], [0, 1], [1])]
    kind = pa.list_(pa.from_numpy_dtype(dtype))
    column = HOLDERS[holder](pa.array([None, [None], *rows], kind)[2:])
    assert exports_arrow(type(column))
    assert_rows(column, rows, dtype)
    assert read_levels(column) is read_columns(column) is None
    assert to_list(column) == rows
    assert same(
        read_array(HOLDERS[holder](pa.array([rows[0]] * 3, kind))), np.array([rows[0]] * 3, dtype)
    )


def runs(array):
    return pa.RunEndEncodedArray.from_arrays(pa.array(range(1, len(array) + 1), pa.int16()), array)


def reversed_dictionary(array):
    order = pa.array(range(len(array) - 1, -1, -1), pa.int16())
    return pa.DictionaryArray.from_arrays(order, array.take(order))


WRAPPERS = [lambda array: array, runs, reversed_dictionary]
elements = st.one_of(st.none(), *[st.integers(BIG, BIG + 9)] * 9)


@given(
    st.lists(st.lists(elements, max_size=4), max_size=12),
    st.sampled_from(LIST_TYPES),
    st.sampled_from(WRAPPERS),
    st.sampled_from(WRAPPERS),
    st.slices(12).filter(lambda part: part.step in (None, 1)),
)
def test_any_layout_gives_its_rows_or_names_its_first_null(rows, list_type, inner, outer, part):
    flat = inner(pa.array([None, *(each for row in rows for each in row)], pa.int64()))[1:]
    sizes = list(map(len, rows))
    offsets = np.cumsum([0, *sizes])
    kind = list_type(flat.type)
    is_view = list_type in (pa.list_view, pa.large_list_view)
    layout = (offsets[:-1], np.array(sizes, int)) if is_view else (offsets,)
    lists = type(pa.array([], list_type(pa.int8()))).from_arrays(*layout, flat, type=kind)
    column = (lists if outer is reversed_dictionary and inner is runs else outer(lists))[part]
    nulls = [(index, row.index(None)) for index, row in enumerate(rows[part]) if None in row]
    if nulls:
        with pytest.raises(
            FillValueError, match="row {} has a null at position {};".format(*nulls[0])
        ):
            read_runs(column)
    else:
        assert_rows(column, rows[part], "int64")


def test_list_views_may_overlap_and_skip_a_null():
    views = pa.ListViewArray.from_arrays([3, 0, 0], [2, 2, 1], pa.array([1, 2, None, 4, 5]))
    assert_rows(views, [[4, 5], [1, 2], [1]], "int64")
    assert read_array(pc.run_end_encode(pa.array([7, 7, 8, 8, 8, None]))[1:4]).tolist() == [7, 8, 8]


NULLS = {
    "flat": lambda: pa.array([BIG, None]),
    "untyped": lambda: pa.array([None, None]),
    "table": lambda: pa.table({"a": [BIG, None]}),
    "runs": lambda: pc.run_end_encode(pa.array([BIG, None])),
    "dictionary": lambda: pa.DictionaryArray.from_arrays([0, 1], [BIG, None]),
    "struct": lambda: pa.array([{"a": BIG}, {"a": None}]),
    "fixed": lambda: pa.array([[BIG, None]], pa.list_(pa.int64(), 2)),
    "deep": lambda: pa.array([[[BIG], [None]]]),
    "tensor": lambda: pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.int64(), [1, 2]), pa.array([[BIG, None]], pa.list_(pa.int64(), 2))
    ),
    "polars array": lambda: pl.Series([[BIG, None]], dtype=pl.Array(pl.Int64, 2)),
    "polars untyped": lambda: pl.Series([None, None]),
    "polars struct": lambda: pl.Series([{"a": BIG}, {"a": None}]),
    "polars frame": lambda: pl.DataFrame({"a": [BIG, None]}),
    "pandas nullable": lambda: pd.Series([BIG, None], dtype="Int64"),
    "pandas frame": lambda: pd.DataFrame({"a": pd.array([BIG, None], "Int64")}),
    "pandas text": lambda: pd.Series(["a", None], dtype="string"),
    "pandas categories": lambda: pd.Series([BIG, None], dtype="category"),
    "datasets": lambda: datasets.Dataset.from_dict({"a": [BIG, None]}),
    "unknown table": lambda: Exporter(pa.table({"a": [BIG, None]})),
}


@pytest.mark.parametrize("name", NULLS)
def test_a_null_is_refused_at_any_depth(name):
    with pytest.raises(UnsupportedError, match="has nulls; replace or drop them first"):
        read_array(NULLS[name]())


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_null_row_is_named(holder):
    with pytest.raises(FillValueError, match="row 2 is null"):
        read_runs(HOLDERS[holder](pa.array([[1], [2], None])))


DAY = datetime.date(1969, 2, 3)
NOON = datetime.datetime(1969, 2, 3, 12)
TEXT = ["", "é", "a string that is too long to be inline"]
LEAVES = [
    *(pa.array(TEXT, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *(pa.array([b"a", b"b\0"], kind) for kind in (pa.binary(), pa.binary_view())),
    pa.array([b"ab", b"cd"], pa.binary(2)),
    pa.array(TEXT * 2).dictionary_encode(),
    pa.array([True, False, False] * 7),
    pa.array(np.float16([1, np.nan, -0.0])),
    *(pa.array([DAY, DAY], kind) for kind in (pa.date32(), pa.date64())),
    *(pa.array([NOON, NOON], pa.timestamp(unit, "+02:00")) for unit in ("s", "ns")),
    pa.array([1, -1], pa.duration("ms")),
    *(pa.array([NOON.time()] * 2, kind) for kind in (pa.time32("s"), pa.time64("ns"))),
    *(
        pa.array([Decimal("1.25"), Decimal("-7.50")], kind(5, 2))
        for kind in (pa.decimal128, pa.decimal256)
    ),
    pa.array([{"a": 1, "b": "x"}, {"a": BIG, "b": "y"}]),
    pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1], pa.int8())),
]


@pytest.mark.parametrize("array", LEAVES, ids=lambda array: str(array.type))
def test_each_type_reads_as_pyarrow_shows_it(array):
    for part in (array, array[1:]):
        actual, expected = read_array(part), part.to_numpy(zero_copy_only=False)
        if expected.dtype == object:
            assert actual.tolist() == expected.tolist()
        else:
            assert same(actual, expected)
    assert read_array(array[:0]).shape == read_array(pa.chunked_array([], array.type)).shape == (0,)


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        (pl.Series(TEXT), "U38"),
        (pl.Series(TEXT, dtype=pl.Categorical), "U38"),
        (pl.Series(TEXT, dtype=pl.Enum(TEXT)), "U38"),
        (pl.Series([NOON]), "M8[us]"),
        (pl.Series([DAY]), "M8[D]"),
        (pl.Series([Decimal("-1.5")]), "O"),
        (pl.Series([range(2)], dtype=pl.Object), "O"),
        (pl.Series([{"a": 1, "b": 2}]), "i8"),
        (pl.DataFrame({"a": [1, 2], "b": [0.5, 1]}), "f8"),
        (pd.Series(TEXT, dtype="string"), "U38"),
        (pd.Series(TEXT, dtype="category"), "U38"),
        (pd.Series([BIG], dtype="category"), "i8"),
        (pd.Series([1, 2], dtype="UInt8"), "u1"),
        (pd.Series([1, "a", None], dtype=object), "O"),
        (pd.Series(np.float32([1, np.nan])), "f4"),
        (pd.Series(np.float32([1, np.nan])).array, "f4"),
        (pd.Series(np.array(["NaT", "2020"], "M8[s]")), "M8[s]"),
        (pd.Index([1, 2]), "i8"),
        (pd.DataFrame({"a": [np.nan], "b": [1]}), "f8"),
    ],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
def test_columns_read_as_their_library_shows_them(column, dtype):
    actual = read_array(column)
    assert actual.dtype == dtype
    np.testing.assert_equal(actual.tolist(), np.asarray(column).tolist())


TABLES = {
    "pyarrow": pa.table,
    "batch": pa.record_batch,
    "reader": lambda columns: pa.table(columns).to_reader(max_chunksize=1),
    "polars": pl.DataFrame,
    "pandas": pd.DataFrame,
    "datasets": lambda columns: datasets.Dataset(pa.table(columns)),
    "capsule": lambda columns: Exporter(pa.table(columns)),
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_tables(make):
    joined = read_array(make({"a": np.uint64([2**63 + 1, 1]), "b": np.int8([2, 3])}))
    assert same(joined, np.uint64([[2**63 + 1, 2], [1, 3]]))
    with pytest.raises(FillValueError, match=f"would change {BIG}; give a dtype"):
        read_array(make({"a": [BIG], "b": [0.5]}))
    with pytest.raises(UnsupportedError, match="pick a column"):
        read_runs(make({"a": [[1]]}))

    columns = read_columns(make({"ids": [[1], [2, 3]], "y": np.int8([4, 5]), "text": ["a", "b"]}))
    assert list(columns) == ["ids", "y", "text"]
    assert all(exports_arrow(type(column)) for column in columns.values())
    assert to_list(columns["ids"]) == [[1], [2, 3]]
    assert same(read_array(columns["y"]), np.int8([4, 5]))
    assert to_list(columns["text"]) == ["a", "b"]


def test_odd_tables_and_columns():
    with pytest.raises(ShapeError, match="several columns named 'a'"):
        read_columns(pd.DataFrame([[1, 2]], columns=["a", "a"]))
    with pytest.raises(UnsupportedError, match="give a list array"):
        read_runs(pl.Series([1, 2]))
    with pytest.raises(ShapeError, match="differ in length"):
        read_array(pa.array([[1], [2, 3]]))
    with pytest.raises(UnsupportedError):
        read_array(pl.Series([1], dtype=pl.Int128))
    assert read_array(Exporter(pa.array([{"a": 1}, {"a": 2}])[1:])).tolist() == [[2]]
    assert to_list(Exporter(pa.array([None, "a", None, "b"]))) == [None, "a", None, "b"]


def test_bad_offsets_and_indices_are_refused():
    with pytest.raises(ShapeError, match="outside"):
        read_array(pa.DictionaryArray.from_arrays([0, -1], [1, 2], safe=False))
    offsets = pa.py_buffer(np.int32([0, 3, 1, 3]))
    inner = pa.Array.from_buffers(
        pa.list_(pa.int64()), 3, [None, offsets], children=[pa.array([1, 2, 3])]
    )
    for read in (read_runs, read_levels):
        with pytest.raises(ShapeError, match="decrease"):
            read(pa.ListArray.from_arrays([0, 1, 2, 3], inner))


def test_fixed_shape_tensors():
    tensors = np.arange(72, dtype="f4").reshape(3, 2, 3, 4)
    storage = pa.FixedSizeListArray.from_arrays(tensors.ravel(), 24)
    for order in ([0, 1, 2], [2, 0, 1]):
        kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=order)
        array = pa.ExtensionArray.from_storage(kind, storage)
        expected = tensors.transpose(0, *np.add(order, 1))
        assert same(read_array(array[1:]), expected[1:])
        assert_rows(array, expected.tolist(), "f4")
        lists = pa.ListArray.from_arrays([0, 1, 3], array)
        assert_rows(lists, [expected[:1].tolist(), expected[1:].tolist()], "f4")


@pytest.mark.parametrize("holder", HOLDERS)
def test_lists_of_lists(holder):
    def column(rows):
        return HOLDERS[holder](pa.array([[[9]], *rows], pa.list_(pa.list_(pa.int16())))[1:])

    even = [[], [[1, 2]], [[3, 4], [5, 6]]]
    assert [row.shape for row in rows_of(column(even))] == [(0, 2), (1, 2), (2, 2)]
    assert read_levels(column(even)) is None
    each_even = [[[1, 2]], [], [[3], [4]]]
    assert_rows(column(each_even), each_even, "i2")

    ragged = column([[[1], [2, 3]], [], [[], [4]]])
    values, levels = read_levels(ragged)
    assert same(values, np.int16([1, 2, 3, 4]))
    assert same(levels[0], np.int64([0, 2, 2, 4]))
    assert same(levels[1], np.int64([0, 1, 3, 3, 4]))
    with pytest.raises(UnsupportedError, match="differ in length"):
        read_runs(ragged)


def test_rows_without_a_type_are_left_to_the_caller():
    for empty in (pa.array([[], []]), pl.Series([[], []]), pa.array([[[]]]), pa.array([])):
        assert read_runs(empty) is None
    assert_rows(pa.chunked_array([], pa.list_(pa.int8())), [], "i1")
    objects = pd.Series([[BIG], [0.5]])
    assert read_runs(objects) is read_levels(objects) is None
    assert to_list(objects) == [[BIG], [0.5]]
    boxed = pa.array([[[1, 2], [3, 4]]], pa.list_(pa.list_(pa.int8()))).to_pandas()
    assert type(to_list(boxed)[0]) is list
    assert same(read_array(boxed), np.int8([[[1, 2], [3, 4]]]))


def test_a_dataset_keeps_its_order_and_its_format():
    dataset = datasets.Dataset.from_dict({"a": [[1], [2, 3], [4]], "b": [1, 2, 3]})
    assert_rows(dataset.select([2, 0, 1])["a"], [[4], [1], [2, 3]], "i8")
    assert list(read_columns(dataset.with_format(None, columns=["b"]))) == ["b"]
    changed = dataset.with_transform(lambda rows: {"a": [[7]] * len(rows["a"])})
    assert read_columns(changed) is read_runs(changed["a"]) is None
    assert read_array(changed["a"]).tolist() == to_list(changed["a"]) == [[7]] * 3


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_values_outlive_the_column(holder):
    table = Exporter(pa.table({"a": [[BIG] * 100_000]}))
    of_table = read_array(read_columns(table)["a"])
    flat = read_runs(HOLDERS[holder](pa.array([[BIG] * 100_000])))[0][0]
    del table
    gc.collect()
    for _ in range(4):
        HOLDERS[holder](pa.array([[0] * 100_000]))
    assert same(of_table[0], flat)
    assert same(flat, np.full(100_000, BIG))


def test_other_types_are_not_exporters():
    class Image(Exporter):
        __array_interface__ = None

    assert not any(map(exports_arrow, (list, dict, np.ndarray, Image, datasets.IterableDataset)))


def test_polars_and_pandas_need_no_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import tensorfill._sources.arrow.exporters
assert not {"nanoarrow", "pandas", "polars"} & set(sys.modules)
import pandas, polars
from tensorfill._sources.arrow.columns import read_array
assert read_array(polars.Series([["a"], ["b"]])).tolist() == [["a"], ["b"]]
assert read_array(pandas.DataFrame({"a": pandas.array([1]), "b": [2]})).tolist() == [[1, 2]]
assert read_array(pandas.Series(["a"], dtype="string")).tolist() == ["a"]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
