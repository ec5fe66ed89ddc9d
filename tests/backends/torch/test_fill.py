import warnings

import numpy as np
import pytest
import torch
from support.strategies import same
from support.torch_devices import DEVICES
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import tensorfill
from tensorfill import TargetError, UnsupportedError, fill, full, full_like
from tensorfill._backends.torch import DTYPE_NAMES, tensors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
on_each_device = pytest.mark.parametrize("device", DEVICES)


def raw(tensor):
    return tensor.detach().cpu().contiguous().view(torch.uint8).numpy().tobytes()


@on_each_device
@pytest.mark.parametrize("name", DTYPE_NAMES)
def test_every_dtype_gets_the_bytes_that_numpy_does(name, device):
    x, expected = full((3, 4), 1, getattr(torch, name), device=device), full((3, 4), 1, name)
    assert (x.dtype, x.device.type) == (getattr(torch, name), device)
    for target in (x, expected):
        fill(target[1:, ::2], tensorfill.HIGHEST)
        fill(target[0], tensorfill.LOWEST, where=[True, False, False, True])
        fill(target[:, 1], [tensorfill.LOWEST, 1, tensorfill.HIGHEST], where=[True, False, True])
    assert raw(x) == expected.tobytes()


@on_each_device
@pytest.mark.parametrize("name", DTYPE_NAMES)
def test_plain_numbers_keep_their_bits_through_torchs_operations(name, device):
    dtype, payload = getattr(torch, name), np.uint32(0xFFC12345).view(np.float32)
    limits = [-(2**63), 2**63 - 1, 1e300, -1e300, -np.inf]
    for number in (True, 0, -0.0, -3, 1 + 2**-8 + 2**-40, 6e-8, 1e-40, 5e-324, payload, *limits):
        try:
            expected = full(3, number, name, cast="saturate").tobytes()
        except tensorfill.FillValueError:
            continue
        x = full(3, number, dtype, device=device, cast="saturate")
        assert raw(x) == raw(full_like(x, number, cast="saturate")) == expected, number
        weight = torch.nn.Parameter(fill(x, 1), dtype.is_floating_point or dtype.is_complex)
        with torch.no_grad():
            assert raw(fill(weight, number, cast="saturate")) == expected, number


@on_each_device
@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 0, 3), (2, 1, 3)])
def test_new_tensors_are_ordinary_in_any_mode(shape, device):
    for mode in (torch.inference_mode, torch.no_grad, torch.enable_grad):
        with mode():
            model = torch.full(shape, 2, dtype=torch.int16, device=device)
            for x in (
                full(shape, 2, "int16", like="torch", device=model.device),
                full_like(model, 2),
            ):
                assert torch.equal(x, model)
                assert (x.stride(), x.is_inference()) == (model.stride(), model.is_inference())
                assert (x._base, x.dtype) == (None, model.dtype)


def test_like_chooses_the_kind_and_never_the_dtype():
    assert full(2, 1.5, like="torch").dtype == torch.float64
    assert full(2, 1, like=torch.zeros(1, device="meta")).device.type == "meta"
    assert same(full(2, 1, torch.int8, like="numpy"), np.int8([1, 1]))
    assert full_like(np.zeros(2), 1, torch.int8).dtype == torch.int8
    assert full(2, 1, device=torch.device("cpu")).tolist() == [1, 1]
    with pytest.raises(UnsupportedError, match="torch has no"):
        full(2, "text", like="torch")
    with pytest.raises(UnsupportedError, match="torch has no int4"):
        full(2, 1, torch.int4)


@on_each_device
def test_full_like_keeps_the_memory_format(device):
    x = torch.zeros(2, 3, 4, 5, device=device).to(memory_format=torch.channels_last)
    result = full_like(x.requires_grad_(), [[[1]], [[2]], [[3]]])
    assert (result.stride(), result.device, result.requires_grad) == (x.stride(), x.device, False)
    assert result[1, :, 2, 3].tolist() == [1, 2, 3]
    assert full((2, 3), 1, order="F", like=x).stride() == (1, 2)


@pytest.mark.parametrize("size", [4, 10_000_000])
def test_tensors_stay_resizable(size):
    x = torch.zeros(size)
    for tensor in (fill(x, 1), full_like(x, 1), full_like(x, 0)):
        assert tensor.resize_(size + 100).shape == (size + 100,)


@pytest.mark.parametrize("value", [7, "7"])
def test_backward_notices_a_fill_of_what_it_saved(value):
    weight, x = torch.ones(3, requires_grad=True), torch.full((3,), 3.0)
    loss = (weight * x).sum()
    fill(x[1:], value)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@on_each_device
@pytest.mark.parametrize("value", [0.1, [0.1, 0.1, 0.1]])
def test_filled_elements_pass_no_gradient(value, device):
    leaf = torch.ones(2, 3, requires_grad=True, device=device)
    doubled = leaf * 2
    fill(doubled[0], value)
    fill(doubled[1], value, where=torch.tensor([False, True, False], device=device))
    doubled.sum().backward()
    assert leaf.grad.tolist() == [[0, 0, 0], [2, 0, 2]]
    assert raw(doubled) == np.float32([0.1, 0.1, 0.1, 2, 0.1, 2]).tobytes()


def test_a_mask_may_be_reused_before_backward():
    leaf, mask = torch.ones(3, requires_grad=True), torch.tensor([True, False, False])
    filled = fill(leaf * 1, 0, where=mask)
    mask.logical_not_()
    filled.sum().backward()
    assert leaf.grad.tolist() == [0, 1, 1]


@pytest.mark.parametrize("nan", [np.nan, -np.nan], ids=["nan", "-nan"])
@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_nan_in_tracked_and_traced_tensors(name, nan):
    def masked(x):
        return fill(x * 1, nan, where=x > 1)

    x = torch.tensor([1, 2, 3], dtype=getattr(torch, name), requires_grad=True)
    expected = fill(full(3, 1, name), nan, where=[False, True, True]).tobytes()
    assert raw(masked(x)) == raw(make_fx(masked)(torch.ones_like(x))(x)) == expected
    gradient = torch.vmap(torch.func.grad(lambda row: masked(row).nansum()))(x.detach()[None])
    assert gradient.tolist() == [[1, 0, 0]]
    assert raw(fill((x * 1).expand(2, 3), nan)) == full(6, nan, name).tobytes()


@pytest.mark.parametrize("is_tracked", [False, True])
def test_inside_a_compiled_function(is_tracked):
    warnings.filterwarnings("error", "Dynamo")  # Tracing our own code would warn.
    collate = tensorfill.Collator({"x": 5}, masks={"mask": "x"})

    def function(x):
        batch = tensorfill.pad_batch([x * 2, x[:1]], 8)
        parts = (
            *(batch.values, batch.mask(x.dtype), batch.positions(), batch.lengths, *batch.unpad()),
            *collate([{"x": x}, {"x": x[:1]}]).values(),
            tensorfill.pad_batch([[1], [2, 3]], like="torch").values,
            *(tensorfill.pad(x, 1), full_like(x, "0.1"), fill(x * 2, [6, 7], where=x > 1)),
        )
        return torch.cat([part.flatten() for part in parts])

    x = torch.tensor([1.0, 2.0], requires_grad=is_tracked)
    expected, compiled = function(x), torch.compile(function, backend="eager")(x)
    assert torch.equal(compiled, expected)
    assert compiled.requires_grad == is_tracked


def test_a_leaf_is_filled_only_without_grad():
    leaf = torch.nn.Parameter(torch.zeros(2, dtype=torch.bfloat16))
    with pytest.raises(TargetError, match="no_grad"):
        fill(leaf, 1)
    assert not leaf.any()
    with torch.no_grad():
        assert fill(leaf, 1 + 2**-8 + 2**-40).tolist() == [1 + 2**-7] * 2


def test_a_dual_loses_its_tangent():
    with forward_ad.dual_level():
        dual = fill(forward_ad.make_dual(torch.ones(2), torch.ones(2)), 5)
        assert [part.tolist() for part in forward_ad.unpack_dual(dual)] == [[5, 5], [0, 0]]


def test_inference_tensors():
    with torch.inference_mode():
        x = fill(torch.zeros(2), 1)
    with pytest.raises(TargetError, match="inference"):
        fill(x, 2)
    assert x.tolist() == [1, 1]


def test_lazy_conjugates_read_back_the_value():
    z = torch.zeros(2, dtype=torch.complex64)
    assert fill(z.conj(), 1 + 2j).tolist() == [1 + 2j] * 2
    assert fill(z.conj().imag, 5).tolist() == [5, 5]
    assert tensorfill.scalar(z.conj()[0], "complex64") == 1 + 5j


def test_tensors_without_plain_memory():
    meta = torch.zeros(2, device="meta")
    assert fill(meta, 1) is meta
    assert torch.vmap(lambda row: fill(row, 3))(torch.zeros(2, 2)).tolist() == [[3, 3]] * 2
    assert torch.func.functionalize(lambda x: fill(x[1:], 3))(torch.zeros(2)).tolist() == [3]
    jagged = torch.nested.nested_tensor([torch.zeros(1), torch.zeros(2)], layout=torch.jagged)
    assert fill(jagged, 4).values().tolist() == [4] * 3
    with torch._subclasses.FakeTensorMode():
        assert fill(torch.zeros(2), 1).shape == (2,)
    with pytest.raises(UnsupportedError, match="to_dense"):
        fill(torch.zeros(2).to_sparse(), 1)
    with pytest.raises(UnsupportedError, match="plain number"):
        fill(torch.zeros(2, dtype=torch.int8).view(torch.int4), 1)
    with pytest.raises(TargetError):
        fill(torch._efficientzerotensor(3), 1)


@on_each_device
@pytest.mark.parametrize("size", [0, 8])
def test_a_storage_that_was_shrunk(size, device):
    x = torch.zeros(1000, device=device)[4:]
    x.untyped_storage().resize_(size)
    for call in (lambda: fill(x, 1), lambda: tensorfill.pad(x, 1)):
        with pytest.raises(TargetError, match="storage"):
            call()
    with pytest.raises(tensorfill.TensorfillError, match="storage"):
        full(996, x)


@on_each_device
def test_expanded_tensors(device):
    x = torch.zeros(3, device=device).expand(2, 3)
    with pytest.raises(TargetError, match="share memory"):
        fill(x, 1, where=torch.eye(2, 3, dtype=torch.bool))
    assert fill(x, 1).tolist() == [[1] * 3] * 2
    assert fill(x, [1, 2, 3]).tolist() == [[1, 2, 3]] * 2


@on_each_device
def test_a_mask_inside_the_target(device):
    flags = torch.arange(3000, device=device) % 3 == 0
    fill(flags[1:], True, where=flags[:-1])
    assert flags.tolist() == [True, True, False] * 1000


def test_only_tensors_whose_bytes_are_their_values_are_viewed():
    reader = tensors.READER
    base = torch.arange(24.0).reshape(2, 3, 4)
    cases = [base, base[1, ::2, 1:].T, base[0, 0, 1], base[:, :1].expand(2, 5, 4), base.bfloat16()]
    for tensor in cases:
        view = reader.view(tensor, False)
        assert (view.ctypes.data, view.tolist()) == (tensor.data_ptr(), tensor.tolist())
        assert view.base is tensor
    for tensor in (base.to("meta"), base.to_sparse(), torch.ones(1, dtype=torch.cfloat).conj()):
        assert reader.view(tensor, False) is None


@on_each_device
def test_a_value_inside_a_tracked_target(device):
    weight = torch.nn.Parameter(torch.arange(9.0, device=device).reshape(3, 3))
    with torch.no_grad():
        assert fill(weight, weight.T).tolist() == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def test_a_jagged_view_with_gaps_is_refused():
    base = torch.zeros(2, 4)
    view = torch.nested.narrow(base, 1, torch.tensor([0, 1]), torch.tensor([1, 2]), torch.jagged)
    with pytest.raises(TargetError, match="unbind"):
        fill(view, 7)
    assert not base.any()


@pytest.mark.parametrize(
    "capture",
    [
        lambda function, x: torch.jit.trace(function, x, check_trace=False),
        lambda function, x: make_fx(function)(x),
    ],
    ids=["trace", "make_fx"],
)
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_tracers_see_every_write(capture):
    def function(x):
        batch = tensorfill.pad_batch([x, x[:1]], 8).values.flatten()
        parts = (
            tensorfill.pad(x, 1, fill_value=9),
            full_like(x, 5),
            fill(x * 2, 6, where=x > 3),
            batch,
        )
        return torch.cat(parts)

    captured = capture(function, torch.ones(2))
    assert captured(torch.tensor([3.0, 4.0])).tolist() == [9, 3, 4, 9, 5, 5, 6, 6, 3, 4, 3, 8]


def test_inside_a_function_transform():
    assert torch.func.grad(lambda x: (x * full_like(x, 3)).sum())(torch.ones(1)).item() == 3
    for transform in (torch.func.grad, torch.func.functionalize, torch.vmap):
        assert transform(lambda x: (x * full(1, 3, x.dtype)).sum())(torch.ones(1)).item() == 3


def test_a_new_tensor_is_on_the_cpu_whatever_the_default_device():
    with torch.device("meta"):
        assert full(2, 1, torch.int8).tolist() == [1, 1]


def test_a_subnormal_reaches_a_tracked_tensor_under_flush_to_zero():
    weight = torch.nn.Parameter(torch.ones(2))
    assert torch.set_flush_denormal(True)
    try:
        with torch.no_grad():
            fill(weight, 1e-40)
    finally:
        torch.set_flush_denormal(False)
    assert weight.detach().view(torch.int32).tolist() == [71362] * 2


def test_a_value_that_moves_its_target():
    class Mover:
        def __index__(self):
            x.resize_(len(x) + 10_000_000)
            return 3

    x = torch.zeros(10_000_000, dtype=torch.int32)
    assert (fill(x, Mover()) == 3).all()
    with pytest.raises(tensorfill.ShapeError, match="changed"):
        tensorfill.pad_batch([x, [1, Mover()]], 0, "int32")


def test_failures_of_torchs_operations_have_our_classes():
    leaf = torch.ones(2, 4, requires_grad=True)
    for call in (
        lambda: tensorfill.pad(leaf[0], 2**45),
        lambda: tensorfill.pad_batch(leaf, length=2**45),
    ):
        with pytest.raises(MemoryError):
            call()
    with pytest.raises(TargetError, match="views a leaf"):
        tensorfill.pad(leaf[0, :2], 1, out=leaf[1])
