"""A copy of a plan writes the copy of its target, or is refused."""

import copy
import pickle

import numpy as np
import pytest
import torch

import tensorfill as tf

WHOLE = {
    "numpy": lambda: np.zeros(3),
    "objects": lambda: np.zeros(3, object),
    "torch": lambda: torch.zeros(3),
    "bytearray": lambda: bytearray(3),
}


def unpickled(x):
    return pickle.loads(pickle.dumps(x))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, unpickled])
@pytest.mark.parametrize("make", WHOLE.values(), ids=WHOLE)
def test_a_copy_writes_its_own_target(make, duplicate):
    x = make()
    plan, other = duplicate([tf.prepare_fill(x, 7), x])
    plan.run()
    assert (list(x), list(other)) == ([0] * 3, [7] * 3)


@pytest.mark.parametrize("make", [torch.zeros, np.zeros, lambda shape: np.zeros(shape, order="F")])
def test_a_module_with_a_plan_for_a_view(make):
    module = torch.nn.Module()
    module.cache = make((2, 3))
    module.plan = tf.prepare_fill(module.cache[1, 1:], 7)
    other = copy.deepcopy(module)
    other.plan.run()
    assert not module.cache.any()
    assert other.cache.tolist() == [[0, 0, 0], [0, 7, 7]]


def test_a_shallow_copy_writes_the_same_target():
    x = np.zeros(2)
    copy.copy(tf.prepare_fill(x[1:], 7)).run()
    assert x.tolist() == [0, 7]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, unpickled])
@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros(3)[1:],
        lambda: memoryview(bytearray(3)),
        lambda: torch.nn.Parameter(torch.zeros(3), requires_grad=False)[1:],
    ],
    ids=["numpy", "memoryview", "parameter"],
)
def test_a_view_that_a_copy_would_cut_loose_is_refused(make, duplicate):
    with pytest.raises(tf.UnsupportedError, match="call prepare_fill again"):
        duplicate(tf.prepare_fill(make(), 7))
