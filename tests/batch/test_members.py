"""The members of padded and packed batches, against a twin that looks at every position."""

import contextlib
import pickle
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.layouts import BLOCK_LISTS, check_members, packed_layout, padded_layout
from support.packing import token_lengths
from support.parts import peak_bytes
from support.strategies import same
from support.torch_devices import DEVICES
from torch.nn.attention.flex_attention import create_block_mask, create_mask

from tensorfill import FillValueError, ShapeError, pack_batch, pad_batch
from tensorfill._backends.torch.tracing import TorchTracing
from tensorfill._geometry.blocks import bytes_of_blocks

rules = st.fixed_dictionaries(
    {"causal": st.booleans(), "window": st.sampled_from([None, None, 1, 2, 5, 13, 2**40])}
)


@st.composite
def batches(draw, longest=9):
    """A function that makes the batch, given where it goes, and the batch's layout."""
    lengths = draw(st.lists(st.integers(0, longest), max_size=6))
    cell = draw(st.sampled_from([(), (2,)]))
    items = [np.ones((length, *cell), "f4") for length in lengths]
    options = {"multiple_of": draw(st.sampled_from([1, 4]))}
    if draw(st.booleans()):
        make, twin = pad_batch, padded_layout
        options["side"] = draw(st.sampled_from(["right", "left", "center"]))
    else:
        make, twin = pack_batch, packed_layout
        options["length"] = draw(st.none() | st.integers(1, 2 * longest))
        options["align"] = draw(st.sampled_from([1, 4]))
        options["too_long"] = draw(st.sampled_from(["keep_end", "split"]))
        if (options["length"] or 0) % options["align"] == 0 and draw(st.booleans()):
            options["strategy"] = "concatenate"
    layout = twin(lengths, **options)
    if (more := draw(st.sampled_from([None, 0, 2]))) is not None:
        options["rows"] = layout.shape[0] + more
        layout = layout._replace(shape=(options["rows"], layout.shape[1]))
    return lambda **place: make(items, **options, **place), layout


@settings(max_examples=200)
@given(batches(), rules, st.sampled_from([0, 2, -3]))
def test_on_the_host(case, rule, start):
    make, layout = case
    check_members(make(), layout, start=start, **rule)


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=120)
@given(batches(), rules, st.sampled_from([0, 2]), st.sampled_from([True, True, False]))
def test_on_torch(device, case, rule, start, by_operators):
    """`by_operators` makes the CPU take the path of a GPU."""
    make, layout = case
    batch = make(like="torch", device=device)

    def read(tensor):
        assert tensor.device == batch.values.device
        return tensor.numpy(force=True)

    as_a_device = mock.patch.object(TorchTracing, "is_host", return_value=False)
    with as_a_device if by_operators else contextlib.nullcontext():
        check_members(batch, layout, read, start=start, **rule)


def test_masks_that_threads_share():
    lengths = token_lengths(12).tolist()
    options = {"length": 777, "too_long": "split", "align": 4}
    batch = pack_batch([range(length) for length in lengths], **options)
    check_members(batch, packed_layout(lengths, **options), causal=False, window=300)


def test_a_later_ragged_axis():
    batch = pad_batch([np.ones((2, 3)), np.ones((2, 1))], axis=1, side="left")
    check_members(batch, padded_layout([3, 1], "left"))


def test_members_do_not_share_the_placement():
    batch = pack_batch([[1, 2], [3, 4, 5], [6]], length=4)
    for member in (batch.rows, batch.starts, batch.sources, batch.cu_seqlens()[0]):
        member[:] = 99
    check_members(batch, packed_layout([2, 3, 1], 4))


@settings(max_examples=60)
@given(batches(longest=30), rules, st.sampled_from([1, 2, 4, 7, 16, 128]))
def test_block_masks_equal_create_block_mask(case, rule, block_size):
    make, layout = case
    (rows, size), visible = layout.shape, torch.from_numpy(layout.visible(**rule))
    ours = make().block_mask(block_size=block_size, **rule)
    assert (ours.shape, ours.BLOCK_SIZE) == ((rows, 1, size, size), (block_size, block_size))
    if rows and size:  # Torch makes no mask without positions.
        shape = rows, 1, size, size, "cpu"
        theirs = create_block_mask(
            lambda b, h, q, k: visible[b, h, q, k], *shape, BLOCK_SIZE=block_size
        )
        for name in BLOCK_LISTS:
            table = getattr(ours, name)
            assert same(table.numpy(), getattr(theirs, name).numpy()), name
            assert table.stride() == torch.empty(table.shape).stride(), name
        assert torch.equal(create_mask(ours.mask_mod, *shape), visible)


def test_a_block_mask_moves_with_the_tensors_that_its_rule_reads():
    batch = pack_batch([[1] * 5, [2] * 3], multiple_of=3)
    mask = batch.block_mask(block_size=4)
    moved = mask.to("meta")
    assert all(getattr(moved, name).is_meta for name in BLOCK_LISTS)
    assert all(each.is_meta for each in moved.mask_mod.args)
    assert create_mask(moved.mask_mod, 1, 1, 9, 9, "meta").shape == (1, 1, 9, 9)
    stayed = mask.to("cpu", non_blocking=True)
    assert same(create_mask(stayed.mask_mod, 1, 1, 9, 9, "cpu").numpy(), batch.attention_mask())


def test_a_block_mask_can_leave_a_worker_process():
    batch = pack_batch([[1] * 5, [2] * 3], multiple_of=3)
    mask = pickle.loads(pickle.dumps(batch.block_mask(block_size=4)))
    assert same(create_mask(mask.mask_mod, 1, 1, 9, 9, "cpu").numpy(), batch.attention_mask())


@pytest.mark.parametrize(
    "member", ["positions", "segment_ids", "cu_seqlens", "attention_mask", "block_mask"]
)
def test_several_ragged_axes(member):
    batch = pad_batch([np.ones((1, 3)), np.ones((2, 2))], axis=(0, 1), side="left")
    assert same(batch.starts, [[1, 0], [0, 1]])
    assert same(batch.rows, [0, 1])
    assert same(batch.sources, [0, 1])
    with pytest.raises(ShapeError, match=f"{member} needs a single ragged axis"):
        getattr(batch, member)()


@pytest.mark.parametrize(
    ("member", "options", "error", "message"),
    [
        ("positions", {"start": 0.5}, ShapeError, "start"),
        ("positions", {"start": 2**63 - 1}, FillValueError, "last position"),
        ("attention_mask", {"window": 0}, ShapeError, "window is 0"),
        ("attention_mask", {"window": 1.5}, ShapeError, "window"),
        ("attention_mask", {"dtype": "float16", "pad": -1e9}, FillValueError, "pad"),
        ("block_mask", {"window": -1}, ShapeError, "window is -1"),
        ("block_mask", {"block_size": 0}, ShapeError, "block_size is 0"),
        ("block_mask", {"block_size": 2**70}, ShapeError, "block_size"),
    ],
)
def test_bad_options(member, options, error, message):
    with pytest.raises(error, match=message):
        getattr(pack_batch([[1, 2], [3]]), member)(**options)


def without_bytes(*lengths):
    """Items of any length that take no memory."""
    return [np.empty((length, 0), "i1") for length in lengths]


@pytest.mark.parametrize("make", [pad_batch, pack_batch])
def test_offsets_past_int32(make):
    with pytest.raises(ShapeError, match=r"2,147,483,648 positions, and int32"):
        make(without_bytes(2**30, 2**30)).cu_seqlens()
    offsets, longest = make(without_bytes(2**31 - 1)).cu_seqlens()
    assert (offsets.tolist(), longest) == ([0, 2**31 - 1], 2**31 - 1)


@pytest.mark.parametrize("like", ["numpy", "torch"])
@pytest.mark.parametrize("size", [2**22, 2**40])
def test_a_dense_mask_too_large_for_memory(like, size):
    batch = pack_batch(without_bytes(size), like=like)
    with pytest.raises(ShapeError, match=rf"{size * size:,} bytes.*block_mask") as caught:
        batch.attention_mask()
    assert isinstance(caught.value, MemoryError)


@pytest.mark.parametrize(
    ("size", "block_size", "causal"), [(100_000, 128, True), (50_000, 4096, False), (900, 1, True)]
)
def test_a_block_mask_stays_within_what_its_guard_counts(size, block_size, causal):
    batch = pack_batch(without_bytes(*[size // 10] * 10))
    pack_batch([[1]]).block_mask()  # The first call imports.
    peak = peak_bytes(lambda: batch.block_mask(block_size=block_size, causal=causal, window=99))
    assert peak <= bytes_of_blocks(1, size, block_size) < 2 * peak


def test_a_block_mask_too_large_for_memory():
    with pytest.raises(ShapeError, match=r"bytes.*raise block_size") as caught:
        pack_batch(without_bytes(2**22)).block_mask(block_size=1)
    assert isinstance(caught.value, MemoryError)
