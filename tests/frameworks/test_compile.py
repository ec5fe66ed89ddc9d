"""torch.compile: whole graphs where a call can be traced, and a clean break where it cannot."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from support.model_calls import assert_same, inputs
from support.processes import run_python
from support.torch_devices import DEVICES
from torch._dynamo.exc import Unsupported

import tensorfill as tf
from tensorfill._frameworks import entry
from tensorfill._frameworks.torch import dynamo

# Dynamo warns when it strays into tensorfill's own code.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:Dynamo")]

TESTS = str(Path(__file__).parents[1])
X = torch.tensor(inputs()[0])


@pytest.fixture(autouse=True)
def forget_compiled_functions():
    torch.compiler.reset()


def check(function, *calls, fullgraph=True, backend="aot_eager", **options):
    compiled = torch.compile(function, fullgraph=fullgraph, backend=backend, **options)
    for arguments in calls:
        found, expected = compiled(*arguments), function(*arguments)
        assert list(map(type, found)) == list(map(type, expected))
        assert_same(found, expected)


def members(batch):
    masks = batch.mask(), batch.positions(), batch.segment_ids(), batch.attention_mask()
    return [batch.values, batch.lengths, batch.rows, batch.starts, *masks]


@pytest.mark.parametrize("device", DEVICES)
def test_inductor_with_dynamic_shapes_as_the_first_call(device):
    script = f"""
        import torch
        from support import hard_constants
        from support.model_calls import assert_same, documented, inputs, joined

        every_call = joined(documented("compile"))
        compiled = torch.compile(every_call, fullgraph=True, dynamic=True)

        def check(arrays):
            results = compiled(*(torch.tensor(each, device="{device}") for each in arrays))
            assert_same(results, every_call(*arrays))

        check(inputs(5, 6))
        with torch.compiler.set_stance("fail_on_recompile"):
            check(inputs(7, 4))
            check(inputs(3, 3))
        store_each = torch.compile(hard_constants.store_each, fullgraph=True)
        results = store_each(hard_constants.targets("{device}"))
        assert_same(results, hard_constants.expected())
    """
    run_python(script, PYTHONPATH=TESTS, PYTHONWARNINGS="ignore", TORCHINDUCTOR_COMPILE_THREADS="1")


def test_names_that_load_on_first_use():
    script = """
        import torch, tensorfill as tf

        def quantized(x):
            return tf.full_like(x, tf.Quantized(1.25, scale=0.5), "uint8")

        def packed(x):
            return tf.pack_batch([x, x * 2]).values

        x = torch.ones(1)
        print(torch.compile(quantized, fullgraph=True, backend="eager")(x).tolist())
        print(torch.compile(packed, backend="eager")(x).tolist())
    """
    assert run_python(script).splitlines() == ["[2]", "[[1.0, 2.0]]"]


@pytest.mark.parametrize(
    "values", [(-0.0, 1.5, 0.1, float("nan")), (5, 6, 7), ("0.0", "-0.0")], ids=str
)
def test_a_constant_that_changes_between_calls(values):
    check(lambda x, value: [tf.full_like(x, value, "float16")], *[(X, each) for each in values])


def test_integers_that_change_between_calls():
    def function(x, value, size):
        return [
            tf.pad(x, size, fill_value=value),
            tf.fill_band(x * 1, value, lower=size),
            tf.causal_mask(3, window=size, like=x),
        ]

    check(function, *[(X.long(), 2**53 + size, size) for size in (1, 2, 3)])


def test_a_numpy_scalar_is_an_input():
    calls = [(X.long(), np.int64(2**53 + step)) for step in (1, 3)]
    check(lambda x, value: [tf.pad(x, 1, fill_value=value)], *calls)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_writes_reach_inputs_views_and_out(backend):
    def function(x, out):
        tf.fill(x[1:, ::2], tf.scalar(tf.LOWEST, torch.bfloat16))
        assert tf.pad(x, 1, out=out) is out

    found, expected = ([X.clone(), torch.zeros(5, 7)] for _ in range(2))
    torch.compile(function, fullgraph=True, backend=backend)(*found)
    function(*expected)
    assert_same(found, expected)


@pytest.mark.parametrize("device", DEVICES)
def test_gradients(device):
    def loss(x, value):
        parts = (
            tf.fill(x * 1, value, where=x > 9),
            tf.pad(x, 1, fill_value=value[0]),
            tf.pad(x, 2, "reflect"),
            tf.pad_batch([x, x[1:]], value).values,
        )
        return sum(each.square().sum() for each in parts)

    leaves = [each.to(device, copy=True).requires_grad_() for each in (X, torch.arange(1.0, 6.0))]
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    assert_same(*(torch.autograd.grad(each(*leaves), leaves) for each in (compiled, loss)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("make", [tf.pad_batch, tf.pack_batch])
def test_a_batch_as_an_argument(make, device):
    x = X.to(device)
    check(members, (make([x, x[2:], x[1:]], length=4),), (make([x[2:], x, x], length=4),))


def test_a_batch_on_a_device_as_an_argument():
    batch = tf.pack_batch([[1, 2], [3]], device="meta")
    results = torch.compile(members, fullgraph=True, backend="aot_eager")(batch)
    assert [(x.is_meta, x.shape) for x in results] == [(True, x.shape) for x in members(batch)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_batch_as_the_result(dynamic):
    def function(x):
        return tf.pad_batch([x, x[1:]], side="left")

    def everything(batch):
        return [*members(batch), *batch.unpad(), batch.cu_seqlens()[0]]

    batch = torch.compile(function, fullgraph=True, dynamic=dynamic, backend="aot_eager")(X)
    for each in (batch, pickle.loads(pickle.dumps(batch))):
        assert_same(everything(each), everything(function(X)))


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: tf.full_like(x, -1e9, "float16"), "outside float16"),
        (lambda x: tf.sequence_mask(x.long()), "no values yet"),
        (lambda x: tf.pad_batch([x], dtype="float16"), "convert it to float16"),
        (lambda x: tf.pad_batch([[1]]), "like='torch'"),
        (lambda x: tf.pack_batch([x]), "pack_batch works on the host"),
    ],
)
def test_a_whole_graph_fails_with_the_reason(call, reason):
    with pytest.raises(Unsupported, match=reason):
        torch.compile(call, fullgraph=True, backend="eager")(X)


def test_a_bad_constant_is_our_error_after_a_graph_break():
    with pytest.raises(tf.FillValueError, match="outside float16"):
        torch.compile(lambda x: tf.full_like(x, -1e9, "float16"), backend="eager")(X)


def test_an_item_that_is_too_long_is_found_in_the_graph():
    def function(x):
        return tf.pad_batch([x], length=4).values

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_same([compiled(X)], [function(X)])
    with pytest.raises(RuntimeError, match="longer than length"):
        compiled(torch.ones(6, 5))


def test_calls_that_cannot_be_traced_still_work():
    row, numpy_batch = np.arange(5) / 7, tf.pad_batch([[1], [2, 3]])

    def function(x):
        tf.prepare_fill(planned := x * 1, 3).run()
        return [
            planned,
            *(tf.full(2, 0.1, "float16"), tf.full_like(x, row), tf.pad(row, 1, "reflect")),
            *(tf.pad_batch([[1], [2, 3]]).values, numpy_batch.mask()),
            tf.sequence_mask(x[0].long()),
            tf.pack_batch([x, x[1:]]).positions(),
            tf.pad_batch(tf.Ragged.from_items([x, x[1:]])).unpad()[1],
            tf.Collator({"x": 5})([{"x": x}, {"x": x[1:]}])["x"],
        ]

    check(function, (X,), (X + 1,), fullgraph=False, backend="eager")


def test_without_dynamos_private_names(monkeypatch):
    monkeypatch.setattr(dynamo, "_graph_break", None)
    monkeypatch.setattr(entry, "_is_hooking_frames", lambda: True)

    def function(x):
        return [tf.sequence_mask(x[0].long()), tf.pack_batch([x]).values, tf.pad(x, 1)]

    check(function, (X,), (X + 1,), fullgraph=False, backend="eager")
