"""`rows`, `end_value` and "concatenate", for every sort of item and kind of result."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.backends import chosen_subjects
from support.batches import cases, twin
from support.layouts import check_members, packed_layout
from support.spellings import COLUMNS, ITEMWISE
from support.strategies import same

from tensorfill import (
    BatchSampler,
    FillValueError,
    Ragged,
    ShapeError,
    pack_batch,
    pad_batch,
    plan_packs,
)

ROWS = [[1, 2, 3, 4, 5], [], [6], [7, 8, 9, 10]]
JOINED = {"length": 4, "strategy": "concatenate", "end_value": 99, "rows": 5}
JOINED_VALUES = [[1, 2, 3, 4], [5, 99, 6, 99], [7, 8, 9, 10], [99, -1, -1, -1], [-1] * 4]
PADDED = {"max_length": 3, "too_long": "keep_end", "side": "left", "rows": 5}
PADDED_VALUES = [[3, 4, 5], [-1] * 3, [-1, -1, 6], [8, 9, 10], [-1] * 3]
# The others cannot hold a batch, or give one of another kind.
SUBJECTS = {
    name: make
    for name, (_, make) in chosen_subjects().items()
    if name not in ("opengl", "tensorstore", "masked", "dask")
}


def with_gradients(items):
    return [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in items]


@settings(max_examples=150)
@given(cases(), st.integers(0, 2), st.sampled_from(["arrays", "converted", "gradients"]))
def test_empty_rows_follow_a_padded_batch(case, more, form):
    values, kept = twin(case.items, -1, **case.options)
    expected = np.concatenate([values, np.full((more, *values.shape[1:]), -1)])
    items = with_gradients(case.items) if form == "gradients" else case.items
    dtype = "int16" if form == "converted" else None
    plain = pad_batch(items, -1, dtype, **case.options)
    batch = pad_batch(items, -1, dtype, rows=len(items) + more, **case.options)
    for each in (batch, pickle.loads(pickle.dumps(batch))):
        assert (each.values.shape, each.values.tolist()) == (expected.shape, expected.tolist())
        assert [item.tolist() for item in each.unpad()] == [item.tolist() for item in kept]
        for name in ("lengths", "starts", "rows", "sources"):
            assert getattr(each, name).tolist() == getattr(plain, name).tolist()
        assert each.mask()[: len(items)].tolist() == plain.mask().tolist()
        assert (len(each.mask()), each.mask().sum()) == (len(expected), plain.mask().sum())


@settings(max_examples=200)
@given(
    st.lists(st.integers(0, 11), max_size=6),
    st.fixed_dictionaries(
        {
            "length": st.sampled_from([None, 2, 4, 6]),
            "align": st.sampled_from([1, 2]),
            "multiple_of": st.sampled_from([1, 4]),
            "strategy": st.sampled_from(["best_fit", "in_order", "concatenate"]),
            "too_long": st.sampled_from(["split", "keep_start", "keep_end"]),
        }
    ),
    st.sampled_from([None, -7]),
    st.sampled_from(["arrays", "converted", "gradients", "ragged"]),
    st.sampled_from([(), (2,)]),
)
def test_packing_equals_its_twin(lengths, options, end, form, cell):
    lengths = [*lengths, 1]
    size = int(np.prod(cell))
    items = [np.arange(n * size).reshape(n, *cell) + 30 * at for at, n in enumerate(lengths)]
    ended = [np.append(x, np.full((1, *cell), end), 0) if end and len(x) else x for x in items]
    layout = packed_layout(list(map(len, ended)), **options)
    if form == "ragged":
        items = Ragged(np.concatenate(items), np.cumsum([0, *lengths]))
    items = with_gradients(items) if form == "gradients" else items
    dtype = "int16" if form == "converted" else None
    batch = pack_batch(items, -1, dtype, end_value=end, **options)
    assert batch.values.tolist() == layout.values(ended, -1, int, cell).tolist()
    check_members(batch, layout)


@pytest.mark.parametrize("spell", [*ITEMWISE.values(), *COLUMNS.values()])
def test_every_sort_of_item(spell):
    assert pack_batch(spell(ROWS, "int64"), -1, **JOINED).values.tolist() == JOINED_VALUES
    assert pad_batch(spell(ROWS, "int64"), -1, **PADDED).values.tolist() == PADDED_VALUES


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.drivers] * (x == "opencl")) for x in SUBJECTS]
)
def test_every_kind_of_tensor(name):
    subject = SUBJECTS[name]()
    arrays = [np.array(row, "int32") for row in ROWS]
    for make, options, rows in (
        (pack_batch, JOINED, JOINED_VALUES),
        (pad_batch, PADDED, PADDED_VALUES),
    ):

        def values(*items, make=make, options=options):
            return make(items, -1, **options).values

        held = subject.call(values, *map(subject.tensor, arrays))
        for found in (held, make(arrays, -1, **options, **subject.place).values):
            assert same(subject.array(found), np.array(rows, "int32"))


@pytest.mark.slow
@pytest.mark.release
@pytest.mark.parametrize("names", ["jax", "paddle,paddle-operators"])
def test_the_kinds_that_need_a_process_of_their_own(names):
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", f"{__file__}::test_every_kind_of_tensor"],
        env={**os.environ, "TENSORFILL_TEST_SUBJECTS": names},
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stdout


def test_gradients_reach_the_items_and_the_end_value():
    items, end = with_gradients(ROWS), torch.tensor(99.0, dtype=torch.float64, requires_grad=True)
    values = pack_batch(items, -1, **JOINED | {"end_value": end}).values
    assert values.tolist() == JOINED_VALUES
    (values**2 / 2).sum().backward()
    assert [each.grad.tolist() for each in items] == ROWS
    assert end.grad == 3 * 99


def test_empty_rows_for_items_that_are_ragged_inside():
    batch = pad_batch([[[1, 2], [3]], [[4]]], axis=(0, 1), rows=3)
    assert batch.values.tolist() == [[[1, 2], [3, 0]], [[4, 0], [0, 0]], [[0, 0], [0, 0]]]
    assert same(batch.mask(), batch.values > 0)
    assert batch.lengths.tolist() == [[2, 2], [1, 1]]


def test_only_empty_rows():
    for batch in (pad_batch([], 7, length=2, rows=2), pack_batch([[]], 7, length=2, rows=2)):
        assert batch.values.tolist() == [[7, 7], [7, 7]]
        assert not batch.mask().any()
        assert batch.cu_seqlens()[0].tolist() == [0, 2, 4]


def test_rows_into_out():
    out = np.ones((5, 3), int)
    assert pad_batch(ROWS, -1, out=out, **PADDED).values is out
    assert out.tolist() == PADDED_VALUES


def test_text_and_objects():
    batch = pack_batch([["a"], ["b", "c"]], "[pad]", end_value="</s>", multiple_of=6)
    assert batch.values.tolist() == [["a", "</s>", "b", "c", "</s>", "[pad]"]]
    assert pad_batch([["a"]], None, object, rows=2).values.tolist() == [["a"], [None]]


def test_four_buckets_give_four_shapes():
    lengths = np.random.default_rng(0).integers(1, 65, 300)
    buckets, rows = (8, 16, 32, 64), (32, 16, 8, 4)
    sampler, shapes = BatchSampler(lengths, 256, buckets=buckets), set()
    for epoch in range(3):
        sampler.set_epoch(epoch)
        for numbers in sampler:
            items = [range(length) for length in lengths[numbers]]
            shapes.add(pad_batch(items, buckets=buckets, rows=rows).values.shape)
    assert shapes == set(zip(rows, buckets, strict=True))


@pytest.mark.parametrize(
    ("make", "options", "error", "message"),
    [
        (pad_batch, {"rows": 3}, ShapeError, "4 items, over rows=3"),
        (pad_batch, {"rows": -1}, ShapeError, "rows is -1"),
        (pad_batch, {"rows": 2**62}, ShapeError, "too large|limit"),
        (pad_batch, {"rows": 4.0}, ShapeError, "rows"),
        (pad_batch, {"rows": (4, 4)}, ShapeError, "0 axes have buckets"),
        (pad_batch, {"rows": (4,), "buckets": (4, 8)}, ShapeError, "1 numbers for 2 buckets"),
        (pad_batch, {"buckets": range(1, 10**10)}, ShapeError, "buckets has over .* sizes"),
        (pack_batch, {"rows": 1, "length": 5}, ShapeError, "need 2 rows, over rows=1"),
        (pack_batch, {"end_value": 0, "length": 5}, ShapeError, "6 elements .* with end_value"),
        (pack_batch, {"end_value": 300, "dtype": "int8"}, FillValueError, "end_value"),
        (pack_batch, {"end_value": 0.5}, FillValueError, "end_value"),
        (pack_batch, {"end_value": [1, 2]}, ShapeError, "end_value"),
        (pack_batch, {"strategy": "concatenate", "length": 6, "align": 4}, ShapeError, "align=4"),
        (plan_packs, {"strategy": "concatenate", "capacity": 6}, ShapeError, "strategy"),
    ],
)
def test_bad_options(make, options, error, message):
    with pytest.raises(error, match=message):
        make([1, 2] if make is plan_packs else ROWS, **options)


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [False, True])
def test_rows_under_torch_compile(dynamic):
    def inside(*items):
        batch = pad_batch(items, -1, side="left", rows=4)
        return batch.values, batch.mask(), batch.lengths

    def outside(batch):
        return batch.positions(), batch.lengths

    options = {"backend": "aot_eager", "fullgraph": True, "dynamic": dynamic}
    for sizes in ((2, 5), (6, 3)):
        items = [torch.arange(size) for size in sizes]
        for function, arguments in ((inside, items), (outside, [pad_batch(items, rows=4)])):
            found = torch.compile(function, **options)(*arguments)
            assert [x.tolist() for x in found] == [x.tolist() for x in function(*arguments)]
