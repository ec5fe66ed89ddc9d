"""What merge_prefixes takes and refuses, and the kinds of result. test_trie.py checks the trie."""

import copy
import pickle

import array_api_strict as xp
import numpy as np
import pytest
import torch
from support.processes import run_python
from support.spellings import COLUMNS, ITEMWISE
from torch.nn.attention.flex_attention import create_mask

import tensorfill
from tensorfill import FillValueError, ShapeError, UnsupportedError, merge_prefixes

ITEMS = [[1, 2, 3], [], [1, 2, 4, 5], [1, 2], [6], [1, 2, 3]]


def members(batch):
    masks = batch.mask(), batch.attention_mask(), batch.attention_mask(window=2)
    return [batch.values, batch.lengths, batch.positions(), batch.places.values, *masks]


def assert_like_numpy(batch, read=np.asarray, **options):
    expected = merge_prefixes(ITEMS, **options)
    for found, wanted in zip(members(batch), members(expected), strict=True):
        assert read(found).tolist() == wanted.tolist()
    assert [read(each).tolist() for each in batch.unpad()] == ITEMS


@pytest.mark.parametrize("dtype", ["int64", "uint8"])
@pytest.mark.parametrize("spelling", [*ITEMWISE, *COLUMNS])
def test_every_spelling_gives_the_kind_and_dtype_of_pack_batch(spelling, dtype):
    items = (ITEMWISE | COLUMNS)[spelling](ITEMS, dtype)
    batch, packed = merge_prefixes(items), tensorfill.pack_batch(items)
    assert_like_numpy(batch)
    assert {type(each) for each in members(batch)} == {type(packed.values)}
    assert batch.values.dtype == packed.values.dtype


def test_other_collections():
    ragged = tensorfill.Ragged.from_items(ITEMS)
    jagged = torch.nested.nested_tensor_from_jagged(
        torch.from_numpy(ragged.values), torch.tensor(ragged.offsets[0])
    )
    swapped = [np.array(item[::-1], ">i4")[::-1] for item in ITEMS]
    for items in (ragged, jagged, swapped, iter(ITEMS), list(map(bytes, ITEMS))):
        assert_like_numpy(merge_prefixes(items))
    assert merge_prefixes(np.array([[1, 2], [1, 3]])).values.tolist() == [[1, 2, 3]]


def test_tokens_are_compared_in_all_their_bits():
    tokens = [2**64 - 1, 2**63 - 1, 2**63, 2**32, 0]
    batch = merge_prefixes([[token, 1] for token in tokens] * 2)
    assert batch.values.dtype == np.uint64
    assert batch.values[0, ::2].tolist() == tokens
    mixed = merge_prefixes([np.array([1, 2], "uint64"), np.array([1, -2])])
    np.testing.assert_array_equal(mixed.values, np.array([[1, 2, -2]]), strict=True)


@pytest.mark.parametrize("items", [[], [[]], [np.array([]), []]])
@pytest.mark.parametrize(("length", "shape"), [(None, (1, 0)), (4, (0, 4))])
@pytest.mark.parametrize("like", [None, "torch"])
def test_no_tokens(items, length, shape, like):
    batch = merge_prefixes(items, length=length, like=like)
    assert batch.values.shape == batch.positions().shape == batch.mask().shape == shape
    assert np.asarray(batch.values).dtype == np.int64
    assert batch.attention_mask(window=2).shape == (shape[0], 1, shape[1], shape[1])
    assert batch.block_mask(window=2).shape == (shape[0], 1, shape[1], shape[1])
    assert [each.shape for each in batch.unpad(np.zeros((*shape, 3)))] == [(0, 3)] * len(items)


def test_kinds_of_result():
    batch = merge_prefixes(ITEMS, -100, torch.int16, multiple_of=8)
    assert batch.values.dtype == torch.int16
    assert_like_numpy(batch, fill_value=-100, multiple_of=8)
    assert merge_prefixes(ITEMS).attention_mask(torch.bfloat16).dtype == torch.bfloat16
    for batch in (merge_prefixes(ITEMS, device="meta"), merge_prefixes(ITEMS).to("meta")):
        assert all(each.is_meta for each in [*members(batch), *batch.unpad()])


def test_a_device_that_is_not_the_host():
    device = xp.Device("device1")
    batch = merge_prefixes([xp.asarray(x, dtype=xp.int32, device=device) for x in ITEMS], length=4)
    assert {each.device for each in members(batch)} == {device}
    assert_like_numpy(
        batch, lambda x: np.from_dlpack(x.to_device(xp.Device("CPU_DEVICE"))), length=4
    )


@pytest.mark.slow
def test_jax():
    run_python("""
        import jax, jax.numpy as jnp, pytest, tensorfill
        batch = tensorfill.merge_prefixes([jnp.array([1, 2]), jnp.array([1, 3])])
        for member in batch.values, batch.positions(), batch.attention_mask(), batch.places[0]:
            assert isinstance(member, jax.Array)
        assert batch.attention_mask()[0, 0, 2].tolist() == [True, False, True]
        gradient = jax.grad(lambda x: sum(each.sum() for each in batch.unpad(x)))(jnp.ones((1, 3)))
        assert gradient.tolist() == [[2, 1, 1]]
        with pytest.raises(tensorfill.UnsupportedError, match="outside the traced function"):
            jax.jit(lambda x: tensorfill.merge_prefixes([x, x]).values)(jnp.array([1]))
    """)


@pytest.mark.parametrize("count", [1, 2, 3, 6, 23])
def test_unpad_adds_up_the_gradients_of_shared_tokens(count):
    items = (ITEMS * 4)[:count]
    batch = merge_prefixes(items, length=4, like="torch")
    outputs = torch.randn(*batch.values.shape, 3, dtype=torch.float64, requires_grad=True)
    expected = [outputs.flatten(0, 1)[places] for places in batch.places]
    found = batch.unpad(outputs)
    assert all(map(torch.equal, found, expected))

    def gradient(parts):
        total = sum(part.sum() * (number + 1) for number, part in enumerate(parts))
        return torch.autograd.grad(total, outputs)[0]

    assert torch.equal(gradient(found), gradient(expected))


def test_members_do_not_share_the_memory_of_the_batch_or_of_the_items():
    items = [np.array(item, int) for item in ITEMS]
    batch = merge_prefixes(items)
    for array in (*items, batch.lengths, batch.positions(), batch.places.values, *batch.unpad()):
        array[...] = 0
    assert [each.tolist() for each in batch.unpad()] == ITEMS
    assert batch.positions().tolist() == [[0, 1, 2, 2, 3, 0]]


@pytest.mark.parametrize("like", [None, "torch"])
def test_copies(like):
    batch = merge_prefixes(ITEMS, length=4, like=like)
    for other in (pickle.loads(pickle.dumps(batch)), copy.deepcopy(batch), batch.to("cpu")):
        assert_like_numpy(other, length=4)
    mask = pickle.loads(pickle.dumps(batch.block_mask(window=2)))
    found = create_mask(mask.mask_mod, *mask.shape, "cpu")
    assert found.tolist() == batch.attention_mask(window=2).tolist()


def test_a_long_shared_part_and_many_forks():
    """A trie with a node for each token, or a recursion for each fork, would not get through."""
    trunk = np.arange(1, 1_000_001)
    batch = merge_prefixes([np.append(trunk, -1), trunk, np.append(trunk, -2)])
    assert batch.values[0, -3:].tolist() == [1_000_000, -1, -2]
    assert "saves 2,000,000 of 3,000,002 tokens" in repr(batch)
    comb = [np.append(trunk[:depth], 0) for depth in range(1500)]
    assert merge_prefixes(comb).values.shape == (1, 2999)
    assert all(map(np.array_equal, merge_prefixes(comb, length=1500).unpad(), comb))


@pytest.mark.parametrize(
    ("items", "options", "error", "message"),
    [
        ([[1], [], [2.0]], {}, UnsupportedError, "item 2 holds float64, not integers; give each"),
        ([[1], [2.0]], {"dtype": "int64"}, UnsupportedError, "item 1 holds float64"),
        ([[2**53 + 1], [0.5]], {}, UnsupportedError, "item 1 holds float64"),
        ([[True]], {}, UnsupportedError, "item 0 holds bool"),
        ([["a"], [1]], {}, UnsupportedError, "item 0 holds <U1"),
        ([torch.ones(2, requires_grad=True)], {}, UnsupportedError, "item 0 holds float32"),
        (tensorfill.Ragged([0.5], [0, 0, 1]), {}, UnsupportedError, "item 1 holds float64"),
        (["some text"], {}, tensorfill.TensorfillError, "item 0"),
        ([1, 2], {}, ShapeError, "item 0"),
        ([[1, None]], {}, tensorfill.TensorfillError, "item 0"),
        ([[-1], [2**64 - 1]], {}, FillValueError, "give all the items one integer dtype"),
        ([[1], [[2, 3]]], {}, ShapeError, r"item 1 has shape \(1, 2\); give each"),
        ({"input_ids": [[1]]}, {}, UnsupportedError, "items is a dict"),
        (ITEMS, {"length": 3}, ShapeError, "item 2 has 4 tokens, over length=3; raise length"),
        (ITEMS, {"length": 0}, ShapeError, "length"),
        (ITEMS, {"length": 2**62}, ShapeError, "shape"),
        (ITEMS, {"multiple_of": 0}, ShapeError, "multiple_of"),
        ([[1, 2], [1, 300]], {"dtype": "uint8"}, FillValueError, "item 1, position 1: .*300"),
        ([np.ones(2, "uint8")], {"fill_value": -1}, FillValueError, "fill_value -1"),
    ],
)
def test_bad_input(items, options, error, message):
    with pytest.raises(error, match=message) as caught:
        merge_prefixes(items, **options)
    assert "cast=" not in str(caught.value)


def test_bad_arguments_of_members():
    batch = merge_prefixes(ITEMS)
    with pytest.raises(ShapeError, match=r"values has shape \(6, 1\), and the batch \(1, 6\)"):
        batch.unpad(batch.values.T)
    with pytest.raises(ShapeError, match="window"):
        batch.attention_mask(window=0)
    with pytest.raises(ShapeError, match="block_size"):
        batch.block_mask(block_size=0)
    with pytest.raises(FillValueError, match="the last position"):
        batch.positions(start=2**63 - 3)


def test_a_mask_that_memory_cannot_hold():
    batch = merge_prefixes([np.arange(3_000_000)])
    with pytest.raises(ShapeError, match=r"memory cannot hold; .*length.*block_mask") as caught:
        batch.attention_mask()
    assert isinstance(caught.value, MemoryError)
    with pytest.raises(ShapeError, match=r"memory cannot hold; .*block_size.*length"):
        batch.block_mask(block_size=1)
