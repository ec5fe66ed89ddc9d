"""Run by test_libraries.py in a process of its own."""

import mlx.core as mx
import numpy as np
import pytest
from support import libraries

import tensorfill as tf

libraries.check_row("MLX array", mx.array)

x = mx.array([1.0, 2.0, 3.0])
assert tf.full_like(x, 2**53 + 1, mx.int64).tolist() == [2**53 + 1] * 3
assert tf.pad(x.astype(mx.bfloat16), 1, fill_value=0.5).tolist() == [0.5, 1, 2, 3, 0.5]
batch = tf.pack_batch([x, x[:1]], length=5)
assert batch.positions().tolist() == [[0, 1, 2, 0, 0]]
assert [each.tolist() for each in batch.unpad()] == [[1, 2, 3], [1]]

for call, gradient in (
    (lambda x: tf.pad(x, (2, 0), "reflect"), [1, 2, 2]),
    (lambda x: tf.pad_batch([x, x[:1]]).values, [2, 1, 1]),
    (lambda x: tf.pad(x, (2, 0), fill_value=x[1]), [1, 3, 1]),
    (lambda x: tf.full_like(x, x[2]), [0, 0, 3]),
):
    assert mx.grad(lambda x, call=call: call(x).sum())(x).tolist() == gradient
assert mx.vmap(lambda x: tf.pad(x, (0, 1)))(x[:, None]).tolist() == [[1, 0], [2, 0], [3, 0]]
for call in (lambda x: tf.fill(np.zeros(3), x), lambda x: tf.pad_batch([x], dtype="int32").values):
    with pytest.raises(tf.UnsupportedError, match="traced"):
        mx.grad(call)(x)
