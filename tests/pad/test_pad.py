"""What `pad` does on the host with a single constant, and ONNX's cases for every mode."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.recordings import onnx_cases
from support.strategies import same, shapes
from support.torch_devices import DEVICES

import tensorfill
from tensorfill import FillValueError, ShapeError, TargetError, pad


@given(shapes(min_rank=1, max_rank=3), st.sampled_from("CF"), st.data())
def test_pad_equals_numpy(shape, order, data):
    width = st.integers(0, 4)
    pair = st.tuples(width, width)
    pairs = st.lists(pair, min_size=len(shape), max_size=len(shape))
    widths = data.draw(
        st.one_of(width, st.tuples(width), pair, st.tuples(pair), pairs, pairs.map(np.array))
    )
    x = np.arange(np.prod(shape), dtype="f4").reshape(shape, order=order)
    expected = np.pad(x, widths, constant_values=-1.5)
    for value in (-1.5, "-1.5"):
        actual = pad(x, widths, fill_value=value)
        assert same(actual, expected)
        assert (actual.flags.f_contiguous, actual.flags.owndata) == (
            expected.flags.f_contiguous,
            True,
        )
        assert same(pad(torch.from_numpy(x), widths, fill_value=value).numpy(), expected)


def test_onnx_node_cases():
    cases = onnx_cases("pad", "Pad")
    modes = [attributes.get("mode", b"constant").decode() for _, attributes, _, _ in cases]
    assert Counter(modes) == {"constant": 5, "edge": 2, "reflect": 2, "wrap": 2}
    assert any((inputs["pads"] < 0).any() for _, _, inputs, _ in cases)
    for mode, (_, _, inputs, output) in zip(modes, cases, strict=True):
        pairs = inputs["pads"].reshape(2, -1).T
        widths = dict(zip(inputs["axes"], pairs, strict=True)) if "axes" in inputs else pairs
        options = {"fill_value": inputs["value"]} if "value" in inputs else {}
        assert same(pad(inputs["x"], widths, mode, **options), output)


def test_a_crop_may_reach_into_the_padding():
    for before in range(-6, 7):
        for after in range(-3 - before, 7):
            expected = [at + 1 if 0 <= at < 3 else 0 for at in range(-before, 3 + after)]
            assert pad([1, 2, 3], (before, after)).tolist() == expected


def test_reported_faults():
    assert pad(np.int64([1]), 1, fill_value=2**53 + 1).tolist() == [2**53 + 1, 1, 2**53 + 1]
    with pytest.raises(FillValueError):
        pad(np.uint16([1]), 1, fill_value=-100)


def test_other_inputs():
    assert pad([[1, 2]], (0, 1)).tolist() == [[1, 2, 0], [0, 0, 0]]
    assert pad(np.array([1], object), 1, fill_value=()).tolist() == [(), 1, ()]
    assert pad(np.array(["a"], "T"), (1, 0), fill_value="<s>").tolist() == ["<s>", "a"]
    assert same(pad(np.float32(2), 3), np.float32(2))


@pytest.mark.parametrize(
    "widths", [1.5, (1, 2, 3), [(1, 1)] * 3, (-2, -2), 2**62, 2**70, None, {2: 1}]
)
def test_bad_widths(widths):
    with pytest.raises(ShapeError):
        pad(np.zeros((3, 3)), widths)


def test_out_is_checked_first():
    out = np.full(4, 9)
    for error, x, value in (
        (ShapeError, np.arange(3), 0),
        (TargetError, np.zeros(2), 0),
        (FillValueError, np.arange(2), 0.5),
    ):
        with pytest.raises(error):
            pad(x, 1, fill_value=value, out=out)
    assert out.tolist() == [9] * 4


def test_out_may_be_any_writable_view():
    x, memory = np.arange(2), np.full(8, 9)
    for out in memory[2:6], memory[::-2]:
        assert pad(x, 1, fill_value=5, out=out) is out
        assert out.tolist() == [5, 0, 1, 5]
    assert memory.tolist() == [9, 5, 5, 1, 1, 0, 9, 5]
    memory.flags.writeable = False
    with pytest.raises(TargetError, match="read-only"):
        pad(x, 1, out=memory[:4])


def test_out_may_overlap_the_input():
    out = np.arange(1000)
    pad(out[:990], (7, 3), fill_value=-1, out=out)
    assert out.tolist() == [*[-1] * 7, *range(990), *[-1] * 3]


@pytest.mark.parametrize("device", DEVICES)
def test_gradients(device):
    x = torch.ones(2, 3, requires_grad=True, device=device)
    result = pad(x, ((1, 0), (-1, 1)), fill_value=[7, 8, 9])
    assert result.tolist() == [[7, 8, 9], [1, 1, 9], [1, 1, 9]]
    result.sum().backward()
    assert x.grad.tolist() == [[0, 1, 1]] * 2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_large_tensors(requires_grad, device):
    x = torch.rand(3000, 3000, requires_grad=requires_grad, device=device)
    expected = torch.nn.functional.pad(x, (3, 0, 1, 2), value=-1)
    assert torch.equal(pad(x, ((1, 2), (3, 0)), fill_value=-1), expected)


def test_a_dtype_without_a_unit_is_not_given_one():
    with pytest.raises(TargetError, match="no size or unit"):
        pad(np.ones(1, "m8"), 1, fill_value=np.timedelta64(1, "s"))


@pytest.mark.parametrize("x", [[1.0], np.ones(1)], ids=["list", "array"])
def test_none_is_no_number(x):
    with pytest.raises(tensorfill.FillValueError, match="constant_values None"):
        tensorfill.pad(x, 1, constant_values=None)
    assert tensorfill.pad(np.array(x, object), 1, constant_values=None).tolist() == [None, 1, None]


@pytest.mark.parametrize("mode", ["reflect", "symmetric"])
def test_reflection_is_even(mode):
    x = np.arange(3)
    expected = np.pad(x, 2, mode, reflect_type="even")
    assert np.array_equal(tensorfill.pad(x, 2, mode, reflect_type="even"), expected)
    for wrong in ("odd", None):
        with pytest.raises(tensorfill.UnsupportedError, match=f"reflect_type is {wrong!r}"):
            tensorfill.pad(x, 2, mode, reflect_type=wrong)


@pytest.mark.parametrize(("theirs", "ours"), [("replicate", "edge"), ("circular", "wrap")])
def test_torchs_modes_are_told_our_spelling(theirs, ours):
    with pytest.raises(tensorfill.UnsupportedError, match=f"spelled '{ours}'"):
        tensorfill.pad(np.ones(2), 1, theirs)
