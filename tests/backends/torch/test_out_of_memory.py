"""A lack of memory is a MemoryError, and still torch's own error."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import tensorfill as tf

# No address space holds this many elements, so nothing is ever touched.
HUGE = 2**57
ONE = torch.ones(1)
CALLS = {
    "full": lambda: tf.full(HUGE, 1, torch.float32),
    "learnable": lambda: tf.full(HUGE, ONE.clone().requires_grad_(), like="torch"),
    "copy": lambda: tf.fill(ONE.expand(HUGE), 0, where=[True], copy=True),
    "pad": lambda: tf.pad(ONE, (0, HUGE)),
    "edge": lambda: tf.pad(ONE, (0, HUGE), "edge"),
    "mask": lambda: tf.sequence_mask(ONE.long(), HUGE),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_on_both_routes(call):
    with pytest.raises(MemoryError):
        call()
    with FlopCounterMode(display=False), pytest.raises(MemoryError) as caught:
        call()
    assert isinstance(caught.value, torch.OutOfMemoryError)
