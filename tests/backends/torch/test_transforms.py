"""make_fx, jit.trace and torch.func give what NumPy arrays get."""

import pytest
import torch
from support import hard_constants
from support.model_calls import CALLS, assert_same, documented, inputs
from support.torch_devices import DEVICES
from torch.fx.experimental.proxy_tensor import make_fx

import tensorfill as tf

pytestmark = [
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning"),
    pytest.mark.filterwarnings("ignore:.*(torch.jit|performance drop)"),
]
on_each_device = pytest.mark.parametrize("device", DEVICES)


def tensors(arrays, device="cpu"):
    return [torch.tensor(each, device=device) for each in arrays]


def other_values():
    x, lengths = inputs()
    return -x, 3 - lengths


def jit_trace(function):
    return lambda *given: torch.jit.trace(lambda *x: tuple(function(*x)), given, check_trace=False)


TRACERS = {
    "make_fx": make_fx,
    "pre_dispatch": lambda function: make_fx(function, pre_dispatch=True),
    "jit.trace": jit_trace,
}


@on_each_device
@pytest.mark.parametrize("name", CALLS)
def test_without_a_transform(name, device):
    results = CALLS[name](*tensors(inputs(), device))
    assert {each.device.type for each in results} == {device}
    assert_same(results, CALLS[name](*inputs()))


@on_each_device
@pytest.mark.parametrize("name", documented("jit.trace"))
def test_jit_trace_follows_new_values_and_shapes(name, device):
    traced = jit_trace(CALLS[name])(*tensors(inputs(), device))
    assert_same(traced(*tensors(inputs(7, 4), device)), CALLS[name](*inputs(7, 4)))


@on_each_device
@pytest.mark.parametrize("name", documented("torch.func"))
def test_vmap(name, device):
    pairs = zip(tensors(inputs(), device), tensors(other_values(), device), strict=True)
    results = torch.vmap(CALLS[name])(*map(torch.stack, pairs))
    for at, arrays in enumerate((inputs(), other_values())):
        assert_same([each[at] for each in results], CALLS[name](*arrays))


@on_each_device
@pytest.mark.parametrize("name", documented("torch.func"))
def test_grad_and_jvp(name, device):
    x, lengths = tensors(inputs(), device)

    def loss(x):
        results = CALLS[name](x, lengths)
        return x.sum() + sum(
            each.float().nan_to_num().clamp(-99, 99).sum() for each in results
        ), results

    # Each element is copied or left out, so the loss is linear and a difference is its slope.
    step = torch.arange(15.0, device=device).reshape(3, 5) / 16
    slope = pytest.approx(float(loss(x + step)[0] - loss(x)[0]), abs=0.01)
    gradient, results = torch.func.grad(loss, has_aux=True)(x)
    assert_same(results, CALLS[name](*inputs()))
    assert float((gradient * step).sum()) == slope
    _, tangent, results = torch.func.jvp(loss, (x,), (step,), has_aux=True)
    assert_same(results, CALLS[name](*inputs()))
    assert float(tangent) == slope


def test_a_tensor_like_a_batched_one_is_batched():
    x = torch.arange(4.0).reshape(2, 2)
    assert torch.equal(torch.vmap(lambda x: tf.full_like(x, 1).add_(x))(x), x + 1)


def test_jit_trace_takes_bool_tensors():
    def calls(x):
        return [
            *(tf.fill(x.clone(), True, where=where) for where in (None, ~x)),
            *(tf.fill(x, False, where=x[0], copy=True), tf.fill_at(x.clone(), [0], True)),
            *(tf.fill_band(x.clone(), True, lower=1), tf.fill_padding(x.clone(), [0, 1], True)),
            *(tf.pad(x, 1, fill_value=True), tf.pad(x, 1, "edge"), tf.full_like(x, True)),
            tf.pad_batch([x[0], x[1, :1]], True).values,
        ]

    x = torch.eye(2, dtype=torch.bool)
    assert_same(jit_trace(calls)(x)(~x), calls(~x))


def test_a_gradient_for_each_sample():
    def loss(x, length):
        return (tf.fill_padding(x[None] * 2, length[None]) + x * tf.sequence_mask(length, 3)).sum()

    gradients = torch.vmap(torch.func.grad(loss))(torch.ones(2, 3), torch.tensor([1, 2]))
    assert gradients.tolist() == [[3, 0, 0], [3, 3, 0]]


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_traced_value_stays_an_input(trace):
    def function(x, value):
        return [tf.pad(x, 1, fill_value=value), tf.full_like(x, [value, 7])]

    graph = trace(function)(torch.ones(2), torch.tensor(5.0))
    results = graph(torch.ones(2), torch.tensor(6.0))
    assert [each.tolist() for each in results] == [[6, 1, 1, 6], [6, 7]]


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [
        (tf.sequence_mask, tf.UnsupportedError, "no values yet"),
        (lambda n: tf.full(n, 1, like=n), tf.UnsupportedError, "no values yet"),
        (lambda n: tf.pad(n, n), tf.UnsupportedError, "no values yet"),
        (lambda n: tf.full_like(n, n, "int8"), tf.UnsupportedError, "convert it to int8"),
        (lambda n: tf.pad_batch([n], dtype="int8").values, tf.UnsupportedError, "convert it"),
        (lambda n: tf.pad(n.half(), 1, fill_value=-1e9), tf.FillValueError, "outside float16"),
    ],
)
def test_what_cannot_be_traced_says_why(trace, call, error, reason):
    with pytest.raises(error, match=reason):
        trace(lambda lengths: [call(lengths)])(torch.tensor([1, 2]))


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
@pytest.mark.parametrize(
    ("call", "bad"),
    [
        (lambda n: tf.sequence_mask(n, 3), -1),
        (lambda n: tf.fill_padding(torch.ones(2, 3), n), 4),
        (lambda n: tf.fill_at(torch.ones(3), n, 0), -4),
        (lambda n: tf.fill(torch.ones(2), 0, where=n), 2),
    ],
)
def test_traced_integers_are_checked_in_the_graph(trace, call, bad):
    graph = trace(lambda integers: [call(integers)])(torch.tensor([0, 1]))
    assert_same(graph(torch.tensor([1, 0])), [call(torch.tensor([1, 0]))])
    with pytest.raises(RuntimeError):
        graph(torch.tensor([1, bad]))


@on_each_device
def test_hard_constants_under_vmap(device):
    targets = hard_constants.without_uint64_on_old_torch(hard_constants.targets(device))
    results = torch.vmap(hard_constants.store_each)([each[None] for each in targets])
    assert_same([each[0] for each in results], hard_constants.expected(targets))
