import gc
import pickle
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.batches import cases, twin
from support.recordings import paddle_cases
from support.strategies import same

import tensorfill
from tensorfill import (
    FillValueError,
    Ragged,
    ShapeError,
    TargetError,
    UnsupportedError,
    pad_batch,
    sequence_mask,
)
from tensorfill._dispatch import fast_paths


def as_lists(item):
    # A list cannot show the sizes after an empty axis.
    return item.tolist() if item.size or item.ndim == 1 else item


FORMS = {
    "arrays": lambda item: item,
    "lists": as_lists,
    "fortran": np.asfortranarray,
    "reversed": lambda item: np.flip(np.flip(item).copy()),
    "int32": lambda item: item.astype("i4"),
    "swapped": lambda item: item.astype(">i8"),
    "objects": lambda item: item.astype(object),
    "rows": lambda item: tuple(item) if item.size else item,
}


@settings(max_examples=400)
@given(cases(), st.booleans(), st.data())
def test_pad_batch_equals_its_twin(case, has_fast_paths, data):
    expected, kept = twin(case.items, -1, **case.options)
    items = [FORMS[data.draw(st.sampled_from(list(FORMS)))](item) for item in case.items]
    with fast_paths.switched_off(*() if has_fast_paths else fast_paths.ALL):
        batch = pad_batch(items, -1, "int64", **case.options)
    assert same(batch.values, expected)

    axis = case.options["axis"]
    assert same(batch.lengths, [np.array(item.shape)[np.array(axis)] for item in kept])
    for view, item in zip(batch.unpad(), kept, strict=True):
        assert view.size == item.size == 0 or (same(view, item) and view.base is batch.values)
    ragged = np.atleast_1d(axis) % kept[0].ndim + 1
    is_real = (expected != -1).any(tuple(set(range(1, expected.ndim)) - set(ragged)))
    assert same(batch.mask(), is_real)
    assert same(
        batch.mask("f2", keep=0, pad=tensorfill.LOWEST), np.where(is_real, 0, -65504).astype("f2")
    )
    if len(ragged) == 1:
        assert same(batch.positions(), np.where(is_real, is_real.cumsum(1) - 1, 0))


@given(cases(), st.sampled_from(["object", "U6", "c16", "m8[s]", ">f4", "i2,f4"]))
def test_other_dtypes(case, dtype):
    expected = twin(case.items, -1, **case.options)[0].astype(dtype)
    actual = pad_batch(map(as_lists, case.items), -1, dtype, **case.options).values
    assert (actual.dtype, actual.tolist()) == (expected.dtype, expected.tolist())


@given(cases(first_axis_only=True), st.sampled_from([pa.list_, pa.large_list]), st.data())
def test_flat_storage(case, list_type, data):
    expected = twin(case.items, -1, **case.options)[0]
    ragged = Ragged.from_lengths(np.concatenate(case.items), list(map(len, case.items)))
    assert same(pad_batch(ragged, -1, **case.options).values, expected)

    element = pa.int64()
    for size in reversed(case.items[0].shape[1:]):
        element = pa.list_(element, size)
    rows = pa.array([None, [None], *(item.tolist() for item in case.items)], list_type(element))[2:]
    split = data.draw(st.integers(0, len(rows)))
    for column in (rows, pa.chunked_array([rows[:split], rows[split:]])):
        assert same(pad_batch(column, -1, **case.options).values, expected)


@pytest.mark.parametrize("form", [list, np.array, pa.array])
def test_batches_that_threads_share(target, form):
    random = np.random.default_rng(0)
    rows = [random.integers(-(2**40), 2**40, size) for size in random.integers(0, 3000, 101)]
    items = pa.array(rows) if form is pa.array else [form(row.tolist()) for row in rows]
    options = {"axis": 0, "side": "left", "length": None, "max_length": None, "multiple_of": 8}
    expected = twin(rows, -1, too_long="raise", **options)[0]
    for dtype in ("int64", "float64"):
        batch = pad_batch(items, -1, dtype, device=target.device, **options)
        assert same(target.download(batch.values), expected.astype(dtype))


@pytest.mark.parametrize(
    ("items", "value", "dtype"),
    [
        ([[1, 2], [0.5]], 0, "float64"),
        ([[1, 2], [0.5]], 0.5, "float64"),
        ([[True], [False, True]], 0, "bool"),
        ([[True], [2]], 0, "int64"),
        ([[1], [2**63]], 0, "uint64"),
        ([[1], [], [1j]], 0, "complex128"),
        ([[], np.uint8([1])], 0, "uint8"),
        ([[np.int16(1)], [np.float16(2), np.int8(3)]], 0, "float32"),
        ([[np.int64(1)], [np.float32(2.5)]], 0, "float64"),
        ([np.int8([1]), np.uint8([2, 3])], 0, "int16"),
        ([np.int8([101]), np.ones(1, "float8_e4m3fn")], 0, "float32"),
        ([np.float32([]), np.int8([1])], 0, "int8"),
        ([["a"], ["bcd", "e"]], "", "<U3"),
        ([[Fraction(1, 3)], []], 0, "object"),
        ([[], []], 1.5, "float64"),
        ([], np.int8(1), "int8"),
    ],
)
def test_all_items_decide_the_dtype(items, value, dtype):
    batch = pad_batch(items, value)
    assert batch.values.dtype == dtype
    assert [row.tolist() for row in batch.unpad()] == [list(item) for item in items]


def test_elements_that_are_cut_off_have_a_say_but_need_not_fit():
    assert pad_batch([[1, 0.5]], length=1, too_long="keep_start").values.dtype == np.float64
    for last in (300, "abc"):
        assert pad_batch(
            [["1", last]], 0, "u1", length=1, too_long="keep_start"
        ).values.tolist() == [[1]]


def test_vector_values_and_records():
    frames = [np.ones((2, 3), "u1"), [], [[4, 5, 6]]]
    assert pad_batch(frames, [7, 8, 9], "u1").values[1:].tolist() == [
        [[7, 8, 9]] * 2,
        [[4, 5, 6], [7, 8, 9]],
    ]
    planes = pad_batch([np.zeros((2, 1, 1)), np.zeros((2, 1, 2))], [[[1]], [[2]]], axis=(1, 2))
    assert planes.values[0].tolist() == [[[0, 1]], [[0, 2]]]
    assert pad_batch([[(1, 2)], []], (8, 9), "i4,i4").values.tolist() == [[(1, 2)], [(8, 9)]]


def test_long_variable_strings():
    rows = [["a" * 30, "b" * 300], ["c" * 40]]
    for items in (rows, [np.array(row, "T") for row in rows]):
        assert pad_batch(items, "-" * 20, "T").values.tolist() == [rows[0], ["c" * 40, "-" * 20]]
    assert pad_batch(Ragged(np.array(rows[0], "T"), [0, 2]), "").values.tolist() == rows[:1]


def test_empty_batches():
    assert pad_batch([]).values.shape == pad_batch([]).mask().shape == (0, 0)
    assert pad_batch([], length=4).positions().shape == (0, 4)
    assert same(pad_batch(Ragged(np.zeros((0, 3), "f2"), [0])).values, np.zeros((0, 0, 3), "f2"))
    assert pad_batch(pa.chunked_array([], pa.list_(pa.int8()))).values.dtype == np.int8
    assert same(pad_batch(pa.array([[], []]), -100, length=1).values, [[-100], [-100]])


def test_reported_faults():
    batch = pad_batch([np.ones((3, 4, 5)), np.ones((3, 5, 6))], axis=(1, 2))
    assert (batch.values.shape, batch.mask().shape) == ((2, 3, 5, 6), (2, 5, 6))
    assert pad_batch([[7, 8]], side="left", length=4).positions().tolist() == [[0, 0, 0, 1]]
    rows = [list(range(50_000 - index)) for index in range(64)]
    assert pad_batch(rows).values[63, 49_935:49_938].tolist() == [49_935, 49_936, 0]


@pytest.mark.parametrize(
    ("items", "options", "error", "message"),
    [
        ([np.ones((2, 3)), np.ones((1, 1))], {}, ShapeError, r"item 1 .*axis=\(0, 1\)"),
        ([[1], [[1]]], {}, ShapeError, "item 1 .*number of axes"),
        ([[[1]], [[1], [1, 2]]], {}, ShapeError, r"item 1 is not rectangular.* at \[1\]"),
        ([[1], [1, [2]]], {"dtype": "i8"}, ShapeError, "item 1 is not rectangular"),
        ([[1], 2], {}, ShapeError, "item 1 is 2"),
        ([[1], "text"], {}, ShapeError, "item 1 is 'text'"),
        ([[1], [1, 2, 3]], {"max_length": 2}, ShapeError, "item 1 has 3 .*max_length=2.*too_long"),
        ([[1], [2, 300]], {"dtype": "u1"}, FillValueError, "item 1, position 1: 300 .*saturate"),
        ([np.array([[1, 2.5]])], {"dtype": "i8"}, FillValueError, r"item 0, position \[0, 1\]"),
        (
            [[1, 2, -3]],
            {"dtype": "u1", "length": 1, "too_long": "keep_end"},
            FillValueError,
            "position 2",
        ),
        ([[1, None]], {"dtype": "i8"}, FillValueError, "item 0, position 1: None"),
        ([[1]], {"fill_value": None}, FillValueError, "pad value is unset"),
        ([[1]], {"fill_value": 0.5}, FillValueError, "fill_value 0.5"),
        ([[1], ["a"]], {}, UnsupportedError, "pass dtype"),
        ({"a": [1]}, {}, UnsupportedError, "Collator"),
        (pa.chunked_array([[[1]], [[2], None]]), {}, FillValueError, "row 2 is null"),
        (pa.array([[1], [], [2, None]]), {}, FillValueError, "row 2 has a null at position 1"),
        (
            pa.ListArray.from_arrays([0, 2], pa.DictionaryArray.from_arrays([0, 1], [1, None])),
            {},
            FillValueError,
            "row 0 has a null at position 1",
        ),
        (
            Ragged(np.array([1, 2j]), [0, 1, 2]),
            {"dtype": "f4"},
            FillValueError,
            "item 1, position 0",
        ),
        ([np.ones(1, "m8[D]"), np.ones(1, "m8[as]")], {}, UnsupportedError, "pass dtype"),
        ([np.array(["\ud800", "a"])], {"dtype": "T"}, FillValueError, "item 0, position 0"),
        (pa.array([1, 2]), {}, UnsupportedError, "list array"),
        ([[1]], {"axis": 1}, ShapeError, "out of range"),
        ([[1]], {"axis": (0, -1)}, ShapeError, "twice"),
        ([[1]], {"side": "top"}, ShapeError, "right, left, center"),
        ([[1]], {"side": ("left", "left")}, ShapeError, "2 values for 1 axis"),
        ([[1]], {"too_long": "cut"}, ShapeError, "keep_start"),
        ([[1]], {"multiple_of": 0}, ShapeError, "at least 1"),
        ([[1]], {"length": 2.0}, ShapeError, "integer"),
        ([[1]], {"length": 2**62}, ShapeError, "limit"),
        ([[1]], {"multiple_of": 2**70}, ShapeError, "limit"),
    ],
)
def test_errors_name_the_item_and_the_way_out(items, options, error, message):
    with pytest.raises(error, match=message):
        pad_batch(items, **options)


@pytest.mark.parametrize("form", [list, np.int16, np.int64])
@pytest.mark.parametrize("step", [1, 2])
def test_out(form, step):
    memory = np.full((2, 3 * step), 9, "i2")
    out = memory[:, ::step]
    for error, items, options in (
        (ShapeError, [form([1])] * 2, {}),
        (TargetError, [form([1, 2, 3])] * 2, {"dtype": "i4"}),
        (FillValueError, [form([1, 2, 3]), np.array([1, 70_000])], {}),
        (FillValueError, [form([1, 2, 3]), [1, 70_000]], {}),
    ):
        with pytest.raises(error):
            pad_batch(items, out=out, **options)
    assert (memory == 9).all()
    assert pad_batch([form([1, 2, 3]), form([4])], -1, out=out).values is out
    assert out.tolist() == [[1, 2, 3], [4, -1, -1]]
    assert (memory == 9).sum() == 6 * (step - 1)


def test_out_may_overlap_the_items():
    out = np.arange(6).reshape(2, 3)
    assert pad_batch([out[1], out[0, :2]], side="left", out=out).values.tolist() == [
        [3, 4, 5],
        [0, 0, 1],
    ]


@pytest.mark.parametrize("dtype", [None, "int64"])
@pytest.mark.parametrize("change", [list.clear, lambda row: row.extend([5] * 1000)])
def test_an_element_that_changes_its_batch(change, dtype):
    class Meddler:
        def __index__(self):
            for row in (first, second, rows):
                change(row)
            return 7

    first, second = [1, Meddler(), 3], [4, 5]
    rows = [first, second]
    try:
        values = pad_batch(rows, 0, dtype).values
    except ShapeError as error:
        values = str(error)
    assert "changed" in values if isinstance(values, str) else values[0].tolist() == [1, 7, 3]


def test_reference_counts_stay_level():
    number, dtype, marker = 10**12, np.dtype("i8"), object()
    row, array, out = [number, 1], np.arange(3), np.zeros((2, 3), dtype)
    watched = (number, dtype, marker, row, array, out, np.dtype("u1"), np.dtype("f8"))

    def work():
        pad_batch([row, array], out=out).mask()
        pad_batch([row, row], number).positions()
        pad_batch([row, [0.5], [Fraction(1, 2)]], marker, object)
        pad_batch(Ragged(array, [0, 1, 3]), 0, "u1")
        tensorfill.fill(tensorfill.pad(array, 1), number)
        tensorfill.full(2, number, dtype)
        for failing in ([row, array], [array, [row]], [row, marker], [[marker]]):
            with pytest.raises(tensorfill.TensorfillError):
                pad_batch(failing, 0, "u1")

    def counts():
        gc.collect()
        return list(map(sys.getrefcount, watched))

    work()
    before = counts()
    for _ in range(200):
        work()
    assert counts() == before


@pytest.mark.slow
@pytest.mark.parametrize("form", ["lists", "arrays", "arrow", "ragged"])
def test_peak_memory_is_the_result_and_a_little_per_item(form):
    rows = [np.arange(100 - index % 7, dtype="i4") for index in range(5000)]
    items = {
        "lists": lambda: [row.tolist() for row in rows],
        "arrays": lambda: rows,
        "arrow": lambda: pa.array(rows),
        "ragged": lambda: Ragged.from_lengths(np.concatenate(rows), list(map(len, rows))),
    }[form]()
    pad_batch(items, 0, "int64")
    tracemalloc.start()
    try:
        result = pad_batch(items, 0, "int64").values
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < result.nbytes + 40 * len(rows)


def test_a_batch_is_independent_and_picklable():
    batch = pad_batch([[0, 0], [0]])
    batch.lengths[:] = 0
    assert pickle.loads(pickle.dumps(batch)).mask().tolist() == [[True, True], [True, False]]
    assert [row.shape for row in batch.unpad(np.zeros((2, 2, 5)))] == [(2, 5), (1, 5)]
    with pytest.raises(ShapeError, match="axis 1 must have the size 2"):
        batch.unpad(np.zeros((2, 3)))
    with pytest.raises(ShapeError, match="single ragged axis"):
        pad_batch([[[1]]], axis=(0, 1)).positions()


@pytest.mark.parametrize("case", paddle_cases("sequence_mask"))
def test_recorded_sequence_masks(case):
    mask = sequence_mask(case["args"]["lengths"], case["args"]["maxlen"], case["args"]["dtype"])
    assert (mask.dtype, list(mask.shape)) == (case["dtype"], case["expected_shape"])
    assert mask.tobytes().hex() == case["expected_hex"]


def test_sequence_mask():
    assert sequence_mask([[1], [2]], 4, "i1", side="center", keep=5).tolist() == [
        [[0, 5, 0, 0]],
        [[0, 5, 5, 0]],
    ]
    assert sequence_mask(1, 2, side="left").tolist() == [False, True]
    assert sequence_mask([]).shape == (0, 0)
    for lengths in ([1, -1], [1.5], np.ones(2)):
        with pytest.raises(ShapeError):
            sequence_mask(lengths)


def test_an_arrow_chunk_without_elements():
    column = pa.chunked_array([[[[1, 2]]], [[]]], pa.list_(pa.list_(pa.int64())))
    assert pad_batch(column).values.tolist() == [[[1, 2]], [[0, 0]]]


def test_flat_storage_that_needs_converting_in_python():
    ragged = Ragged(np.array([1, 2j, 3, 4]), [0, 2, 4])
    assert pad_batch(ragged, 0, "c8").values.tolist() == [[1, 2j], [3, 4]]
    assert pad_batch(ragged, 0, "i1", length=1, too_long="keep_start").values.tolist() == [[1], [3]]


@pytest.mark.parametrize("axis", [(-2, -1), (0, -1)])
@pytest.mark.parametrize("convert", [list, pa.array])
def test_items_that_are_ragged_inside_are_told_which_axes_pad_them(convert, axis):
    items = convert([[[1, 2], [3]], [[4]]])
    with pytest.raises(tensorfill.TensorfillError, match=r"axis=\(0, 1, \.\.\.\) counted from 0"):
        tensorfill.pad_batch(items, axis=axis)
    padded = tensorfill.pad_batch(items, axis=(0, 1)).values
    assert padded.tobytes() == np.int64([[[1, 2], [3, 0]], [[4, 0], [0, 0]]]).tobytes()
