"""Field, the forms that samples may have, and masks that they carry."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from tensorfill import Collator, Field, FillValueError, Ragged, ShapeError, UnsupportedError


def plain(batch):
    if isinstance(batch, dict):
        return {name: plain(field) for name, field in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map(plain, batch))
    return batch if isinstance(batch, list) else batch.tolist()


def test_a_field_overrides_the_collator():
    collate = Collator(
        {"audio": 0.0, "labels": Field(-100, "int64", length=None, side="left")},
        length=3,
        dtype=torch.bfloat16,
    )
    batch = collate([{"audio": [0.5], "labels": [50257, 1]}, {"audio": [], "labels": [2]}])
    assert plain(batch) == {"audio": [[0.5, 0, 0], [0, 0, 0]], "labels": [[50257, 1], [-100, 2]]}
    assert [field.dtype for field in batch.values()] == [torch.bfloat16, torch.int64]


def test_length_and_buckets_replace_each_other():
    sample = {"a": [1], "b": [1]}
    for own, shared in [({"length": 2}, {"buckets": [4]}), ({"buckets": [2]}, {"length": 4})]:
        batch = Collator({"a": Field(**own), "b": 0}, **shared)([sample])
        assert [field.shape for field in batch.values()] == [(1, 2), (1, 4)]


def test_a_field_may_have_its_own_kind():
    fields = {"a": 0, "b": Field(like="numpy"), "c": Field(device="meta")}
    batch = Collator(fields, masks={"m": "b"}, like="torch")([dict.fromkeys("abc", (1,))])
    assert (batch["a"].device.type, batch["c"].device.type) == ("cpu", "meta")
    assert type(batch["b"]) is type(batch["m"]) is np.ndarray
    batch = Collator({"a": Field(0, torch.int8)})([{"a": [1], "label": 1}])
    assert [field.dtype for field in batch.values()] == [torch.int8, torch.int64]


@pytest.mark.parametrize("convert", [list, np.array, torch.tensor, jnp.array])
def test_each_way_to_combine(convert):
    fields = {name: Field(combine=name) for name in ("pad", "concatenate", "list")}
    collate = Collator({**fields, "stack": Field(dtype="float32", combine="stack")}, multiple_of=3)
    first, second = convert([[1, 2]]), convert([[3, 4], [5, 6]])
    samples = [{**dict.fromkeys(fields, each), "stack": first} for each in (first, second)]
    batch = collate(samples)
    assert batch["pad"].shape == (2, 3, 2)
    assert batch["concatenate"].tolist() == [[1, 2], [3, 4], [5, 6]]
    assert list(map(id, batch["list"])) == [id(first), id(second)]
    assert batch["stack"].tolist() == [[[1, 2]]] * 2
    assert str(batch["stack"].dtype).endswith("float32")
    assert list(map(len, collate([]).values())) == [0] * 4


def test_optional_fields():
    collate = Collator({"x": 0, "y": Field(-1, optional=True)}, masks={"m": "y"})
    for absent in (
        [{"x": [1]}, {"x": [2]}],
        [{"x": [1], "y": None}, {"x": [2]}],
        [{"x": [1]}, {"x": [2], "y": None, "m": None}],
        {"x": [[1], [2]], "y": None},
        pa.table({"x": [[1], [2]], "y": [None, None]}),
        pa.table({"x": [[1], [2]], "y": pa.array([None, None], pa.list_(pa.int8()))}),
        pd.DataFrame({"x": [[1], [2]], "y": [None, None]}),
    ):
        assert plain(collate(absent)) == {"x": [[1], [2]]}
    present = {"x": [[1], [2]], "y": [[], [3]]}
    for samples in (present, pa.table(present)):
        assert plain(collate(samples)) == {"x": [[1], [2]], "y": [[-1], [3]], "m": [[0], [1]]}
    with pytest.raises(ShapeError, match="sample 1 lacks the field 'y', which sample 0 has"):
        collate([{"x": [1], "y": [1]}, {"x": [2]}])


def test_tuples_give_a_tuple():
    collate = Collator({0: -1, 2: {"ids": 9}}, masks={3: 0})
    batch = collate([([1, 2], "a", {"ids": []}), ([3], "b", {"ids": [4]})])
    assert type(batch) is tuple
    assert plain(batch) == ([[1, 2], [3, -1]], ["a", "b"], {"ids": [[9], [4]]}, [[1, 1], [1, 0]])


def test_nested_mappings():
    collate = Collator({"text": {"ids": 0}, "sizes": {}}, masks={"text": {"mask": "ids"}})
    samples = [
        {"text": {"ids": [1, 2], "n": 2}, "sizes": {"w": 3}, "meta": {"id": 1}},
        {"text": {"ids": [3], "n": 1}, "sizes": {"w": 4}, "meta": {"id": 2}},
    ]
    expected = {
        "text": {"ids": [[1, 2], [3, 0]], "n": [2, 1], "mask": [[1, 1], [1, 0]]},
        "sizes": {"w": [3, 4]},
        "meta": [{"id": 1}, {"id": 2}],
    }
    columns = {**expected, "text": {"ids": [[1, 2], [3]], "n": [2, 1]}}
    for form in (samples, columns, pa.Table.from_pylist(samples), pl.DataFrame(samples)):
        assert plain(collate(form)) == expected


TABLES = {
    "table": lambda table: table,
    "record batch": lambda table: table.to_batches()[0],
    "columns": lambda table: {name: table[name] for name in table.column_names},
    "polars": pl.DataFrame,
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_keep_their_dtypes(form):
    table = pa.table(
        {
            "ids": pa.array([[1, 2], [3]], pa.list_(pa.int32())),
            "mask": [[1, 0], [1]],
            "score": pa.array([0.5, 1], pa.float32()),
            "box": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8())),
            "text": ["a", "b"],
        }
    )
    batch = Collator({"ids": 0}, masks={"mask": "ids"})(TABLES[form](table))
    assert plain(batch) == {**table.to_pydict(), "ids": [[1, 2], [3, 0]], "mask": [[1, 0], [1, 0]]}
    assert [batch[name].dtype for name in ("ids", "score", "box")] == ["i4", "f4", "i1"]


@pytest.mark.parametrize("convert", [list, np.array, torch.tensor, lambda x: np.array(x, bool)])
def test_a_carried_mask_keeps_its_zeros(convert):
    samples = [{"ids": [5, 6, 0], "m": convert([1, 1, 0])}, {"ids": [0, 7], "m": convert([0, 1])}]

    def mask(**options):
        found = Collator({"ids": 0}, masks={"m": "ids"}, **options)(samples)["m"]
        assert found.dtype == np.int64
        return found.tolist()

    assert mask() == [[1, 1, 0], [0, 1, 0]]
    assert mask(side="left", length=4) == [[0, 1, 1, 0], [0, 0, 0, 1]]
    assert mask(length=2, too_long="keep_end") == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "carried", [[0], [1], [1, 1, 1], [0, 0, 0], [[0], [0]], 0, "ab", ["a", "b"], [1, None]]
)
def test_a_carried_mask_that_does_not_describe_its_field_is_an_error(carried):
    collate = Collator({"ids": 0}, masks={"m": "ids"}, length=3)
    with pytest.raises((ShapeError, FillValueError), match="field 'm'"):
        collate([{"ids": [7], "m": [1]}, {"ids": [5, 6], "m": carried}])


def test_carried_masks_of_several_axes():
    def mask(value, carried, axis):
        collate = Collator({"x": 0}, masks={"m": "x"}, axis=axis, multiple_of=2)
        return collate([{"x": value, "m": carried}])["m"].tolist()

    assert mask(np.ones((3, 1, 2)), [[0, 1]], (-1, 1)) == [[[0, 1], [0, 0]]]
    assert mask(np.ones((3, 2)), [0, 1], -1) == [[0, 1]]
    assert mask([[5], [6, 7]], [[1], [0, 1]], (0, 1)) == [[[1, 0], [0, 1]]]
    with pytest.raises(ShapeError, match="it has 2 elements where 'x' has 1"):
        mask([[5], [6, 7]], [[0, 0], [0, 0]], (0, 1))


def test_a_ragged_column_with_two_levels():
    columns = {"x": Ragged.from_lengths([1, 2, 3, 4], [[2, 1], [1, 2, 1]]), "y": [0, 1]}
    batch = Collator({"x": Field(axis=(0, 1))})(columns)
    assert plain(batch) == {"x": [[[1, 0], [2, 3]], [[4, 0], [0, 0]]], "y": [0, 1]}
    with pytest.raises(ShapeError, match=r"one length, not \{'x': 3, 'y': 2\}"):
        Collator({"x": 0})(columns)


def test_jax_samples_give_only_jax_arrays():
    sample = {"x": jnp.ones(2), "ids": [1], "label": 3, "score": 0.5, "carried": [0]}
    batch = Collator({"x": 0, "ids": 0}, masks={"m": "x", "carried": "ids"})([sample])
    assert all(isinstance(field, jax.Array) for field in batch.values())
    assert " ".join(field.dtype.str[1:] for field in batch.values()) == "f4 i4 i4 f4 i4 i4"


def test_repr_and_pickle():
    text = (
        "Collator({'a': Field(-1, optional=True, dtype='int8', side='left'), 'b': {'c': 0}, "
        "'d': Field(combine='list')}, masks={'m': 'a'}, multiple_of=2)"
    )
    collate = pickle.loads(pickle.dumps(eval(text)))
    assert repr(collate) == text
    batch = collate([{"a": [1], "b": {"c": [2]}, "d": 3}])
    assert plain(batch) == {"a": [[-1, 1]], "b": {"c": [[2, 0]]}, "d": [3], "m": [[0, 1]]}


def test_a_released_pickle_loads():
    collate = pickle.loads((Path(__file__).parents[1] / "data/format_1/collator.pkl").read_bytes())
    assert repr(collate).startswith("Collator({'ids': 0, 'labels': ")
    assert collate([{"ids": [1], "labels": [2]}])["ids"].sum() == 1


@pytest.mark.parametrize(
    ("fields", "values", "error", "message"),
    [
        (Field(0, "u1"), [[1], [300]], FillValueError, "sample 1, field 'x': .*300"),
        (Field(length=1), [[1], [1, 2]], ShapeError, "sample 1, field 'x'"),
        (Field(), [[1], None], ShapeError, "sample 1, field 'x'"),
        (Field(combine="stack"), [1, "a"], UnsupportedError, "sample 1, field 'x'.*'list'"),
        (Field(combine="stack"), [[1], []], ShapeError, "field 'x': sample 1 has shape"),
        (Field(combine="concatenate"), [[[1]], [[1, 2]]], ShapeError, "sample 1, field 'x'"),
        (Field(0, "u1", axis=(0, 1)), [[], [[], [-1]]], FillValueError, "sample 1, field 'x'"),
        ({"y": 0}, [{"y": [1]}, {"y": 2}], ShapeError, r"sample 1, field 'x'\['y'\]"),
        ({"y": 0}, [{"y": [1]}, {}], ShapeError, r"sample 1 lacks the field 'x'\['y'\]"),
        ({"y": 0}, [{"y": [1]}, [1]], UnsupportedError, "sample 1, field 'x', is a list"),
        ({0: 0}, [([1],), ([1], 2)], ShapeError, "sample 1, field 'x', has 2 fields"),
    ],
)
def test_errors_name_the_field_and_the_sample(fields, values, error, message):
    with pytest.raises(error, match=message):
        Collator({"x": fields})([{"x": value} for value in values])


def test_a_null_in_a_table_is_named():
    with pytest.raises(FillValueError, match="sample 1, field 'x'"):
        Collator({"x": 0})(pa.table({"x": [[1], [None]]}))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Field(combine="join"), ShapeError, "pad, stack, concatenate, list"),
        (lambda: Field(lenght=3), UnsupportedError, "no option lenght"),
        (lambda: Field(side="up"), ShapeError, "side"),
        (lambda: Field(combine="stack", length=3), UnsupportedError, "length has no effect"),
        (lambda: Field(dtype="i8", combine="list"), UnsupportedError, "dtype has no effect"),
        (lambda: Collator({"x": Field(length=(1, 2))}), ShapeError, "field 'x': length has 2"),
        (lambda: Collator({"x": {"y": None}}), FillValueError, r"'x'\['y'\]: .* is unset"),
        (lambda: Collator({"x": Field(combine="list")}, masks={"m": "x"}), ShapeError, "padded"),
        (lambda: Collator({"x": 0}, masks={"y": {"m": "x"}}), ShapeError, "padded"),
    ],
)
def test_wrong_options_fail_at_construction(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("convert", [list, torch.tensor, lambda x: np.array(x, object)])
def test_a_sample_without_a_mask_leaves_the_others_zeros(convert):
    samples = [{"ids": [5, 6, 0], "m": convert([1, 1, 0])}, {"ids": [5, 6], "m": None}]
    assert Collator({"ids": 0}, masks={"m": "ids"})(samples)["m"].tolist() == [[1, 1, 0]] * 2


def test_a_null_mask_in_a_table_leaves_the_others_zeros():
    table = pa.table({"ids": [[5, 0], [5, 6]], "m": [[1, 0], None]})
    assert Collator({"ids": 0}, masks={"m": "ids"})(table)["m"].tolist() == [[1, 0], [1, 1]]


def test_carried_masks_of_several_axes_beside_an_empty_or_odd_sample():
    collate = Collator({"x": 0}, masks={"m": "x"}, axis=(0, 1))
    batch = collate({"x": pa.array([[[1, 2]], []]), "m": [[[1, 0]], []]})
    assert batch["m"].tolist() == [[[1, 0]], [[0, 0]]]
    batch = collate({"x": [[[1, 2], [3]], [[4]]], "m": [[[0, 1], [1]], None]})
    assert batch["m"].tolist() == [[[0, 1], [1, 0]], [[1, 0], [0, 0]]]
