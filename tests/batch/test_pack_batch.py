"""`pack_batch` against its twin, for every sort of item."""

import contextlib
import pickle

import numpy as np
import pyarrow as pa
import pyopencl.array
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.layouts import check_members, check_places, packed_layout
from support.opencl import default_queue
from support.packing import token_lengths
from support.strategies import same
from support.torch_devices import DEVICES

from tensorfill import FillValueError, Ragged, ShapeError, UnsupportedError, pack_batch
from tensorfill._dispatch.fast_paths import ALL, switched_off


@st.composite
def cases(draw, min_items=0, cells=((), (), (2,), (3, 2), (0,))):
    """Items whose elements all differ, the shape behind their first axis, and options."""
    lengths = draw(st.lists(st.integers(0, 11), min_size=min_items, max_size=7))
    cell = draw(st.sampled_from(cells)) if lengths else ()
    options = {
        "length": draw(st.none() | st.integers(1, 14) | st.integers(8, 20)),
        "multiple_of": draw(st.sampled_from([1, 1, 4, 7])),
        "align": draw(st.sampled_from([1, 1, 2, 3, 16])),
        "strategy": draw(st.sampled_from(["best_fit", "in_order"])),
        "too_long": draw(st.sampled_from(["keep_start", "keep_end", "split"])),
    }
    joined = np.arange(1, 1 + sum(lengths) * np.prod(cell, dtype=int)).reshape(sum(lengths), *cell)
    return list(Ragged.from_lengths(joined, lengths)), cell, options


def twin(case, value=-1, dtype="i8"):
    items, cell, options = case
    layout = packed_layout([len(item) for item in items], **options)
    return layout, layout.values(items, value, dtype, cell)


def offsets_of(items):
    return np.cumsum([0, *map(len, items)])


def as_ragged(items, convert=np.asarray):
    return Ragged(convert(np.concatenate(items)), offsets_of(items))


def as_arrow(items):
    """A column in two chunks, the first of which starts inside its buffers."""
    column = pa.array([[0], *[item.tolist() for item in items]], pa.list_(pa.int64()))
    return pa.chunked_array([column[1:3], column[3:]])


HOST_FORMS = {
    "arrays": lambda items: items,
    # A list cannot show the sizes after an empty axis.
    "lists": lambda items: [x.tolist() if x.size or x.ndim == 1 else x for x in items],
    "generator": lambda items: (item for item in items),
    "strided": lambda items: [np.flip(np.flip(item).copy("F")) for item in items],
    "mixed": lambda items: [x.astype(["i4", ">i8", "O", "f4"][i % 4]) for i, x in enumerate(items)],
    "ragged": lambda items: as_ragged(items) if items else [],
    "narrow ragged": lambda items: as_ragged(items, lambda x: x.astype(">i2")) if items else [],
}


@settings(max_examples=250)
@given(cases(), st.sampled_from(list(HOST_FORMS)), st.booleans())
def test_items_on_the_host(case, form, is_fast):
    (layout, expected), (items, _, options) = twin(case), case
    with contextlib.nullcontext() if is_fast else switched_off(*ALL):
        batch = pack_batch(HOST_FORMS[form](items), -1, "int64", **options)
    assert same(batch.values, expected)
    check_places(batch, layout)
    for view, (source, skip, length, _, _) in zip(batch.unpad(), layout.pieces, strict=True):
        assert same(view, items[source][skip : skip + length])
        assert view.size == 0 or np.shares_memory(view, batch.values)


@settings(max_examples=50)
@given(cases(cells=[()]), st.sampled_from([None, "i2", "f8", "O"]))
def test_an_arrow_column(case, dtype):
    batch = pack_batch(as_arrow(case[0]), -1, dtype, **case[2])
    expected = twin(case, dtype=dtype or "i8")[1]
    assert batch.values.dtype == expected.dtype
    assert same(batch.values.astype("i8"), expected.astype("i8"))


@settings(max_examples=60)
@given(cases(min_items=1), st.sampled_from(["O", "U5", "S4", "T", "c16", "m8[s]", "i2,f4"]))
def test_other_dtypes(case, dtype):
    items, value = [item.astype(dtype) for item in case[0]], np.array(-1).astype(dtype)
    values, expected = pack_batch(items, value, **case[2]).values, twin(case)[1].astype(dtype)
    assert (values.dtype, values.shape) == (expected.dtype, expected.shape)
    assert values.tolist() == expected.tolist()


def test_words_and_objects():
    words = pack_batch([["a"], ["bc", "d"], []], "<pad>", length=2).values
    assert same(words, [["bc", "d"], ["a", "<pad>"]])
    thing = object()
    objects = pack_batch([[thing], [1, "x"]], None, object, multiple_of=4).values
    assert objects.tolist() == [[thing, 1, "x", None]]


@settings(max_examples=30)
@given(cases(min_items=1, cells=[(2,), (3, 2)]))
def test_a_pad_value_for_each_channel(case):
    assert same(pack_batch(case[0], [-1, -2], **case[2]).values, twin(case, [-1, -2])[1])


def as_jagged(tensors):
    offsets = torch.from_numpy(offsets_of(tensors)).to(tensors[0].device)
    return torch.nested.nested_tensor_from_jagged(torch.cat(tensors), offsets)


TORCH_FORMS = {
    "tensors": lambda tensors: tensors,
    "mixed": lambda tensors: [x.double() if at % 2 else x for at, x in enumerate(tensors)],
    "ragged": lambda tensors: Ragged(torch.cat(tensors), offsets_of(tensors)),
    "jagged": as_jagged,
}


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=120)
@given(cases(min_items=1), st.sampled_from(list(TORCH_FORMS)), st.booleans())
def test_torch_items_and_their_gradients(device, case, form, needs_gradient):
    (layout, expected), (items, _, options) = twin(case, dtype="f4"), case
    leaves = [
        torch.tensor(item, dtype=torch.float32, device=device, requires_grad=needs_gradient)
        for item in items
    ]
    batch = pack_batch(TORCH_FORMS[form](leaves), -1, torch.float32, **options)
    assert batch.values.device == leaves[0].device
    assert same(batch.values.numpy(force=True), expected)
    check_places(batch, layout, lambda tensor: tensor.numpy(force=True))
    assert [len(view) for view in batch.unpad()] == [piece.length for piece in layout.pieces]
    if needs_gradient:
        # With the values as weights, a kept element's gradient is itself, and a cut one's is 0.
        weights = batch.values.detach()
        found = torch.autograd.grad(batch.values, leaves, weights, materialize_grads=True)
        for gradient, item in zip(found, items, strict=True):
            kept = np.where(np.isin(item, expected), item, 0).astype("f4")
            assert same(gradient.numpy(force=True), kept)


@pytest.mark.parametrize(
    "items",
    [
        [torch.ones(3), torch.ones(2)],
        [[1.0] * 3, [1.0] * 2],
        Ragged(torch.ones(5), [0, 3, 5]),
        Ragged(np.ones(5, "f4"), [0, 3, 5]),
        pa.chunked_array([[[1.0] * 3], [[1.0] * 2]]),
    ],
    ids=["tensors", "lists", "ragged tensor", "ragged array", "arrow"],
)
def test_the_pad_value_gets_its_gradient(items):
    value = torch.tensor(0.5, requires_grad=True)
    batch = pack_batch(items, value, length=4, like="torch")
    batch.values.sum().backward()
    assert (batch.values.tolist(), value.grad) == ([[1, 1, 1, 0.5], [1, 1, 0.5, 0.5]], 3)


@settings(max_examples=15)
@given(cases(min_items=1))
def test_meta_items(case):
    layout, expected = twin(case)
    batch = pack_batch([torch.tensor(item, device="meta") for item in case[0]], -1, **case[2])
    rows, size = layout.shape
    for member, shape, dtype in [
        (batch.values, expected.shape, torch.int64),
        (batch.rows, (len(layout.pieces),), torch.int64),
        (batch.positions(), layout.shape, torch.int64),
        (batch.segment_ids(), layout.shape, torch.int32),
        (batch.attention_mask(), (rows, 1, size, size), torch.bool),
    ]:
        assert (member.device.type, member.shape, member.dtype) == ("meta", shape, dtype)


@settings(max_examples=30)
@given(cases(min_items=1), st.sampled_from(["items", "ragged", "device"]))
@pytest.mark.drivers
def test_opencl(case, form):
    (layout, expected), (items, _, options), queue = twin(case), case, default_queue()

    def upload(array):
        return pyopencl.array.to_device(queue, np.ascontiguousarray(array))

    if form == "device":
        batch = pack_batch(items, -1, device=queue, **options)
    else:
        given = list(map(upload, items)) if form == "items" else as_ragged(items, upload)
        batch = pack_batch(given, -1, **options)
    assert same(batch.values.get(), expected)
    check_members(batch, layout, lambda array: array.get())


@pytest.mark.parametrize("dtype", ["u2", "i8"])
@pytest.mark.parametrize("options", [{}, {"length": 1000, "too_long": "split", "align": 8}])
def test_a_batch_that_threads_share(dtype, options):
    lengths = token_lengths(600)
    items = Ragged.from_lengths(np.arange(lengths.sum()).astype("u2"), lengths)
    cells = Ragged(np.repeat(items.values[:, None], 5, 1), items.offsets)
    layout = packed_layout(lengths.tolist(), **options)
    assert same(pack_batch(items, 7, dtype, **options).values, layout.values(items, 7, dtype))
    assert same(pack_batch(cells, 7, dtype, **options).values, layout.values(cells, 7, dtype, (5,)))


@settings(max_examples=30)
@given(cases(), st.sampled_from(["numpy", "torch"]))
def test_a_pickled_batch_keeps_its_members(case, like):
    batch = pickle.loads(pickle.dumps(pack_batch(case[0], -1, "int64", like=like, **case[2])))
    layout, expected = twin(case)
    assert type(batch.segment_ids()) is (np.ndarray if like == "numpy" else torch.Tensor)
    assert same(np.asarray(batch.values), expected)
    check_members(batch, layout)


def test_all_items_decide_the_dtype():
    assert same(pack_batch([[1], [2.5, 3]], length=2).values, [[2.5, 3], [1, 0]])
    assert same(pack_batch([[1, 2, 0.5]], length=2, too_long="split").values, [[1, 2], [0.5, 0]])
    assert same(pack_batch([[1, 2, 0.5]], length=2, too_long="keep_start").values, [[1.0, 2.0]])


ERROR_FORMS = {
    "lists": lambda items: [item.tolist() for item in items],
    "arrays": lambda items: items,
    "ragged": as_ragged,
    "arrow": as_arrow,
    "torch": lambda items: list(map(torch.tensor, items)),
    "gradients": lambda items: [torch.tensor(item * 1.0, requires_grad=True) for item in items],
}


@pytest.mark.parametrize("form", ERROR_FORMS)
def test_a_conversion_error_names_the_input_item(form):
    """The bad element is in the first row's second piece, which is item 3 of the batch."""
    items = [np.array(item) for item in ([1], [1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 300, 7], [])]
    items = ERROR_FORMS[form]([item.astype("i8") for item in items])
    for too_long in ("split", "keep_end"):
        with pytest.raises(FillValueError, match=r"item 2, position 5: \S*300"):
            pack_batch(items, 0, "int8", length=4, too_long=too_long)
    kept = pack_batch(items, 0, "int8", length=4, too_long="keep_start").values
    assert kept.tolist() == [[1, 2, 3, 4], [1, 2, 3, 4], [1, 0, 0, 0]]
    clamped = pack_batch(items, 0, "int8", cast="saturate").values
    assert clamped.tolist() == [[1, 1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 127, 7]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"length": 2}, r"item 1 has 3 elements .* over length=2; .*'split'"),
        ({"length": 0}, "length is 0"),
        ({"length": -4}, "length is -4"),
        ({"length": 4.5}, "length"),
        ({"length": True}, "length"),
        ({"length": 2**63}, "length is"),
        ({"length": 2**62}, "bytes"),
        ({"multiple_of": 0}, "multiple_of is 0"),
        ({"multiple_of": 2**63 - 1}, "bytes"),
        ({"align": 0}, "align is 0"),
        ({"align": 2**62}, "align"),
        ({"align": 2**63 - 1}, "align"),
        ({"strategy": "bfd"}, "best_fit, in_order"),
        ({"too_long": "wrap"}, "raise, keep_start, keep_end, split"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ShapeError, match=message):
        pack_batch([[1], [2, 3, 4], [5], [6], [7]], **options)


def test_an_alignment_past_the_row_gives_each_item_its_own():
    batch = pack_batch([[1], [2], [3], [4], [5]], length=2, align=2**62)
    assert same(batch.values, [[1, 0], [2, 0], [3, 0], [4, 0], [5, 0]])


@pytest.mark.parametrize(
    ("items", "error", "message"),
    [
        ([np.ones((2, 3)), np.ones((2, 4))], ShapeError, "item 1 .* axis 1, which is not joined"),
        ([np.ones((2, 3)), np.ones(2)], ShapeError, "same number of axes"),
        ([1, 2], ShapeError, "item 0 is 1"),
        ("text", UnsupportedError, "items is a str"),
        (pa.array([[1], None]), FillValueError, "null"),
        ([np.broadcast_to(np.int8(1), 2**62)] * 4, ShapeError, "2\\*\\*63"),
    ],
)
def test_bad_items(items, error, message):
    with pytest.raises(error, match=message):
        pack_batch(items)
