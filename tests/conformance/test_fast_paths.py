"""A fast path gives just what the general code does, errors included, and is really taken."""

import contextlib
import pkgutil
import re
from operator import attrgetter
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.batches import cases
from support.strategies import (
    FIXED_SIZE_DTYPES,
    broadcastable,
    layouts,
    random_array,
    random_bytes,
    shapes,
)

import tensorfill
from tensorfill import HIGHEST, LOWEST, Batch, fill, full, full_like, pad, pad_batch
from tensorfill._backends.torch import tensors
from tensorfill._dispatch import fast_paths
from tensorfill._dispatch.registry import load_kind
from tensorfill._dispatch.select import host

DTYPES = [np.dtype(bool), np.dtype("int4"), *FIXED_SIZE_DTYPES]
VALUES = [
    *(0, 1, -3, 300, 2**63 - 1, 2**63, True, 0.1, -0.0, 1e-9, 1e300, np.inf, np.nan),
    *(2 + 0j, 1e-50 - 1j, complex(np.nan, 1e39), np.complex64(1 + 2j), np.float16(0.1)),
    *(ml_dtypes.bfloat16(1.5), ml_dtypes.int4(-2), np.longdouble(2), np.datetime64(5, "s")),
    *(np.array(2.5), np.array([3], "u1"), np.array(2, "u1").view(bool), np.array(1, ">i4")),
    *(LOWEST, HIGHEST, "-inf", "7", "ab", "abcd", "", np.str_("xyz"), b"1", None),
    *((1, 2.5, 3), [7], [], [1, 0], torch.tensor(2.0), torch.tensor([1, 0])),
]

dtypes = st.sampled_from(DTYPES)
values = st.sampled_from(VALUES)
casts = st.sampled_from(["checked"] * 4 + ["exact", "truncate", "saturate"] * 2 + ["wrong"])
orders = st.sampled_from("CCKKFAx")
thorough = settings(max_examples=200)


def values_for(layout):
    arrays = broadcastable(layout.shape).map(lambda shape: random_array(shape, layout.dtype, 3))
    return st.integers(0, 9) | values | arrays


def outcome(function, *arguments, **options):
    try:
        result = function(*arguments, **options)
    except tensorfill.TensorfillError as error:
        return type(error), str(error)
    if isinstance(result, torch.Tensor):
        data = tensors.to_numpy(result).tobytes()
        return result.dtype, result.shape, data, result.is_contiguous(), result.requires_grad
    flags = result.flags
    data = result.tolist() if result.dtype.hasobject else result.tobytes()
    return result.dtype, result.shape, data, flags.c_contiguous, flags.f_contiguous


def general_outcome(function, *arguments, **options):
    with fast_paths.switched_off(*fast_paths.ALL):
        return outcome(function, *arguments, **options)


def check(function, *arguments, **options):
    expected = general_outcome(function, *arguments, **options)
    assert outcome(function, *arguments, **options) == expected


@pytest.mark.parametrize(
    ("call", "primitive"),
    [
        (lambda: fill(np.zeros((4, 4))[1:, ::2], 1.5), "fill"),
        (lambda: fill(np.zeros(4, "f2"), LOWEST), "fill"),
        (lambda: fill(np.zeros(2), [1, 2], where=np.array([True, False])), "masked_fill"),
        (lambda: fill(torch.zeros(4), 1), "fill"),
        (lambda: fill(torch.zeros(2), 1, where=torch.tensor([True, False])), "masked_fill"),
        (lambda: full((4, 4), 1, "bfloat16"), "full"),
        (lambda: full_like(np.zeros(3), 1j.real), "full"),
        (lambda: pad(np.zeros((2, 2)), ((1, 0), (0, 2)), fill_value=7), "pad"),
        (lambda: pad(torch.zeros(2), 1), "pad"),
        (lambda: pad_batch([[1, 2], [3]], -1), "pad_batch"),
        (lambda: pad_batch([[[1, 2], [3]], []], axis=(0, 1)), "pad_batch"),
        (lambda: pad_batch([torch.ones(2), torch.ones(1)], 0, "float16"), "pad_batch"),
    ],
)
def test_simple_calls_take_a_fast_path_every_time(call, primitive):
    backend = host().kind.backend
    for is_general in (False, False, True):
        with contextlib.ExitStack() as stack:
            spy = mock.patch.object(backend, primitive, wraps=getattr(backend, primitive))
            kernel = stack.enter_context(spy)
            if is_general:
                stack.enter_context(fast_paths.switched_off(*fast_paths.ALL))
            call()
        assert kernel.called == is_general


SAMPLES = [
    {"input_ids": [5, 6], "attention_mask": [1, 1]},
    {"input_ids": [7], "attention_mask": [1]},
]
DOCUMENTS = [[[1, 2], [3]], [[4]]]
# Every fast path, by its module and name, with a call that takes it.
FAST_PATHS = {
    "_native.try_fill": lambda: fill(np.zeros(2), 1),
    "_native.try_full": lambda: full(2, 1),
    "_native.try_pad": lambda: pad(np.ones(2), 1),
    "_native.try_value": lambda: full(2, 1, order="F"),
    "_native.try_shape": lambda: full(2, 1, order="F"),
    "_native.try_widths": lambda: pad(np.ones(3), -1),
    "_native.try_read_integers": lambda: tensorfill.plan_packs([1, 2], 4).values,
    "_native.try_join_lists": lambda: pad_batch(DOCUMENTS, axis=(0, 1), side="left").values,
    "_native.try_survey_lists": lambda: pad_batch(DOCUMENTS, axis=(0, 1)).values,
    "_native.try_write_lists": lambda: pad_batch(DOCUMENTS, axis=(0, 1)).values,
    "_batch.pad_batch.try_pad_lists": lambda: pad_batch(DOCUMENTS, axis=(0, 1)).values,
    "_batch.writing.try_stage": lambda: pad_batch([[1], []]).values,
    "_batch.writing._try_plain_numbers": lambda: pad_batch([[1], []]).values,
    "_batch.writing._try_in_one_pass": lambda: pad_batch([np.ones(2), [1]], "-inf").values,
    "_pad.pad._try_pad_edges": lambda: pad(np.arange(3), 2, "reflect"),
    "_pad.pad._try_pad_on_host": lambda: pad(torch.ones(2), 1),
    "_backends.cpu.backend.CpuKind.try_fill": lambda: fill(np.zeros(2), LOWEST),
    "_backends.torch.kind.TorchKind.try_fill": lambda: fill(torch.zeros(2), 1),
    "_backends.cpu.fill.try_select": lambda: fill(np.zeros(2), 1, where=[1, 0], copy=True),
    "_backends.cpu.backend.CpuKind.try_fill_copy": lambda: _copy(np.zeros(2)),
    "_backends.torch.kind.TorchKind.try_fill_copy": lambda: _copy(torch.zeros(2)),
    "_backends.torch.autograd.try_masked_copy": lambda: _copy(_tracked()),
    "_backends.torch.autograd.try_masked_write": lambda: fill(_tracked() * 2, 1, where=[True]),
    "_backends.torch.autograd.try_write_tracked": lambda: fill(_tracked() * 2, 1),
    "_backends.torch.autograd.try_filled_copy": lambda: fill(
        _tracked(), 1, where=np.int8([1]), copy=True
    ),
    "_backends.torch.autograd.try_pad_tracked": lambda: pad(_tracked(), 1),
    "_backends.torch.autograd.try_pad_edges_tracked": lambda: pad(_tracked(), 1, "wrap"),
    "_sources.arrow.columns.try_number_lists": lambda: pad_batch(pa.array([[1], [2, 3]])).values,
    "_native.try_columns": lambda: _collate(SAMPLES)["input_ids"],
    "_native.try_all_ones": lambda: _collate(SAMPLES)["attention_mask"],
}
_collate = tensorfill.Collator({"input_ids": 0}, masks={"attention_mask": "input_ids"})


def _copy(x):
    return fill(x, 1, where=np.arange(len(x)) % 2 == 0, copy=True)


def _tracked():
    return torch.arange(2.0**20, requires_grad=True)


@pytest.mark.parametrize("name", FAST_PATHS)
def test_each_fast_path_is_taken_and_obeys_the_switch(name):
    real, taken = pkgutil.resolve_name(f"tensorfill.{name}"), []

    def spy(*arguments):
        result = real(*arguments)
        taken.append(result is not None and result is not False)
        return result

    with mock.patch(f"tensorfill.{name}", spy):
        general = general_outcome(FAST_PATHS[name])
        assert not any(taken)
        assert outcome(FAST_PATHS[name]) == general
    assert any(taken)


def test_no_fast_path_is_left_out_above():
    files = Path(tensorfill.__file__).parent.rglob("*.py*")
    text = "".join(path.read_text() for path in files if path.suffix != ".pyc")
    assert {*re.findall(r"def (_?try_\w+)", text)} == {x.rpartition(".")[2] for x in FAST_PATHS}


def test_the_fast_readers_are_taken():
    unreachable = mock.Mock(side_effect=AssertionError("the general reader ran"))
    with (
        mock.patch("tensorfill._values.conversion.encode", unreachable),
        mock.patch("tensorfill._arguments.integers.read_sizes", unreachable),
    ):
        assert full((2, np.int8(1)), 0.5, "f2", order="F").tolist() == [[0.5]] * 2
        with fast_paths.switched_off("read"), pytest.raises(AssertionError, match="general"):
            full(2, 0.5, "f2", order="F")


@pytest.mark.drivers
def test_the_opencl_fast_path_is_taken():
    from support.opencl import DEVICE

    x, backend = full(4, 0, device=DEVICE), load_kind("opencl").backend
    with mock.patch.object(backend, "fill", side_effect=AssertionError("the general path ran")):
        assert fill(x, 7).get().tolist() == [7] * 4


@pytest.mark.parametrize("dtype", [None, *DTYPES, "U", "f4", torch.bfloat16], ids=str)
def test_every_kind_of_value(dtype):
    for value in VALUES:
        for cast in ("exact", "checked", "truncate", "saturate"):
            check(full, (3, 2), value, dtype, cast=cast)


def test_any_value_is_one_object():
    for value in (*VALUES, np.zeros(1, "i1,i1")[0]):
        assert all(item is value for item in fill(np.empty((2, 2), object), value).flat)


def test_what_is_cached_is_not_the_callers():
    tensorfill.full((), "abc")[...] = "xyz"
    for count in range(300):  # More than are kept.
        assert [full((), str(count), "int16") for _ in range(2)] == [count] * 2
        assert full((), "abc") == "abc"


@thorough
@given(dtypes.flatmap(layouts), casts, st.booleans(), st.data())
def test_fill(layout, cast, is_masked, data):
    value = data.draw(values_for(layout))
    where = random_bytes(layout.shape, 1) < 128 if is_masked else None
    found = []
    for run in (general_outcome, outcome):
        memory = random_bytes(layout.size, 0)
        result = run(fill, layout.over(memory), value, where=where, cast=cast)
        found.append((result, memory.tobytes()))
    assert found[0] == found[1]


@given(dtypes.flatmap(layouts), casts, st.data())
def test_fill_a_copy(layout, cast, data):
    x, value = layout.over(random_bytes(layout.size, 0)), data.draw(values_for(layout))
    where = np.asarray(random_bytes(data.draw(broadcastable(layout.shape) | shapes()), 1) < 128)
    for each in (x, x.copy()):
        check(fill, each, value, where=where, copy=True, cast=cast)


@pytest.mark.parametrize("dtype", [None, "int8", torch.float16], ids=str)
@pytest.mark.parametrize("device", [None, "cpu", torch.device("cpu"), "cuda:99"], ids=str)
def test_where_a_result_goes(device, dtype):
    for like in (None, "numpy", "torch", np.ones(1), torch.ones(1), "cupy"):
        for shape in (torch.Size([2, 3]), (np.uint8(2), 3), np.int64(3), (True,), (2, -1), [2.0]):
            for order in "CF":
                check(full, shape, 2, dtype, order=order, like=like, device=device)


@thorough
@given(dtypes.flatmap(layouts), st.none() | dtypes, orders, casts, st.data())
def test_full_like(layout, dtype, order, cast, data):
    x, shape = layout.over(random_bytes(layout.size, 0)), data.draw(st.none() | shapes())
    check(full_like, x, data.draw(values_for(layout)), dtype, order=order, shape=shape, cast=cast)


def widths_for(rank):
    width = st.integers(-1, 3)
    pair = st.tuples(width, width)
    return width | pair | st.lists(pair, min_size=rank, max_size=rank)


@thorough
@given(dtypes.flatmap(layouts), casts, st.data())
def test_pad(layout, cast, data):
    x, widths = layout.over(random_bytes(layout.size, 0)), data.draw(widths_for(len(layout.shape)))
    check(pad, x, widths, fill_value=data.draw(values_for(layout)), cast=cast)


@given(shapes(), st.booleans(), st.data())
def test_pad_a_tensor(shape, is_tracked, data):
    x = torch.from_numpy(random_bytes(shape, 0)).float().requires_grad_(is_tracked)
    x = x.permute(data.draw(st.permutations(range(x.ndim))))
    check(pad, x, data.draw(widths_for(x.ndim)), fill_value=0.1)


FORMS = [
    lambda item: item,
    lambda item: item.tolist() if item.size else item,
    lambda item: (item / 4).tolist() if item.size else item,
    lambda item: (item + 2**53).tolist() if item.size else item,
    lambda item: item.astype("u1"),
    lambda item: item / 1e9,
    torch.from_numpy,
]


@thorough
@given(cases(), st.sampled_from([None, None, "i1", "f2", "f8"]), values, casts, st.data())
def test_pad_batch(case, dtype, value, cast, data):
    forms = data.draw(st.lists(st.sampled_from(FORMS), min_size=1, max_size=2))
    items = [forms[at % len(forms)](item) for at, item in enumerate(case.items)]
    value = data.draw(st.sampled_from([-1, value]))
    check(lambda: pad_batch(items, value, dtype, cast=cast, **case.options).values)


@thorough
@given(st.integers(2, 3), st.sampled_from([None, None, "i1", "f2", torch.int64]), casts, st.data())
def test_pad_nested_lists(depth, dtype, cast, data):
    odd = data.draw(st.sampled_from([1, 1, 1, 0.5, True, 300, 2**63, np.int8(1), None, [1], "a"]))
    nested = st.integers(1, 9) | st.just(odd)
    for _ in range(depth):
        nested = st.lists(nested, max_size=3) | st.tuples(nested)
    items, value = data.draw(st.lists(nested, max_size=3)), data.draw(st.just(-1) | values)
    sizes = [{}, {}, {"length": 4}, {"max_length": 2}, {"multiple_of": 2}, {"buckets": [1, 5]}]
    options = {"axis": tuple(range(depth)), "cast": cast, **data.draw(st.sampled_from(sizes))}
    for member in (attrgetter("values"), attrgetter("lengths"), attrgetter("starts"), Batch.mask):
        check(lambda member=member: member(pad_batch(items, value, dtype, **options)))


def test_nested_lists_are_written_in_one_walk():
    with mock.patch("tensorfill._batch.pad_batch.read_items", side_effect=AssertionError):
        batch = pad_batch([[[1, 2], [3]], [], [[]]], -1, axis=(0, 1), length=(2, 3))
    assert batch.values.tolist() == [[[1, 2, -1], [3, -1, -1]], *[[[-1] * 3] * 2] * 2]


@pytest.mark.parametrize("changed", [[[1, 2, 3]], [[1]], [[1], [2], [3]], [[1], 2]])
def test_nested_lists_that_change_after_the_survey_are_read_again(changed):
    items, stage = [[[1, 2], [3]]], host().kind.stage

    def change_and_stage(*arguments):
        items[0] = changed
        return stage(*arguments)

    with mock.patch.object(host().kind, "stage", change_and_stage):
        actual = outcome(lambda: pad_batch(items, axis=(0, 1)).values)
    assert actual == general_outcome(lambda: pad_batch([changed], axis=(0, 1)).values)
