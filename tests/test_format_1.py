"""What release f8dd969 wrote still opens. It wrote the files in data/format_1."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorfill

FOLDER = Path(__file__).parent / "data/format_1"
ROWS = [[1, 2, 3], [4]]
PLANES = [np.ones((2, 1, 3), "i1"), np.ones((2, 2, 1), "i1")]


def load(name):
    return pickle.loads((FOLDER / f"{name}.pkl").read_bytes())


def describe(batch):
    members = [batch.values, batch.lengths, batch.starts, batch.mask(), *batch.unpad()]
    return [(type(each), each.dtype, each.tolist()) for each in members]


@pytest.mark.parametrize(
    ("name", "items", "options"),
    [
        ("batch_numpy", ROWS, {"fill_value": -1, "side": "left", "multiple_of": 4}),
        ("batch_cut", ROWS, {"fill_value": -1, "max_length": 2, "too_long": "keep_end"}),
        ("batch_axes", PLANES, {"axis": (2, 1), "side": ("center", "left")}),
        ("batch_torch", ROWS, {"fill_value": -1, "like": "torch"}),
    ],
)
def test_batches(name, items, options):
    expected = describe(tensorfill.pad_batch(items, **options))
    assert describe(load(name)) == describe(pickle.loads(pickle.dumps(load(name)))) == expected


def test_a_torch_batch_keeps_its_kind():
    assert torch.equal(load("batch_torch").positions(), torch.tensor([[0, 1, 2], [0, 0, 0]]))


def test_a_collator():
    batch = load("collator")([{"ids": [5, 6], "labels": [1]}, {"ids": [7], "labels": [2, 3]}])
    assert {name: field.tolist() for name, field in batch.items()} == {
        "ids": [[5, 6], [0, 7]],
        "labels": [[-32768, 1], [2, 3]],
        "mask": [[1, 1], [0, 1]],
    }


def test_a_ragged_and_values():
    ragged = load("ragged")
    assert ragged.values.tolist() == [0, 1, 2, 3, 4]
    assert [level.tolist() for level in ragged.offsets] == [[0, 1, 3], [0, 2, 2, 5]]
    quantized = tensorfill.Quantized(1.25, scale=0.5, zero_point=128, ties="away")
    assert load("values") == [tensorfill.LOWEST, tensorfill.HIGHEST, quantized]


def test_files_and_texels(tmp_path):
    tensorfill.full_file(tmp_path / "table.npy", (2, 3), -1, "int32")
    assert (tmp_path / "table.npy").read_bytes() == (FOLDER / "table.npy").read_bytes()
    decoded = tensorfill.texture.decode(np.load(FOLDER / "packed_texels.npy"), (3, 5))
    assert decoded.ravel().tolist() == list(range(1, 16))
