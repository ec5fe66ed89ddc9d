"""The CPU's kernels under eager autograd give the values and derivatives of torch's operators."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

import tensorfill as tf
from tensorfill._backends.torch import autograd
from tensorfill._dispatch import fast_paths

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit|performance drop)")

MASK = torch.tensor([[True, False, False], [False, True, True]])
FILLS = {
    "all": lambda x, **copy: tf.fill(x, 7, **copy),
    "mask": lambda x, **copy: tf.fill(x, 7, where=MASK, **copy),
    "row": lambda x, **copy: tf.fill(x, [1, 2, 3], where=MASK.numpy()[:1], **copy),
    "at": lambda x, **copy: tf.fill_at(x, [-1, 0], 7, axis=2, **copy),
    "band": lambda x, **copy: tf.fill_band(x, 7, lower=1, **copy),
    "gaps": lambda x, **copy: tf.fill_padding(x, [1, 2], axis=2, side="center", **copy),
}
MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
CALLS = {
    **{name: lambda x, f=f: f(x * 2) for name, f in FILLS.items()},
    **{f"{name}, a copy": lambda x, f=f: f(x, copy=True) for name, f in FILLS.items()},
    **{mode: lambda x, mode=mode: tf.pad(x, {1: (3, 0), 2: (-1, 1)}, mode) for mode in MODES},
    "grown": lambda x: tf.fill(x[:, :1], 7, where=MASK, copy=True),
    "sides": lambda x: tf.pad(x, {1: 1}, constant_values=(1, 2)),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture(autouse=True)
def _at_every_size():
    with mock.patch.object(autograd, "MIN_ELEMENTS", 0):
        yield


def leaf(shape=(2, 2, 3), dtype=torch.float64):
    """Small whole numbers, so that every order of summing gives the same bits."""
    numbers = torch.randint(1, 4, shape, generator=torch.Generator().manual_seed(0))
    return (numbers * (1 + 2j if dtype.is_complex else 1)).to(dtype).requires_grad_()


def passes(call, x):
    result = call(x)
    return result, *torch.autograd.grad(result, x, leaf(result.shape, x.dtype).detach())


def assert_as_operators(call, x):
    with fast_paths.switched_off(*fast_paths.ALL):
        expected = passes(call, x)
    torch.testing.assert_close(passes(call, x), expected, rtol=0, atol=0)


@each_call
def test_derivatives(call):
    def squared(x):
        return call(x) ** 2

    assert type(call(leaf()).grad_fn).__name__ == "_LinearBackward"
    options = {"fast_mode": True, "check_batched_grad": True}
    assert gradcheck(call, leaf(), check_forward_ad=True, **options)
    assert gradgradcheck(squared, leaf(), check_fwd_over_rev=True, **options)


@each_call
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.complex64], ids=str)
def test_other_dtypes(call, dtype):
    assert_as_operators(call, leaf(dtype=dtype))


@each_call
def test_both_passes_leave_out_torchs_kernels(call):
    x = leaf()
    gradient = torch.ones_like(call(x))
    with torch.autograd.profiler.profile() as recorded:
        torch.autograd.grad(call(x), x, gradient)
    names = " ".join(event.name for event in recorded.function_events)
    assert "_LinearBackward" in names
    assert not any(word in names for word in ("where", "masked", "index", "pad", "cat"))


@each_call
@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpointing(call, is_reentrant):
    x, twin = leaf(), leaf()
    checkpoint(lambda x: call(x.sin()).sin(), x, use_reentrant=is_reentrant).sum().backward()
    call(twin.sin()).sin().sum().backward()
    assert torch.equal(x.grad, twin.grad)


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_folds_that_threads_share(mode, dtype):
    for shape, widths in [((3, 5, 70, 71), {2: (2, 3), 3: (4, 1)}), ((40_000, 3), {0: 5})]:
        x = leaf(shape, dtype)
        assert_as_operators(lambda x, widths=widths: tf.pad(x, widths, mode), x)


@pytest.mark.parametrize(("mode", "theirs"), [("edge", "replicate"), ("reflect", "reflect")])
def test_channels_stay_last_in_both_passes(mode, theirs):
    x = leaf((2, 3, 4, 5)).detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    ours, expected = tf.pad(x, {2: 2, 3: 2}, mode), F.pad(x, (2,) * 4, theirs)
    found, wanted = (
        torch.autograd.grad(each, x, expected.detach())[0] for each in (ours, expected)
    )
    assert (ours.stride(), found.stride()) == (expected.stride(), x.stride())
    assert torch.equal(ours, expected)
    assert torch.equal(found, wanted)


def test_a_bfloat16_gradient_is_rounded_once():
    x = torch.ones(1, dtype=torch.bfloat16, requires_grad=True)
    tf.pad(x, 500, "edge").sum().backward()
    assert x.grad.item() == 1000


def test_a_fill_of_a_view_reaches_its_base():
    def call(x):
        base = x * 2
        tf.fill(base[1], 7, where=MASK)
        return base

    assert gradcheck(call, leaf())
    assert_as_operators(call, leaf())


@pytest.mark.parametrize("is_enabled", [True, False])
def test_a_fill_in_place_spoils_a_saved_tensor_loudly(is_enabled):
    saved = leaf().exp()
    loss = saved.sum()
    with torch.set_grad_enabled(is_enabled):
        tf.fill(saved, 0, where=MASK)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_view_that_autograd_refuses_is_not_written():
    base = leaf() * 2
    with pytest.raises(tf.TargetError, match="view"):
        tf.fill(base.unbind()[0], 0, where=MASK)
    assert torch.equal(base, leaf() * 2)
    assert base._version == 0


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("switched_off", [(), fast_paths.ALL])
def test_a_mask_may_change_before_the_backward_pass(copy, switched_off):
    x, mask = leaf((2,)), np.array([True, False])
    with fast_paths.switched_off(*switched_off):
        result = tf.fill(x * 1, 0, where=torch.from_numpy(mask), copy=copy)
    mask[:] = [False, True]
    result.sum().backward()
    assert x.grad.tolist() == [0, 1]


def test_a_hidden_gradient_is_zero_even_if_it_is_nan():
    x = leaf((2,))
    tf.fill(x, 0, where=[True, False], copy=True).backward(torch.tensor([np.nan, 1]))
    assert x.grad.tolist() == [0, 1]


@each_call
def test_the_graph_keeps_no_input_alive(call):
    x = leaf() * 2
    watched, result = weakref.ref(x), call(x)
    del x
    gc.collect(0)
    assert watched() is None
    assert result.requires_grad


def test_a_result_in_recycled_memory_may_be_written_in_place():
    x = leaf(dtype=torch.bfloat16)
    with mock.patch("tensorfill._backends.torch.memory._MIN_RECYCLED_BYTES", 0):
        tf.fill(x, 7, where=MASK, copy=True).mul_(2).sum().backward()
    assert torch.equal(x.grad, (~MASK * 2).expand_as(x).to(x.dtype))


@pytest.mark.slow
def test_a_backward_pass_inside_a_compiled_function():
    x = leaf()
    loss = tf.pad(tf.fill_band(x, 0, lower=1, copy=True), 1, "edge").sum()
    (expected,) = torch.autograd.grad(loss, x, retain_graph=True)
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda loss: loss.backward(), backend="eager")(loss)
    assert torch.equal(x.grad, expected)
