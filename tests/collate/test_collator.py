import pickle
from collections import UserDict

import numpy as np
import pyarrow as pa
import pytest
import torch

from tensorfill import Collator, FillValueError, ShapeError, UnsupportedError

SAMPLES = [
    {
        "ids": [5, 0, 7],
        "labels": [1],
        "mask": [1, 1, 1],
        "score": 1,
        "box": np.ones(2),
        "tags": ["a"],
    },
    {"ids": [8], "labels": [2, 3], "mask": [1], "score": 0.5, "box": [3, 4], "tags": []},
]
EXPECTED = {
    "ids": [[5, 0, 7], [0, 0, 8]],
    "labels": [[-100, 1], [2, 3]],
    "mask": [[1, 1, 1], [0, 0, 1]],
    "score": [1, 0.5],
    "box": [[1, 1], [3, 4]],
    "tags": [["a"], []],
}


def collator(**options):
    return Collator({"ids": 0, "labels": -100}, masks={"mask": "ids"}, side="left", **options)


def as_lists(batch):
    return {
        name: field if isinstance(field, list) else field.tolist() for name, field in batch.items()
    }


@pytest.mark.parametrize(("like", "kind"), [(None, np.ndarray), ("torch", torch.Tensor)])
def test_fields_are_padded_stacked_or_passed_on(like, kind):
    columns = {name: [sample[name] for sample in SAMPLES] for name in SAMPLES[0]}
    collate = pickle.loads(pickle.dumps(collator(like=like)))
    for samples in (SAMPLES, list(map(UserDict, SAMPLES)), columns):
        batch = collate(samples)
        assert as_lists(batch) == EXPECTED
        assert [type(field) for field in batch.values()] == [kind] * 5 + [list]
        assert str(batch["mask"].dtype).endswith("int64")


def test_one_tensor_makes_every_field_a_tensor():
    weight = torch.tensor(2.0, requires_grad=True)
    batch = Collator({"ids": 0})([{"y": True, "ids": torch.tensor([1]), "w": weight}] * 2)
    assert [field.dtype for field in batch.values()] == [torch.bool, torch.int64, torch.float32]
    assert batch["w"].requires_grad


def test_no_samples():
    assert {name: field.shape for name, field in collator()([]).items()} == dict.fromkeys(
        ["ids", "labels", "mask"], (0, 0)
    )


@pytest.mark.parametrize(
    ("samples", "error", "message"),
    [
        (SAMPLES, ShapeError, "field 'labels': sample 1 .*no pad value.*fill_values"),
        ([{"ids": [1], "x": []}, {"ids": [1], "x": [1]}], ShapeError, "field 'x'"),
        ([{"ids": [1], "x": 1}, {"ids": [1]}], ShapeError, "sample 1 lacks the field 'x'"),
        ([{"tokens": [1]}], ShapeError, "lack the field 'ids'"),
        ([{"ids": [1, 2, 3, 4]}], ShapeError, "^sample 0, field 'ids': it has 4"),
        ({"ids": [1, 2], "x": 3}, ShapeError, "columns of one length"),
        ([[1, 2]], UnsupportedError, "pad_batch takes lists"),
    ],
)
def test_bad_samples(samples, error, message):
    with pytest.raises(error, match=message):
        Collator({"ids": 0}, max_length=3)(samples)


def test_bad_options_fail_at_construction():
    with pytest.raises(FillValueError, match="'ids': the pad value is unset"):
        Collator({"ids": None})
    with pytest.raises(ShapeError, match="padded field"):
        Collator({"ids": 0}, masks={"mask": "input_ids"})
    with pytest.raises(ShapeError, match="side"):
        Collator({"ids": 0}, side="up")
    for option in ("padding", "out"):
        with pytest.raises(UnsupportedError, match=f"no option {option}"):
            Collator({"ids": 0}, **{option: True})


def test_a_tensor_in_any_sample_decides_the_kind():
    batch = Collator({"x": 0})([{"x": []}, {"x": torch.ones(3, requires_grad=True)}])
    assert batch["x"].requires_grad


def test_fields_that_are_not_all_numbers_stay_lists():
    others = {"split": (0, "train"), "gaps": [1, None], "words": [["a"], []], "raw": b"ab"}
    batch = Collator({"x": 0})([{"x": [1], **others}])
    assert {name: batch[name][0] for name in others} == others


def test_arrow_columns():
    table = pa.table({"x": [[1], [2, 3]], "label": [5, 6], "text": ["a", "b"]})
    batch = Collator({"x": 0})(dict(zip(table.column_names, table.columns, strict=True)))
    assert as_lists(batch) == {"x": [[1, 0], [2, 3]], "label": [5, 6], "text": ["a", "b"]}
