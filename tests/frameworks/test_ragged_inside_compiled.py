import pickle

import pytest
import torch

import tensorfill

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]


def test_ragged_inside_under_torch_compile():
    def pad(x):
        return tensorfill.pad_batch([[x * 2, x[:1]], [x[:2]]], -1, axis=(0, 1))

    x = torch.arange(1.0, 4.0)
    batch = torch.compile(pad, backend="aot_eager", fullgraph=True, dynamic=False)(x)
    assert torch.equal(batch.values, pad(x).values)
    assert torch.equal(batch.mask(), batch.values > 0)
    assert torch.equal(pickle.loads(pickle.dumps(batch)).mask(), batch.values > 0)
    mask = torch.compile(lambda given: given.mask(), backend="aot_eager", fullgraph=True)(pad(x))
    assert torch.equal(mask, batch.values > 0)
