"""Run by test_libraries.py in a process of its own."""

import numpy as np
import pytest
import tensorflow
from support import libraries

import tensorfill as tf

libraries.check_row("TensorFlow Tensor", tensorflow.constant)

x = tensorflow.constant([[1.0, 2.0]])
assert tf.full(tensorflow.constant([1, 2]), x).tolist() == [[1, 2]]
with tensorflow.GradientTape() as tape:
    tape.watch(x)
    for call in (
        lambda: tf.pad(x, 1),
        lambda: tf.pad_batch([x]),
        lambda: tf.pad_batch(x),
        lambda: tf.fill(np.zeros(2), x),
        lambda: tf.full(2, tensorflow.Variable(1.0)),
    ):
        with pytest.raises(tf.UnsupportedError, match=r"gradient|no back end"):
            call()
    # The pieces are TensorFlow's own slices.
    (piece,) = tf.pad_batch([[5]], length=2).unpad(x)
assert tape.gradient(piece, x).numpy().tolist() == [[1, 0]]
