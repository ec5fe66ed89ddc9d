"""Autograd must learn of a write before it starts, for Ctrl-C may stop it halfway."""

import contextlib

import pytest
import torch

import tensorfill as tf

WRITES = {
    "fill": lambda x: tf.fill(x, 5),
    "where": lambda x: tf.fill(x, 5, where=[True]),
    "fill_at": lambda x: tf.fill_at(x, 0, 5),
    "fill_band": lambda x: tf.fill_band(x, 5),
    "fill_padding": lambda x: tf.fill_padding(x, [0, 1]),
    "pad": lambda x: tf.pad(torch.ones(1, 1), (0, 1), out=x),
    "pad_batch": lambda x: tf.pad_batch([torch.ones(2), torch.ones(1)], out=x),
}


def interrupt(*arguments):
    raise KeyboardInterrupt


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_backward_refuses_after_an_interrupted_write(write):
    x = torch.ones(2, 2)
    loss = (torch.ones(2, requires_grad=True) * x).sum()
    with contextlib.ExitStack() as kernels:
        for name in ("fill", "masked_fill", "fill_at", "fill_spans", "pad", "pad_batch"):
            kernels.enter_context(tf.extend.register_kernel(name, "cpu", interrupt))
        with pytest.raises(KeyboardInterrupt):
            write(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
