from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.batches import cases, twin
from support.torch_devices import DEVICES
from torch.nn.utils.rnn import pad_sequence
from torch.utils._python_dispatch import TorchDispatchMode

from tensorfill import (
    FillValueError,
    Ragged,
    TargetError,
    UnsupportedError,
    pad_batch,
    sequence_mask,
)

on_each_device = pytest.mark.parametrize("device", DEVICES)


@on_each_device
@given(
    cases(first_axis_only=True),
    st.sampled_from(["left", "right"]),
    st.sampled_from([torch.int32, torch.bfloat16]),
)
def test_equals_pad_sequence(device, case, side, dtype):
    tensors = [torch.from_numpy(item).to(device, dtype) for item in case.items]
    expected = pad_sequence(tensors, True, -1, side)
    jagged = torch.nested.nested_tensor(tensors, layout=torch.jagged)
    for items in (tensors, jagged, Ragged(jagged.values(), jagged.offsets())):
        batch = pad_batch(items, -1, side=side)
        assert batch.values.dtype == dtype
        assert torch.equal(batch.values, expected)
        assert torch.equal(batch.lengths, jagged.offsets().diff())


@on_each_device
@given(cases(), st.sampled_from([None, torch.float16, torch.float64]), st.data())
def test_gradients_reach_the_kept_elements(device, case, dtype, data):
    expected, kept = twin(case.items, -1, **case.options)
    leaves = [
        torch.tensor(item, dtype=torch.float32, device=device, requires_grad=True)
        for item in case.items
    ]
    forms = [lambda x: x, lambda x: x, torch.Tensor.double, lambda x: x.detach().cpu().numpy()]
    items = [leaves[0], *(data.draw(st.sampled_from(forms))(leaf) for leaf in leaves[1:])]
    values = pad_batch(items, -1, dtype, **case.options).values
    assert values.is_contiguous()
    assert (values.shape, values.tolist()) == (expected.shape, expected.tolist())
    (values * values.detach()).sum().backward()
    for leaf, item, whole, part in zip(leaves, items, case.items, kept, strict=True):
        if isinstance(item, torch.Tensor):
            assert leaf.grad.tolist() == (whole * np.isin(whole, part)).tolist()


@on_each_device
@pytest.mark.parametrize("value", [-1, Fraction(-1)])
@given(cases(first_axis_only=True), st.sampled_from(["left", "right", "center"]), st.integers(1, 4))
def test_whole_tracked_rows(device, value, case, side, multiple_of):
    options = {"side": side, "multiple_of": multiple_of}
    expected = pad_batch(case.items, -1, "float32", **options)
    leaves = [torch.tensor(item, dtype=torch.float32, device=device) for item in case.items]
    items = tuple(map(torch.nn.Parameter, leaves))
    batch = pad_batch(items, value, **options)
    assert batch.values.requires_grad
    assert batch.values.shape == expected.values.shape
    assert batch.values.tolist() == expected.values.tolist()
    assert batch.mask().tolist() == expected.mask().tolist()
    assert batch.lengths.device == leaves[0].device
    (batch.values**2).sum().backward()
    assert [item.grad.tolist() for item in items] == [(2 * leaf).tolist() for leaf in leaves]


def test_tracked_rows_in_other_modes():
    short, long = torch.ones(1, requires_grad=True), torch.tensor([2.0, 3.0])
    with torch.no_grad():
        assert not pad_batch([short, long]).values.requires_grad
    scaled = torch.vmap(lambda scale: scale * pad_batch((short, long)).values)(torch.ones(2))
    assert torch.autograd.grad(scaled.sum(), short)[0].tolist() == [2]
    jacobian = torch.autograd.functional.jacobian(
        lambda x: pad_batch([x, x[1:]]).values, long, vectorize=True
    )
    assert jacobian.flatten(0, 1).tolist() == [[1, 0], [0, 1], [0, 1], [0, 0]]
    negated = torch.tensor([1j], requires_grad=True).conj().imag
    assert pad_batch([short, negated, long], 7).values.tolist() == [[1, 7], [-1, 7], [2, 3]]


@on_each_device
@pytest.mark.parametrize("value", [0, Fraction(0)])
def test_a_batch_is_not_a_view(device, value):
    items = [torch.ones(size, device=device, requires_grad=True) for size in (2, 1)]
    assert not pad_batch(items, value).values.detach_().requires_grad
    with torch.no_grad():
        values = pad_batch(items, value).values
    assert values.add_(items[0]).tolist() == [[2, 2], [2, 1]]


def test_a_large_tracked_batch_may_be_changed_in_place():
    item = torch.ones(1, 1024, dtype=torch.bfloat16, requires_grad=True)
    pad_batch([item], length=17_000).values.mul_(3)[0, 0].sum().backward()
    assert item.grad.unique().tolist() == [3]


@on_each_device
def test_a_tracked_batch_is_dense_its_own_and_twice_differentiable(device):
    items = [
        torch.rand(size, 2, 2, 2, dtype=torch.float64, device=device)
        .to(memory_format=torch.channels_last)
        .requires_grad_()
        for size in (2, 1)
    ]
    assert torch.autograd.gradgradcheck(lambda *each: pad_batch(list(each)).values ** 2, items)
    for chosen in (items, items[:1]):
        values = pad_batch(chosen).values
        assert values.is_contiguous()
        assert values.add_(5).min() >= 5 > items[0].max()


@on_each_device
def test_tracked_items_follow_the_cast(device):
    tricky = torch.tensor([1 + 2**-11 + 2**-40, 1e9], dtype=torch.float64, device=device)
    items = [tricky[:1].requires_grad_(), tricky]
    with pytest.raises(FillValueError, match="item 1, position 1"):
        pad_batch(items, 0, "float16", side="left", length=3)
    assert pad_batch(items, 0, "float16", cast="saturate").values[1].tolist() == [1 + 2**-10, 65504]


@on_each_device
def test_jagged_tensors_with_holes_and_gradients(device):
    values = torch.arange(12.0, device=device).reshape(2, 6).requires_grad_()
    offsets, lengths = torch.tensor([0, 3, 6], device=device), torch.tensor([1, 2], device=device)
    jagged = torch.nested.nested_tensor_from_jagged(values, offsets, lengths, jagged_dim=2)
    for items in (jagged.detach(), jagged):
        padded = pad_batch(items, -1, axis=1).values
        assert padded.tolist() == [[[0, -1], [6, -1]], [[3, 4], [9, 10]]]
    padded.sum().backward()
    assert values.grad.tolist() == [[1, 0, 0, 1, 1, 0]] * 2


def test_lists_of_tensors():
    assert torch.equal(pad_batch([[torch.tensor(1)], []]).values, torch.tensor([[1], [0]]))
    with pytest.raises(UnsupportedError, match=r"item 0 .*torch\.stack"):
        pad_batch([[torch.ones(2, requires_grad=True)]])


def test_a_torch_dtype_gives_a_torch_mask():
    assert torch.equal(pad_batch([[1], []]).mask(torch.bool), torch.tensor([[True], [False]]))


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations.append(operation)
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("device", sorted({"meta", *DEVICES} - {"cpu"}))
def test_the_number_of_operations_does_not_grow_with_the_batch(device):
    def operations(items, **options):
        with Recorder() as recorder:
            assert pad_batch(items, side="left", **options).values.device.type == device
        return recorder.operations

    few, many = ([torch.ones(size, 3, device=device) for size in range(1, n)] for n in (3, 50))
    assert operations(few) == operations(many)
    from_host = operations([[1] * size for size in range(50)], device=device)
    assert from_host.count(torch.ops.aten._to_copy.default) == 1


@on_each_device
def test_everything_from_a_torch_batch_is_torch(device):
    batch = pad_batch([[1, 2], [3]], like="torch", device=device)
    parts = [batch.values, batch.lengths, batch.mask(), batch.positions(), *batch.unpad()]
    assert {part.device.type for part in [*parts, sequence_mask(batch.lengths)]} == {device}
    assert batch.mask(torch.bfloat16, keep=0, pad="-inf").tolist() == [[0, 0], [0, -np.inf]]
    assert pad_batch([batch.values[0]], like="numpy").values.tolist() == [[1, 2]]
    assert pad_batch([[1], batch.values[0]], device="cpu").values.tolist() == [[1, 0], [1, 2]]


@on_each_device
def test_out(device):
    outs = [torch.zeros(2, 2, device=device), torch.zeros(2, 2).share_memory_()]
    if device == "cuda":
        outs.append(torch.zeros(2, 2, pin_memory=True))
    for out in outs:
        for items in (
            [[1, 2], [3]],
            [torch.tensor([1.0, 2.0], device=device), torch.tensor([3.0])],
        ):
            version = out.zero_()._version
            assert pad_batch(items, 9, out=out).values is out
            assert (out.tolist(), out._version > version) == ([[1, 2], [3, 9]], True)
    assert outs[1].is_shared()


def test_every_items_storage_is_checked():
    items = [torch.ones(1000, requires_grad=True) for _ in range(2)]
    items[1].untyped_storage().resize_(0)
    with pytest.raises(TargetError, match="storage"):
        pad_batch(items)


def test_storage_that_is_jagged_along_an_axis_that_is_not_padded():
    values = torch.arange(16.0).reshape(8, 2).requires_grad_()
    jagged = torch.nested.nested_tensor_from_jagged(
        values, torch.tensor([1, 4, 8]), torch.tensor([2, 2])
    )
    turned = jagged.transpose(1, 2)
    assert torch.equal(pad_batch(turned).values, torch.stack(turned.unbind()))
