"""A DTensor is a subclass that only torch can imitate."""

import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore

import tensorfill as tf

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]


@pytest.fixture(scope="module")
def mesh():
    """The first of two ranks, in a group that never communicates."""
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    yield init_device_mesh("cpu", (2,))
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**53 + 1, torch.int64),
        (tf.LOWEST, torch.bfloat16),
        (1e-45, torch.float32),
    ],
)
def test_full_like_and_fill_keep_the_sharding(value, dtype, mesh):
    x = DTensor.from_local(torch.zeros(2, 3, dtype=dtype), mesh, [Shard(0)])
    expected = tf.full((2, 3), value, dtype).view(torch.uint8)
    for result in (tf.full_like(x, value), tf.fill(x, value)):
        assert (type(result), result.shape, result.placements) == (DTensor, (4, 3), x.placements)
        assert torch.equal(result.to_local().view(torch.uint8), expected)
