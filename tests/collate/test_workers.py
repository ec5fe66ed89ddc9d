"""Batches that a DataLoader's worker builds and sends."""

import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.processes import run_python
from torch.utils.data import DataLoader

import tensorfill
from tensorfill import Collator, Field
from tensorfill.huggingface import PackingCollator, PaddingCollator

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This DataLoader will create")]

LARGE = 100_000  # So many int64 tokens go through shared memory.
COLLATE = Collator(
    {"ids": -1, "half": Field(0, "bfloat16"), "none": 0, "deep": {"x": 0}},
    masks={"mask": "ids"},
    like="torch",
)


def sample(size):
    return {
        "ids": np.arange(size),
        "half": [0.5] * (size % 3),
        "none": [],
        "deep": {"x": [True]},
        "label": size,
        "boxes": {"corners": torch.ones(size % 3, 4), "area": torch.tensor(2.0)},
    }


def load(samples, collate, **options):
    return list(DataLoader(samples, batch_size=2, num_workers=1, collate_fn=collate, **options))


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_the_main_process_gets_plain_dicts_of_ordinary_tensors(start_method):
    samples = list(map(sample, (2, 4, LARGE, 5)))
    small, large = load(samples, COLLATE, multiprocessing_context=start_method)
    torch.testing.assert_close([small, large], [COLLATE(samples[:2]), COLLATE(samples[2:])])
    assert {type(each) for each in (small, large, small["deep"], small["boxes"][0])} == {dict}
    for batch, expected in [(small, []), (large, ["ids", "mask"])]:
        tensors = {name: each for name, each in batch.items() if type(each) is torch.Tensor}
        assert [name for name, each in tensors.items() if each.is_shared()] == expected
        assert not batch["boxes"][0]["corners"].is_shared()
    assert small["ids"].add_(1).resize_(1000)[:4].tolist() == [1, 2, 0, 0]


def test_tuples_and_the_collators_for_transformers():
    samples = [{"input_ids": [1, 2]}, {"input_ids": [3]}]
    for collate, given in [
        (Collator({0: 0}, like="torch"), [([1, 2], 0.5), ([3], 1.5)]),
        (Collator({"input_ids": 0}), samples),
        (PaddingCollator(SimpleNamespace(pad_token_id=0), labels_from_inputs=True), samples),
        (PackingCollator(None), samples),
    ]:
        (batch,), expected = load(given, collate), collate(given)
        assert type(batch) is type(expected)
        torch.testing.assert_close(batch, expected)


def test_integers_at_the_limit_of_each_width_arrive_unchanged():
    limits = [each for bits in (7, 15, 31) for each in (2**bits, -(2**bits) - 1)]
    values = [*limits, *(each - np.sign(each) for each in limits), 2**63 - 1, -(2**63)]
    samples = [{at: [value] for at, value in enumerate(values)}]
    collate = Collator(dict.fromkeys(samples[0], 0), length=5000, like="torch")
    torch.testing.assert_close(load(samples, collate), [collate(samples)], rtol=0, atol=0)


def use_in_the_worker(samples):
    batch = COLLATE(samples)
    assert batch["ids"].is_shared() == (batch["ids"].shape[1] == LARGE)
    assert tensorfill.get_num_threads() == 1
    for duplicate in (copy.copy(batch), copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))):
        assert type(duplicate) is dict
        torch.testing.assert_close(duplicate, batch)
    batch["ids"][0, 0] = 7
    batch["same"] = batch["ids"]
    batch["columns"] = torch.arange(6).reshape(2, 3).T
    batch["weight"] = torch.ones(1, requires_grad=True)
    del batch["mask"]
    return batch, {**batch}


def test_a_worker_may_use_and_change_the_batch(monkeypatch):
    # A count that an earlier test chose would hold in the workers too.
    monkeypatch.setattr("tensorfill._runtime.settings._threads_were_chosen", False)
    for batch, rebuilt in load(list(map(sample, (2, 4, LARGE, 5))), use_in_the_worker):
        torch.testing.assert_close(batch, rebuilt)
        assert batch["same"] is batch["ids"]
        assert (batch["ids"][0, 0], "mask" in batch) == (7, False)
        assert (batch["columns"].stride(), batch["weight"].requires_grad) == ((1, 3), True)


def test_the_pinning_step_reaches_every_tensor(monkeypatch):
    # Pinning itself needs an accelerator, so negation stands for it.
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: -tensor.float())
    (batch,) = load([sample(2)], COLLATE)
    pinned = torch.utils.data._utils.pin_memory.pin_memory(batch)
    assert (pinned["ids"].tolist(), pinned["deep"]["x"].tolist()) == ([[0, -1]], [[-1]])


def test_an_error_in_a_worker_keeps_its_class_and_its_names():
    with pytest.raises(tensorfill.ShapeError, match="sample 1, field 'ids'"):
        load([{"ids": [1]}, {"ids": 2}], Collator({"ids": 0}))


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "call", ['Collator({"x": 0}, length=size)([{"x": [1]}])', "pad_batch([[1]], length=size)"]
)
def test_workers_share_one_cache_limit(call):
    output = run_python(
        f"""
        import warnings, numpy as np, torch, tensorfill
        from tensorfill import _native

        warnings.filterwarnings("ignore", "This DataLoader will create")
        tensorfill.full(1_000_000, 1)  # The pool is running when the workers fork.

        def held_after_a_batch(samples):
            size = samples[0] << 17
            tensorfill.{call}
            return _native.cached_bytes() >> 20

        sizes = [size for size in (8, 11, 14, 18, 23, 29) for _ in range(4)]
        loader = torch.utils.data.DataLoader(sizes, num_workers=4, collate_fn=held_after_a_batch)
        print(*loader)
        """,
        TENSORFILL_CACHE_BYTES=str(128 << 20),
    )
    held = list(map(int, output.split()))
    assert 0 < max(held) <= 128 // 4
