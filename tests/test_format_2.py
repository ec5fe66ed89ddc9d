"""What release 874fced wrote still opens. support/format_2.py says what is in data/format_2."""

import json
import pickle
from pathlib import Path

import pytest
import torch
from support import format_2

import tensorfill

FOLDER = Path(__file__).parent / "data/format_2"


def load(name):
    return pickle.loads((FOLDER / f"{name}.pkl").read_bytes())


def as_lists(batch):
    return {name: getattr(each, "tolist", lambda x=each: x)() for name, each in batch.items()}


@pytest.mark.parametrize("name", ["padded", "packed", "nested"])
def test_batches(name):
    def describe(batch):
        members = [batch.values, batch.lengths, batch.starts, batch.rows, batch.sources]
        members += [batch.mask(), *batch.unpad()]
        return [(type(each), each.dtype, each.tolist()) for each in members]

    assert describe(load(f"batch_{name}")) == describe(format_2.batches()[name])


def test_a_ragged_and_values():
    ragged = load("ragged")
    assert torch.equal(ragged.values, torch.arange(5))
    assert [level.tolist() for level in ragged.offsets] == [[0, 1, 3], [0, 2, 2, 5]]
    quantized = tensorfill.Quantized(1.5, scale=0.5)
    assert load("values") == [tensorfill.LOWEST, tensorfill.HIGHEST, quantized]


def test_a_field_and_a_collator():
    assert repr(load("field")) == "Field(-100, optional=True, dtype='int16', side='left')"
    samples = [{"ids": [5], "tags": [1], "boxes": [[1, 2]]}] * 2
    assert as_lists(load("collator")(samples)) == {
        "ids": [[5, 0], [5, 0]],
        "tags": [[-100, 1], [-100, 1]],
        "boxes": [[1, 2], [1, 2]],
        "mask": [[1, 0], [1, 0]],
    }


def test_the_collators_for_transformers():
    samples = [{"input_ids": [5, 6, 7]}]
    assert as_lists(load("padding_collator")(samples)) == {
        "input_ids": [[5, 6, 7, 9]],
        "labels": [[5, 6, 7, -100]],
        "attention_mask": [[1, 1, 1, 0]],
    }
    packed = as_lists(load("packing_collator")(samples))
    assert (packed["input_ids"], packed["labels"]) == ([[5, 6, 7, 9]], [[-100, 6, 7, -100]])
    assert (packed["position_ids"][0][:3], packed["cu_seq_lens_q"]) == ([2, 3, 4], [0, 3, 4])


def test_a_sampler_keeps_its_position():
    whole = format_2.sampler("ranked")
    whole.set_epoch(3)
    assert list(load("sampler")) == list(whole)[2:]


@pytest.mark.parametrize("name", format_2.SAMPLERS)
def test_the_order_of_a_sampler(name):
    sampler = format_2.sampler(name)
    for epoch, batches in enumerate(json.loads((FOLDER / "sampler_orders.json").read_text())[name]):
        sampler.set_epoch(epoch)
        assert list(sampler) == batches
