"""map_batches: which batches the function gets, and how its results come back."""

import io
import itertools
import sys
import weakref
from collections import namedtuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.processes import run_python

import tensorfill
from tensorfill import ShapeError, UnsupportedError, map_batches

WORDS = ["bb", "a", "dddd", "", "ccc"]


def upper(batch):
    return [word.upper() for word in batch]


def lengths_of(batch):
    return np.array([len(word) for word in batch])


@given(
    st.lists(st.integers(0, 300), max_size=40),
    st.integers(16, 600),
    st.fixed_dictionaries(
        {},
        optional={
            "max_items": st.integers(1, 6),
            "multiple_of": st.sampled_from([4, 8]),
            "buckets": st.just([10, 50, 200]),
        },
    ),
)
def test_batches_are_under_the_budget_and_longest_first(lengths, max_tokens, options):
    batches = []

    def function(batch):
        batches.append(batch)
        return [-number for number in batch]

    numbers = range(len(lengths))
    results = map_batches(function, numbers, max_tokens, key=lengths.__getitem__, **options)
    assert results == [-number for number in numbers]
    assert [*itertools.chain(*batches)] == sorted(numbers, key=lambda at: -lengths[at])

    def size_of(number):
        sizes = options.get("buckets", [max(lengths[number], 1)])
        size = next((size for size in sizes if size >= lengths[number]), 10**6)
        return size + -size % options.get("multiple_of", 1)

    alone = [[number] for number in numbers if size_of(number) > max_tokens]
    assert sorted(batches[: len(alone)]) == alone
    rest = batches[len(alone) :]
    assert all(0 < len(batch) * size_of(batch[0]) <= max_tokens for batch in rest)
    fitting = [lengths[number] for batch in rest for number in batch]
    sampler = tensorfill.BatchSampler(fitting, max_tokens, shuffle=False, **options)
    assert list(map(len, rest)) == list(map(len, sampler))


@pytest.mark.parametrize(
    ("key", "sample"),
    [
        (None, lambda word: {"input_ids": word}),
        ("text", lambda word: {"text": word, "input_ids": []}),
        (1, lambda word: (0, word)),
        (lambda sample: len(sample[0]), lambda word: [word]),
    ],
)
def test_keys(key, sample):
    counts = map_batches(lambda batch: [len(batch)] * len(batch), map(sample, WORDS), 4, key=key)
    assert counts == [2, 2, 1, 1, 1]


def test_tuples_and_dicts_are_divided_field_by_field():
    pair = namedtuple("Pair", ["text", "size"])

    def function(batch):
        return {"pair": pair(upper(batch), lengths_of(batch)), "more": (iter(batch),)}

    results = map_batches(function, WORDS, 4)
    assert results == [{"pair": (word.upper(), len(word)), "more": (word,)} for word in WORDS]
    assert all(type(result["pair"]) is pair for result in results)


def test_a_result_that_can_only_be_indexed():
    def function(batch):
        return torch.utils.data.TensorDataset(torch.from_numpy(lengths_of(batch)))

    assert map_batches(function, WORDS, 4) == [(len(word),) for word in WORDS]


def test_tensors_keep_their_gradients():
    weight = torch.tensor(2.0, requires_grad=True)
    results = map_batches(lambda batch: weight * torch.from_numpy(lengths_of(batch)), WORDS, 4)
    assert torch.stack(results).tolist() == [4, 2, 8, 0, 6]
    (results[0] + 10 * results[2]).backward()
    assert weight.grad == 42


@pytest.mark.parametrize("buffer", [np.zeros(4), torch.zeros(4)], ids=["numpy", "torch"])
def test_a_buffer_that_is_used_again_does_not_change_earlier_results(buffer):
    def function(batch):
        np.asarray(buffer)[: len(batch)] = lengths_of(batch)
        return buffer[: len(batch)]

    assert list(map(int, map_batches(function, WORDS, 4))) == [2, 1, 4, 0, 3]


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_only_the_results_are_held(wrap):
    """Neither a dataset's samples nor the hidden states that a result was a view of stay alive."""
    made, most_alive = [], []

    def watched(array):
        made.append(weakref.ref(array))
        return array

    class Dataset:
        def __len__(self):
            return 30

        def __getitem__(self, index):
            return watched(np.full(4, index))

    def function(batch):
        most_alive.append(sum(each() is not None for each in made))
        return wrap(watched(np.stack(batch)))[:, 0]

    results = map_batches(function, Dataset(), 12)
    assert list(map(int, results)) == list(range(30))
    assert max(most_alive) == 3
    assert all(each() is None for each in made)


@pytest.mark.slow
def test_datasets_series_and_tables():
    import datasets
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    expected, dataset = upper(WORDS), datasets.Dataset.from_dict({"text": WORDS})

    def of_rows(rows):
        return upper([row["text"] for row in rows])

    for rows in (
        dataset,
        dataset.to_iterable_dataset(),
        torch.utils.data.Subset(dataset, range(5)),
    ):
        assert map_batches(of_rows, rows, 4, key="text") == expected
    series = pd.Series(WORDS, index=[4, 3, 2, 1, 0])
    for texts in (series, pl.Series(WORDS), dataset["text"], np.array(WORDS), tuple(WORDS)):
        assert map_batches(upper, texts, 4) == expected
    for table in (pd.DataFrame, pl.DataFrame, pa.table):
        with pytest.raises(UnsupportedError, match="holds fields and not samples"):
            map_batches(upper, table({"text": WORDS}))
        # Iterating over a table gives its columns, of which there are as many as samples here.
        results = map_batches(lambda batch, t=table: t({"x": batch, "y": upper(batch)}), ["a", "b"])
        assert [{name: str(x) for name, x in each.items()} for each in results] == [
            {"x": "a", "y": "A"},
            {"x": "b", "y": "B"},
        ]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([1], "a list of length 1, for a batch of length 2"),
        ([1] * 5, "a list of length 5,"),
        (np.zeros((7, 2)), "an ndarray of length 7,"),
        (itertools.count(), "a count of length over 2,"),
        ({"a": [1, 2], "b": ([1, 2], [3])}, r"a list as \['b'\]\[1\] of length 1,"),
        ((), "a tuple of length 0,"),
        ({}, "a dict of length 0,"),
        ((1, 2), r"an int as \[0\], which has no entry for each sample; return a list"),
        (None, "a NoneType, which has no entry"),
        (torch.tensor(1.0), "a Tensor, which has no entry"),
        ("ab", "a str, which has no entry"),
        ({1, 2}, "a set, which has no entry"),
    ],
)
def test_a_result_of_the_wrong_count(result, message):
    with pytest.raises(ShapeError, match=f"^function returned {message}"):
        map_batches(lambda _: result, ["a", "b"])


def test_an_error_of_the_function_says_which_samples_it_had():
    def function(batch):
        return tensorfill.pad_batch([[0] * len(word) for word in batch], length=3).values

    with pytest.raises(ShapeError, match="too_long=") as caught:
        map_batches(function, WORDS, 8)
    note = "map_batches called function with samples [2, 4], the longest of which has length 4"
    assert caught.value.__notes__ == [note]
    with pytest.raises(ZeroDivisionError, match=r"98, 99\] and 900 more"):
        map_batches(lambda _: 1 / 0, ["a"] * 1000)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"function": WORDS}, UnsupportedError, "function is a list"),
        ({"samples": "text"}, UnsupportedError, "samples is a str"),
        ({"samples": 3}, UnsupportedError, "samples is an int"),
        ({"samples": np.array(3)}, UnsupportedError, "samples is an ndarray"),
        ({"samples": {"input_ids": [[1]]}}, UnsupportedError, "holds fields and not samples"),
        ({"samples": ["a", 5]}, UnsupportedError, "sample 1 is an int that has no length"),
        ({"key": lambda _: -1}, ShapeError, "sample 0 has a length"),
        ({"max_tokens": 0}, ShapeError, "max_tokens"),
        ({"progress": "no"}, UnsupportedError, "progress is 'no'"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(arguments, error, message):
    with pytest.raises(error, match=message):
        map_batches(**{"function": pytest.fail, "samples": WORDS} | arguments)


def test_lengths_past_64_bits_go_alone():
    assert map_batches(upper, WORDS, key=lambda word: 10**30 * len(word)) == upper(WORDS)


@pytest.mark.parametrize(("progress", "shows"), [(True, True), (None, False), (False, False)])
def test_progress(monkeypatch, progress, shows):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    map_batches(upper, WORDS, 4, progress=progress)
    assert "4/4" in sys.stderr.getvalue() if shows else not sys.stderr.getvalue()


@pytest.mark.slow
def test_no_framework_is_imported():
    run_python("""
        import sys, tensorfill
        def function(batch):
            return tensorfill.merge_prefixes(batch).unpad()
        assert tensorfill.map_batches(function, [[1], [1, 2]])[1].tolist() == [1, 2]
        assert not {"torch", "jax", "transformers", "tqdm"} & sys.modules.keys()
    """)
