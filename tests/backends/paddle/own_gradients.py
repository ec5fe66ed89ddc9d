"""Paddle's autograd, with its own operators as the oracle. test_paddle.py runs this file."""

import numpy as np
import paddle
import pytest
from support.paddles import array, assert_same, leaf
from support.strategies import same

import tensorfill
from tensorfill import TargetError

FLOATS = ["float32", "float64", "float16", "bfloat16"]
VALUES = np.arange(12.0).reshape(3, 4)
MASK = np.array([True, False, False, True])
ROWS, COLUMNS = np.indices(VALUES.shape)
# Each fill, and the elements that it writes.
FILLS = {
    "all": (tensorfill.fill, ROWS >= 0),
    "where": (lambda x, v, **o: tensorfill.fill(x, v, where=paddle.to_tensor(MASK), **o), MASK),
    "at": (lambda x, v, **o: tensorfill.fill_at(x, [-1, 0], v, axis=1, **o), MASK),
    "band": (lambda x, v, **o: tensorfill.fill_band(x, v, lower=1, **o), COLUMNS > ROWS),
    "padding": (
        lambda x, v, **o: tensorfill.fill_padding(x, [0, 1, 2], v, **o),
        COLUMNS >= ROWS,
    ),
}


def gradients(result, *inputs):
    """Of a sum that weighs each element by its place, as NumPy arrays of float64."""
    weights = paddle.arange(result.size, dtype="float64").reshape(result.shape)
    (result.astype("float64") * weights).sum().backward()
    return [x.grad.astype("float64").numpy() for x in inputs]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", FILLS)
@pytest.mark.parametrize("is_learned", [False, True])
def test_a_fill_has_a_gradient(name, dtype, is_learned):
    (fill, chosen), x, value = FILLS[name], leaf(VALUES, dtype), leaf(-2, dtype)
    result = x.clone()
    assert fill(result, value if is_learned else -2) is result
    assert same(array(result), np.where(chosen, -2, VALUES).astype(dtype))
    found = gradients(result, x, *[value] * is_learned)
    assert same(found[0], np.where(chosen, 0, VALUES))
    assert not is_learned or found[1] == (VALUES * chosen).sum()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", FILLS)
@pytest.mark.parametrize("learned", ["x", "value", "x and value"])
def test_a_copy_has_a_gradient_and_leaves_its_input(name, dtype, learned):
    (fill, chosen), x, value = FILLS[name], leaf(VALUES, dtype), leaf(-2, dtype)
    x.stop_gradient, value.stop_gradient = "x" not in learned, "value" not in learned
    result = fill(x, value, copy=True)
    assert same(array(result), np.where(chosen, -2, VALUES).astype(dtype))
    assert (x.astype("float64").tolist(), x.inplace_version) == (VALUES.tolist(), 0)
    gradients(result)
    assert x.stop_gradient or same(array(x.grad), np.where(chosen, 0, VALUES).astype(dtype))
    assert value.stop_gradient or float(value.grad) == (VALUES * chosen).sum()


@pytest.mark.parametrize("is_live", [False, True])
def test_a_copy_of_a_view_equals_masked_fill(is_live):
    x, mask = leaf(VALUES), paddle.to_tensor(np.arange(6).reshape(2, 1, 3) % 4 == 0)
    x.stop_gradient = not is_live
    result = tensorfill.fill(x.T, "-inf", where=mask, copy=True)
    expected = x.T.expand([2, 4, 3]).masked_fill(mask, -np.inf)
    assert_same(result, expected)
    if is_live:
        assert_same(*(paddle.grad(y.exp().sum(), x)[0] for y in (result, expected)))


def test_a_mask_that_changes_later_does_not_change_the_gradient():
    x, mask = leaf([1, 2]), np.array([True, False])
    result = tensorfill.fill(x, 0, where=mask, copy=True)
    mask[:] = False
    assert gradients(result, x)[0].tolist() == [0, 1]
    result = tensorfill.fill(x, 0, where=(own := paddle.to_tensor([True, False])), copy=True)
    tensorfill.fill(own, False)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("name", FILLS)
@pytest.mark.parametrize("is_saved_live", [False, True])
def test_a_fill_that_spoils_a_pending_gradient_is_seen(name, is_saved_live):
    weight, saved = leaf(VALUES), leaf(VALUES).clone() if is_saved_live else paddle.ones([3, 4])
    loss = (weight * saved).sum()
    FILLS[name][0](saved, 100)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "write",
    [
        lambda x: tensorfill.fill(x[1:], 100),
        lambda x: tensorfill.prepare_fill(x, 100).run(),
        lambda x: tensorfill.pad(np.ones(1, "f4"), 1, out=x),
        lambda x: tensorfill.pad(paddle.ones([1]), 1, out=x),
        lambda x: tensorfill.pad_batch([[5.0] * 3], dtype="float32", out=x[None]),
        lambda x: tensorfill.paddle.full([3], 100, out=x),
    ],
)
def test_every_other_write_is_seen_too(write):
    loss = (leaf([1, 2, 3]) * (saved := paddle.full([3], 2.0))).sum()
    write(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_parameter_is_written_only_without_gradients():
    weight = paddle.nn.Linear(2, 2).weight
    before = weight.tolist()
    with pytest.raises(TargetError, match=r"paddle\.no_grad"):
        tensorfill.fill(weight, 3)
    assert weight.tolist() == before
    with paddle.no_grad():
        tensorfill.fill(weight, 3)
    assert (weight.tolist(), weight.stop_gradient, weight.is_leaf) == ([[3, 3]] * 2, False, True)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:],
        lambda x: x[:2],
        lambda x: x[:, ::2],
        lambda x: x[0],
        lambda x: x[None],
        lambda x: x[0:3],
        lambda x: x.T,
        lambda x: x.reshape([-1]),
        lambda x: x.view([4, 3]),
        lambda x: x.flatten(),
        lambda x: x.unsqueeze(0).squeeze(0),
        lambda x: x.unbind()[0],
        lambda x: x.as_strided([12], [1]),
        lambda x: x.unfold(1, 4, 4),
        lambda x: x.diagonal(),
        lambda x: x.reshape([6, 2]).as_complex(),
        lambda x: x.split(3)[0],
        lambda x: x.chunk(1)[0],
        lambda x: x.expand([3, 4]),
        lambda x: x.index_select(paddle.to_tensor([0, 1, 2])),
    ],
)
def test_a_base_keeps_a_true_gradient_or_the_fill_is_refused(view):
    """Paddle's own `fill_` of a view leaves the base's gradient as if nothing were written."""
    x = leaf(VALUES + 1)
    base = x.clone()
    try:
        tensorfill.fill(view(base), 0)
    except TargetError:
        assert base.tolist() == x.tolist()
    base.sum().backward()
    assert same(x.grad.numpy() != 0, base.numpy() != 0)


def test_a_learned_value_is_not_written_into_a_view():
    base = paddle.zeros([4])
    for part in (base[:2], base[2:]):
        with pytest.raises(TargetError, match="view"):
            tensorfill.fill(part, leaf(1))
    assert base.tolist() == [0] * 4
    for target in (base, tensorfill.full(4, 0, paddle.float32)):
        assert gradients(tensorfill.fill(target, value := leaf(1)), value) == [6]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("call", [tensorfill.pad_batch, tensorfill.pack_batch])
def test_a_batch_has_a_gradient(call, dtype):
    items, value = [leaf([1, 2], dtype), leaf([3, 4, 5], dtype)], leaf(9, dtype)
    batch = call([*items, [6]], value, dtype, length=4)
    found = np.concatenate(gradients(batch.values, *items, value), axis=None)
    flat = batch.values.astype("float64").numpy().ravel()
    assert found.tolist() == [np.flatnonzero(flat == each).sum() for each in (1, 2, 3, 4, 5, 9)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_unpad_and_pad_have_a_gradient(dtype):
    batch, x = tensorfill.pad_batch([[1], [2, 3]], like="paddle"), leaf([[1, 2], [3, 4]], dtype)
    padded = tensorfill.pad(batch.unpad(x)[1], 1, "edge")
    assert gradients(padded, x)[0].tolist() == [[0, 0], [1, 5]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_learned_value_is_rounded_once(dtype):
    """Paddle's own cast goes through float32, and would give 1 for the two short formats."""
    number = 1 + 2.0 ** -{"float16": 11, "bfloat16": 8, "float32": 24}[dtype] + 2.0**-40
    result = tensorfill.full(3, value := leaf(number, "float64"), dtype, like="paddle")
    assert same(array(result), tensorfill.full(3, number, dtype))
    assert gradients(result, value) == [3]


def test_the_result_of_a_pad_shares_nothing():
    x = leaf([1, 2]).clone()
    for result in (tensorfill.pad(x, 0), tensorfill.full(2, x, like=x)):
        assert_same(result, x)
        assert result.data_ptr() != x.data_ptr()


def test_second_derivatives():
    x = leaf([1, 2, 3], "float64")
    cubes = tensorfill.fill_at(tensorfill.pad(x, (0, 1), "edge"), [1], 5, axis=0, copy=True) ** 3
    (first,) = paddle.grad(cubes.sum(), x, create_graph=True)
    assert paddle.grad(first.sum(), x)[0].tolist() == [6, 0, 36]


@pytest.mark.parametrize("rank", [0, 7])
def test_ranks_that_paddle_cannot_assign(rank):
    x, value = leaf(np.ones([2] * rank)), leaf(5)
    result = tensorfill.fill(x * 2, value)
    assert same(array(result), np.full([2] * rank, 5, "f4"))
    result.sum().backward()
    assert (float(x.grad.abs().sum()), float(value.grad)) == (0, 2**rank)


def test_a_learned_pad_value_with_plain_items():
    for items in ([[1.0], [2.0, 3.0]], tensorfill.Ragged(paddle.ones([3]), [0, 1, 3])):
        batch = tensorfill.pad_batch(items, value := leaf(9), "float32", like="paddle")
        assert gradients(batch.values, value) == [1]


def test_a_value_inside_its_target():
    x = leaf([1, 2, 3])
    target = x * 2
    assert tensorfill.fill(target, target[::-1]).tolist() == [6, 4, 2]
    assert gradients(target, x)[0].tolist() == [4, 2, 0]
