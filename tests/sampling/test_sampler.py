import copy
import hashlib
import json
import pickle
from itertools import chain

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from support.packing import token_lengths
from support.processes import run_python

from tensorfill import BatchSampler, ShapeError, pad_batch
from tensorfill._sampling.shuffling import RandomStream


def epoch_of(sampler, epoch, skip=0):
    sampler.set_epoch(epoch, skip=skip)
    return list(sampler)


def make_up(batches):
    return set(map(frozenset, batches))


def rounded(size, multiple_of=1, buckets=None):
    size = size if buckets is None else next(bucket for bucket in buckets if bucket >= size)
    return -(-size // multiple_of) * multiple_of


@given(
    lengths=st.lists(st.integers(0, 200) | st.integers(190, 200), max_size=80),
    max_tokens=st.integers(256, 1500) | st.just(15_000),
    max_items=st.none() | st.integers(1, 6),
    multiple_of=st.sampled_from([1, 1, 8, 50]),
    buckets=st.sampled_from([None, None, (7, 60, 200, 900)]),
    packed=st.booleans(),
    shuffle=st.booleans(),
    world_size=st.integers(1, 5),
    drop_last=st.booleans(),
    epoch=st.integers(0, 9),
)
def test_an_epoch_keeps_every_promise(lengths, max_tokens, world_size, epoch, **options):
    fewest = len(BatchSampler(lengths, max_tokens, **options | {"shuffle": False}))
    assume(options["drop_last"] or rounded(fewest, world_size) <= len(lengths))
    samplers = [
        BatchSampler(lengths, max_tokens, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    count = len(samplers[0])
    ranks = [epoch_of(sampler, epoch) for sampler in samplers]
    assert {*map(len, ranks), *map(len, samplers)} == {count}
    assert fewest - world_size < count * world_size <= fewest + world_size
    batches = list(chain(*ranks))
    items = list(chain(*batches))
    assert len(set(items)) == len(items)
    assert options["drop_last"] or sorted(items) == list(range(len(lengths)))
    for batch in batches:
        sizes = [lengths[item] for item in batch]
        rows, size = (1, sum(sizes)) if options["packed"] else (len(batch), max(sizes))
        assert rows * rounded(size, options["multiple_of"], options["buckets"]) <= max_tokens
        assert 1 <= len(batch) <= (options["max_items"] or len(lengths))
        assert {type(batch), *map(type, batch)} == {list, int}


@pytest.mark.parametrize("packed", [False, True])
def test_the_count_is_the_same_in_every_epoch(packed):
    random = np.random.default_rng(0)
    for _ in range(150):
        lengths = random.integers(1, random.choice([9, 300]), random.integers(1, 60))
        budget = int(lengths.max() * random.uniform(1, 6))
        sampler = BatchSampler(lengths, budget, packed=packed)
        for epoch in range(6):
            batches = epoch_of(sampler, epoch)
            assert len(batches) == len(sampler)
            for sizes in (lengths[batch] for batch in batches):
                assert (sizes.sum() if packed else sizes.max() * len(sizes)) <= budget


def test_the_random_stream_is_splitmix64():
    # These are the reference implementation's first outputs from the state 0.
    expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert RandomStream(0).numbers(3).tolist() == expected
    assert [RandomStream(2**64).branch(number).state for number in range(3)] == expected


# Saved runs resume by these results. A failure here is a bug in the code, never in the numbers.
def test_small_epochs_are_frozen():
    lengths = [5, 3, 8, 1, 9, 2, 7, 7, 4, 6, 0, 3]
    padded = [[7, 6], [11, 1], [5, 3, 10], [9, 0, 8], [4, 2]]
    packed = [[4, 6, 8], [1, 3, 10], [9, 0, 11], [7, 5, 2]]
    assert epoch_of(BatchSampler(lengths, 20, seed=1), 2) == padded
    assert epoch_of(BatchSampler(lengths, 20, seed=1, packed=True), 2) == packed


FROZEN = [
    ({}, "554a82df4181d334"),
    ({"shuffle": False, "rank": 1, "world_size": 7}, "e9a81d2fd85cbe4e"),
    ({"seed": -3, "rank": 4, "world_size": 16, "max_items": 50}, "8c951e0fe11e4aef"),
    ({"seed": 2**70, "multiple_of": 8, "buckets": [30, 100, 700, 2048]}, "ccfdfbbf90bfb353"),
    ({"rank": 2, "world_size": 5, "drop_last": True}, "20bdc9e7223a0ba1"),
    ({"packed": True}, "85f0a0a3c1d345e6"),
    ({"packed": True, "shuffle": False, "multiple_of": 100}, "ad526944b5b2cb06"),
    ({"packed": True, "seed": 9, "rank": 3, "world_size": 16, "max_items": 20}, "b87ed4f09f19cd4c"),
]


def digest(options):
    lengths = [(item * 7919 % 2048) ** 3 // 2048**2 for item in range(5000)]
    sampler = BatchSampler(lengths, 4096, **options)
    text = json.dumps([epoch_of(sampler, epoch) for epoch in (0, 1, 1000)])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@pytest.mark.parametrize(("options", "expected"), FROZEN)
def test_large_epochs_are_frozen(options, expected):
    assert digest(options) == expected


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("lengths", "max_tokens"),
    [(token_lengths(3000), 8192), ([7] * 300, 70), (range(1, 61), 400), (range(1, 999), 9000)],
    ids=["long-tailed", "equal", "few and distinct", "many and distinct"],
)
def test_batches_change_with_the_epoch_and_the_seed(lengths, max_tokens, packed):
    sampler = BatchSampler(lengths, max_tokens, packed=packed)
    first, *later = [epoch_of(sampler, epoch) for epoch in range(4)]
    reseeded = list(BatchSampler(lengths, max_tokens, packed=packed, seed=1))
    assert all(make_up(batches) != make_up(first) for batches in (*later, reseeded))
    assert reseeded != later[0]
    assert epoch_of(sampler, 0) == first


def test_the_order_is_shuffled_only_on_request():
    lengths = token_lengths(3000)
    plain = BatchSampler(lengths, 8192, shuffle=False)
    assert epoch_of(plain, 0) == epoch_of(plain, 1)
    for sampler, low, high in ((plain, -1, -0.7), (BatchSampler(lengths, 8192), -0.3, 0.3)):
        longest = [lengths[batch].max() for batch in sampler]
        assert low <= np.corrcoef(longest, range(len(longest)))[0, 1] <= high


@pytest.mark.parametrize(("count", "max_tokens"), [(10_000, 8192), (100_000, 16_384)])
def test_little_is_wasted(count, max_tokens):
    lengths = token_lengths(count)
    batches = list(BatchSampler(lengths, max_tokens))
    assert lengths.sum() > 0.98 * sum(len(batch) * lengths[batch].max() for batch in batches)
    assert lengths.sum() > 0.92 * max_tokens * len(batches)
    assert lengths.sum() > 0.99 * max_tokens * len(BatchSampler(lengths, max_tokens, packed=True))


def test_ranks_are_evened_by_splitting_or_dropping():
    def batch_sizes(count, **options):
        ranks = [BatchSampler([4] * count, 16, rank=at, world_size=3, **options) for at in range(3)]
        return sorted(map(len, chain(*ranks)))

    assert batch_sizes(16) == [2, 2, 2, 2, 4, 4]
    assert batch_sizes(16, drop_last=True) == [4, 4, 4]
    assert batch_sizes(3) == [1, 1, 1]
    assert batch_sizes(2, drop_last=True) == batch_sizes(0) == []


def test_a_resumed_epoch_is_the_rest_of_it():
    sampler = BatchSampler(token_lengths(200), 4096, rank=1, world_size=2)
    whole = epoch_of(sampler, 5)
    for skip in range(len(whole) + 1):
        assert epoch_of(sampler, 5, skip) == list(sampler) == whole[skip:]
        assert len(sampler) == len(whole) - skip
    sampler.set_epoch(5)
    begun = iter(sampler)
    sampler.set_epoch(6, skip=1)
    assert list(begun) == whole


@pytest.mark.parametrize(
    ("epoch", "skip", "message"),
    [(-1, 0, "epoch is -1"), (0.5, 0, "epoch has 0.5"), (1, 4, "from 0 to 3"), (1, -1, "skip is")],
)
def test_a_refused_epoch_changes_nothing(epoch, skip, message):
    sampler = BatchSampler([4] * 6, 8)
    before = epoch_of(sampler, 0)
    with pytest.raises(ShapeError, match=message):
        sampler.set_epoch(epoch, skip=skip)
    assert list(sampler) == before


@pytest.mark.parametrize("packed", [False, True])
def test_huge_sizes(packed):
    lengths = [2**62, 1, 2**62 - 1, 2**61]
    batches = BatchSampler(lengths, 2**63 - 1, packed=packed, shuffle=False)
    assert list(batches) == ([[0, 2], [3, 1]] if packed else [[0], [2, 3], [1]])
    assert make_up(BatchSampler([1, 2, 3], 2**63 - 1, packed=packed)) == {frozenset(range(3))}


@pytest.mark.parametrize("convert", [np.int16, torch.tensor, pa.array, pd.Series])
def test_forms_of_lengths(convert):
    lengths = token_lengths(50).tolist()
    assert list(BatchSampler(convert(lengths), 4096)) == list(BatchSampler(lengths, 4096))


@pytest.mark.parametrize("convert", [list, np.array, torch.tensor, pd.DataFrame])
def test_an_item_counts_as_its_longest_field(convert):
    table = token_lengths(150).reshape(50, 3)
    assert list(BatchSampler(convert(table.tolist()), 4096)) == list(
        BatchSampler(table.max(1), 4096)
    )


def dataset_column(rows):
    return datasets.Dataset.from_dict({"input_ids": rows})["input_ids"]


@pytest.mark.parametrize("rows", [[[5, 6, 7], [8]], [[5] * 40] * 2], ids=["ragged", "padded"])
@pytest.mark.parametrize("convert", [list, pa.array, pd.Series, pl.Series, dataset_column])
def test_token_ids_are_not_taken_for_lengths(convert, rows):
    with pytest.raises(ShapeError, match=r"not their lengths; .*\[len\(ids\) for ids in"):
        BatchSampler(convert(rows), 512)


def test_later_changes_to_the_lengths_are_not_seen():
    lengths = token_lengths(50)
    sampler = BatchSampler(lengths, 4096, packed=True)
    before = epoch_of(sampler, 0)
    lengths[:] = 1
    assert list(sampler) == list(copy.copy(sampler)) == before


def test_pickle_and_repr():
    sampler = BatchSampler(token_lengths(200), 4096, buckets=[512, 2048], rank=1, world_size=2)
    rest = epoch_of(sampler, 3, skip=2)
    pickled = pickle.dumps(sampler)
    assert b"tensorfill._" not in pickled
    assert list(pickle.loads(pickled)) == rest
    assert repr(pickle.loads(pickled)) == (
        "<BatchSampler of 200 items, max_tokens=4096, buckets=(512, 2048), rank=1, world_size=2, "
        "epoch=3, skip=2>"
    )


def test_as_a_batch_sampler():
    items = [[number] * length for number, length in enumerate(token_lengths(100))]
    sampler = BatchSampler(list(map(len, items)), 4096, multiple_of=64)
    loader = torch.utils.data.DataLoader(
        items, batch_sampler=sampler, collate_fn=lambda rows: pad_batch(rows, multiple_of=64).values
    )
    expected = epoch_of(sampler, 1, skip=2)
    assert len(loader) == len(expected)
    assert [values[:, 0].tolist() for values in loader] == expected
    assert max(values.size for values in loader) <= 4096


@pytest.mark.slow
def test_it_imports_no_torch():
    code = """
        import sys, tensorfill
        print(len(list(tensorfill.BatchSampler([1, 1], 1))), "torch" in sys.modules)
    """
    assert run_python(code) == "2 False"


@pytest.mark.parametrize(
    ("lengths", "options", "message"),
    [
        ([1, -2], {}, r"lengths\[1\] is -2"),
        ([[1, 2], [3, -2]], {}, r"lengths\[1, 1\] is -2"),
        (np.ones((2, 40), int), {}, "not their lengths"),
        (np.ones((2, 2, 2), int), {}, "shape"),
        ([{"input_ids": [1]}], {}, "not their lengths"),
        (np.int64(7), {}, "lengths is an int64"),
        (7, {}, "lengths is an int"),
        (np.array(7), {}, "shape"),
        ([1.5], {}, "1.5, a float"),
        (np.array([True]), {}, "bool"),
        ([1, 11], {}, "item 1 has length 11, over max_tokens=10"),
        ([1, 11], {"packed": True}, "item 1 has length 11, over max_tokens=10"),
        ([9], {"multiple_of": 4}, "length 9, padded to 12, over max_tokens=10"),
        ([5], {"buckets": [4, 16]}, "length 5, padded to 16"),
        ([5], {"buckets": [2, 4]}, "over the last of buckets, 4"),
        ([0], {"multiple_of": 16}, "holds no item"),
        ([1], {"buckets": [4, 2]}, "must rise"),
        ([1], {"max_tokens": 0}, "max_tokens is 0"),
        ([1], {"max_items": 0}, "max_items is 0"),
        ([1], {"multiple_of": 0}, "multiple_of is 0"),
        ([1], {"seed": None}, "seed has None"),
        ([1], {"world_size": 0}, "world_size is 0"),
        ([1, 1], {"rank": 2, "world_size": 2}, "rank is 2; .* from 0 to 1"),
        ([1], {"rank": -1}, "rank is -1"),
        ([9, 9, 9], {"world_size": 2}, "3 items in 3 batches .* drop_last=True"),
        ([1], {"world_size": 2**62}, "drop_last=True"),
    ],
)
def test_bad_input(lengths, options, message):
    with pytest.raises(ShapeError, match=message):
        BatchSampler(lengths, **{"max_tokens": 10} | options)
