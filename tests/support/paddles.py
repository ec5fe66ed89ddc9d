"""Paddle tensors for the tests that run in a process of their own."""

import paddle

from support.backends import Paddle

_SUBJECT = Paddle(is_device=False)
tensor, array = _SUBJECT.tensor, _SUBJECT.array


def leaf(values, dtype="float32"):
    result = paddle.to_tensor(values, "float64").astype(dtype)
    result.stop_gradient = False
    return result


def assert_same(actual, expected):
    """Two Paddle tensors have one dtype, shape and place, and the same bytes."""
    assert isinstance(actual, paddle.Tensor)
    described = [(x.dtype, x.shape, x.place, array(x).tobytes()) for x in (actual, expected)]
    assert described[0] == described[1], (actual, expected)
