"""Records as samples, empty rows, fields that could mean two things, and input without an end."""

import itertools
import pickle
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from support.parts import peak_bytes
from torch.utils.data import DataLoader

from tensorfill import BatchSampler, Collator, Field, ShapeError, TensorfillError, UnsupportedError
from tensorfill.huggingface import PackingCollator, PaddingCollator


class Pair(NamedTuple):
    ids: Any
    label: Any = None


class Swapped(NamedTuple):
    label: Any
    ids: Any


@dataclass(slots=True)
class Record:
    ids: Any
    label: Any


PAIRS = [Pair([5, 6], 1), Pair([7], 0)]
TABLES = [dict, pa.table, pl.DataFrame, pd.DataFrame]


def listed(batch):
    return {name: np.asarray(each).tolist() for name, each in batch.items()}


def test_a_named_tuple_comes_back_as_one():
    for fields in ({"ids": -1}, {0: -1}):
        batch = Collator(fields)(PAIRS)
        assert type(batch) is Pair
        assert listed(batch._asdict()) == {"ids": [[5, 6], [7, -1]], "label": [1, 0]}
    optional = Collator({"ids": 0, "label": Field(optional=True)})
    assert optional([Pair([1])]).label is None
    with pytest.raises(ShapeError, match=r"sample 1 has the fields \('label', 'ids'\)"):
        Collator({"ids": 0})([PAIRS[0], Swapped(0, [1])])


def test_a_named_tuple_gains_its_masks():
    batch = pickle.loads(pickle.dumps(Collator({"ids": 0}, masks={"mask": "ids"})(PAIRS)))
    assert (type(batch).__name__, batch._fields) == ("Pair", ("ids", "label", "mask"))
    assert batch.mask.tolist() == [[1, 1], [1, 0]]
    assert Collator({0: 0}, masks={2: 0})(PAIRS)[2].tolist() == [[1, 1], [1, 0]]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_named_tuple_leaves_a_worker():
    collate = Collator({"ids": 0}, masks={"mask": "ids"}, like="torch")
    (batch,) = DataLoader(PAIRS, batch_size=2, num_workers=1, collate_fn=collate)
    assert (batch.ids.tolist(), batch.mask.tolist()) == ([[5, 6], [7, 0]], [[1, 1], [1, 0]])


def test_dataclasses_give_a_dict():
    records = [Record(*each) for each in PAIRS]
    expected = {"ids": [[5, 6], [7, 0]], "label": [1, 0]}
    assert listed(Collator({"ids": 0})(iter(records))) == expected
    assert listed(Collator({"x": {"ids": 0}})([{"x": each} for each in records])["x"]) == expected
    assert Collator({})([{"x": each} for each in records]) == {"x": records}


def test_a_stream_of_record_batches_is_read_once():
    table = pa.table({"ids": [[5, 6], [7]], "label": [1, 0]})
    assert listed(Collator({"ids": 0})(table.to_reader())) == listed(Collator({"ids": 0})(table))


def test_a_concatenated_field_may_be_absent_from_some_samples():
    collate = Collator({"ids": 0, "patches": Field(combine="concatenate", optional=True)})
    samples = [
        {"ids": [1]},
        {"ids": [2], "patches": torch.ones(3, 2)},
        {"ids": [], "patches": None},
    ]
    assert torch.equal(collate(samples)["patches"], torch.ones(3, 2))
    table = pa.table({"ids": [[1], [2]], "patches": pa.array([None, [3, 4]], pa.list_(pa.int8()))})
    for each in (table, pl.from_arrow(table), table.to_pandas()):
        patches = collate(each)["patches"]
        assert (patches.tolist(), patches.dtype) == ([3, 4], np.int8)
    with pytest.raises(ShapeError, match="sample 0 lacks the field 'patches'"):
        Collator({"ids": 0, "patches": Field(combine="concatenate")})(samples)


@pytest.mark.parametrize(
    ("field", "padded", "other"),
    [
        (Field(length=8), [5, 6], [0, 0]),
        (Field(multiple_of=4), [5, 6], [[0, 1, 2]] * 2),
        (Field(max_length=1, too_long="keep_end"), [5, 6], [0, 0]),
        (Field(axis=-1, length=8), np.ones((3, 5)), np.ones(5)),
        (Field(axis=1, length=8), np.ones((3, 5)), np.ones((3, 5))),
        (Field(axis=(1, 2), multiple_of=4), np.ones((3, 4, 5)), np.ones((4, 5))),
    ],
)
def test_an_unnamed_field_with_the_lengths_of_one_that_changed_size(field, padded, other):
    samples = [{"x": padded, "y": other}] * 2
    with pytest.raises(ShapeError, match=r"field 'y'.*lengths of 'x'.*name it"):
        Collator({"x": field})(samples)
    stacked = Collator({"x": field, "y": Field(combine="stack")})(samples)
    assert stacked["y"].shape == (2, *np.shape(other))


def test_an_unnamed_field_that_cannot_be_mistaken_is_stacked():
    samples = [{"x": [1, 2], "y": [0, 1]}, {"x": [3], "y": [1, 1]}]
    assert Collator({"x": 0}, length=8)(samples)["y"].shape == (2, 2)
    assert Collator({"x": 0})(samples[:1])["y"].shape == (1, 2)


@pytest.mark.parametrize("form", TABLES)
@pytest.mark.parametrize("label", [-100, Field(-100, combine="stack")])
def test_empty_rows_in_every_field(form, label):
    fields = {"ids": 9, "y": label, "box": Field(0.5, combine="stack")}
    collate = pickle.loads(pickle.dumps(Collator(fields, masks={"m": "ids"}, rows=3)))
    columns = {"ids": [[5, 6], [7]], "m": [[1, 0], [1]], "y": [1, 0], "box": [[1.0], [2.0]]}
    assert listed(collate(form(columns | {"text": ["a", "b"]}))) == {
        "ids": [[5, 6], [7, 9], [9, 9]],
        "m": [[1, 0], [1, 0], [0, 0]],
        "y": [1, 0, -100],
        "box": [[1.0], [2.0], [0.5]],
        "text": ["a", "b"],
    }


@pytest.mark.parametrize("named", [{}, {"y": Field(combine="stack")}])
def test_a_stacked_field_needs_a_pad_value_for_rows(named):
    collate = pickle.loads(pickle.dumps(Collator({"x": 0, **named}, rows=1)))
    with pytest.raises(ShapeError, match=r"field 'y'.*no pad value"):
        collate([{"x": [1], "y": 1}])


def test_bad_rows():
    for name, value in (("x", [1]), ("y", 1)):
        with pytest.raises(ShapeError, match=f"field '{name}'.*2 .* over rows=1"):
            Collator({name: 0}, rows=1)([{name: value}] * 2)
    with pytest.raises(ShapeError, match="2 numbers for 1 buckets"):
        Collator({}, rows=(1, 2), buckets=(4,))
    with pytest.raises(UnsupportedError, match="Field has no option rows"):
        Field(rows=1)


def test_the_longest_field_chooses_the_rows_of_all():
    buckets, rows = (8, 16, 32, 64), (32, 16, 8, 4)
    lengths = np.random.default_rng(0).integers(1, 65, 200).tolist()
    samples = [{"short": [1], "ids": [1] * length, "y": 1} for length in lengths]
    collate = Collator({"short": 0, "ids": 0, "y": -1}, buckets=buckets, rows=rows)
    shapes = set()
    for numbers in BatchSampler(lengths, 256, buckets=buckets):
        batch = collate([samples[at] for at in numbers])
        assert len(batch["short"]) == len(batch["y"]) == len(batch["ids"])
        shapes.add(batch["ids"].shape)
    assert shapes == set(zip(rows, buckets, strict=True))


@pytest.mark.parametrize("form", [*TABLES, lambda columns: pa.table(columns).to_pylist()])
@pytest.mark.parametrize(
    "wrap", [str, str.encode, lambda text: [text], lambda text: [{"role": "a", "content": text}]]
)
def test_an_unnamed_text_column_takes_no_more_than_its_size(form, wrap):
    column = [wrap("x" * 100_000), *[wrap("y")] * 199]
    table, collate = form({"ids": [[1]] * 200, "text": column}), Collator({"ids": 0})
    assert collate(table)["text"] == column
    assert peak_bytes(lambda: collate(table)) < 2_000_000


@pytest.mark.parametrize("name", ["attention_mask", "labels", "input_ids"])
def test_a_list_that_holds_itself_in_the_collators_for_transformers(name):
    endless = []
    endless += [endless, endless]
    for collate in (PackingCollator(None), PaddingCollator(SimpleNamespace(pad_token_id=0))):
        with pytest.raises(TensorfillError):
            collate([{"input_ids": [1, 2], name: endless}])


def test_input_without_an_end_is_an_error():
    endless, tree = [], {}
    endless += [endless, endless]
    tree["a"] = tree["b"] = tree
    collate = Collator({"ids": 0}, masks={"m": "ids"})
    for call in (
        lambda: collate(itertools.count()),
        lambda: collate(range(10**12)),
        lambda: collate([{"ids": [1, 2], "m": endless}]),
        lambda: collate([{"ids": [1, 2], "labels": endless}]),
        lambda: collate([{"ids": endless}]),
        lambda: Collator(tree),
        lambda: Collator({}, masks=tree),
        lambda: Collator({}, buckets=range(1, 10**30)),
    ):
        with pytest.raises(TensorfillError):
            call()
