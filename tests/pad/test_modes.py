"""The modes of `pad` that copy, and `constant_values`, on the host."""

import enum
import itertools

import cv2
import numpy as np
import pytest
import torch
from support.parts import (
    COPYING_MODES,
    check_pad,
    numpy_pad,
    padded_by_index,
    peak_bytes,
    random_shape,
    random_widths,
)
from support.strategies import FIXED_SIZE_DTYPES, same
from support.targets import HOST_TARGETS, HostTarget

from tensorfill import FillValueError, ShapeError, UnsupportedError, pad

copying_modes = pytest.mark.parametrize("mode", COPYING_MODES)
all_modes = pytest.mark.parametrize("mode", ["constant", *COPYING_MODES])


def options_for(mode, rank):
    """A different constant on each side."""
    pairs = [(-1 - axis, 5 + axis) for axis in range(rank)]
    return {"constant_values": pairs} if mode == "constant" else {}


@copying_modes
def test_every_small_size_and_width(mode):
    for size, before, after in itertools.product(range(1, 6), range(14), (0, 1, 4, 9, 40)):
        x = np.arange(size)
        assert same(pad(x, (before, after), mode), np.pad(x, (before, after), mode))


@all_modes
@pytest.mark.parametrize("place", HOST_TARGETS)
def test_any_view_of_any_dtype(place, mode):
    random = np.random.default_rng(list(place.encode()))
    with HOST_TARGETS[place]() as target:
        for dtype in FIXED_SIZE_DTYPES * 3:
            check_pad(target, random, mode, dtype)


@all_modes
def test_results_that_threads_share(mode):
    random = np.random.default_rng(1)
    for shape in (3, 130, 201), (60_001,), (2, 30_001), (2001, 5, 6), (200, 150, 3):
        check_pad(HostTarget(), random, mode, np.dtype("float32"), shape)
    x = np.arange(6, dtype="u1").reshape(2, 3)
    options = options_for(mode, 2) and {"constant_values": (8, 9)}
    assert same(pad(x, (300, 401), mode, **options), np.pad(x, (300, 401), mode, **options))


@all_modes
@pytest.mark.parametrize(
    "dtype",
    [object, "T", [("a", "O"), ("b", "i2")], np.dtype([("a", "u1"), ("b", "<i4")], align=True)],
)
def test_elements_that_are_not_bytes(mode, dtype):
    random = np.random.default_rng(2)
    for _ in range(8):
        shape = random_shape(random)
        x, widths = random.integers(0, 99, shape).astype(dtype), random_widths(random, shape, True)
        pairs = random.integers(100, 199, (len(shape), 2)).astype(dtype)
        actual = pad(x, widths, mode, **({"constant_values": pairs} if mode == "constant" else {}))
        assert actual.dtype == x.dtype
        assert actual.tolist() == padded_by_index(x, widths, mode, pairs).tolist()


@pytest.mark.parametrize(
    ("mode", "border"),
    [
        ("constant", cv2.BORDER_CONSTANT),
        ("edge", cv2.BORDER_REPLICATE),
        ("reflect", cv2.BORDER_REFLECT_101),
        ("symmetric", cv2.BORDER_REFLECT),
        ("wrap", cv2.BORDER_WRAP),
    ],
)
def test_opencv_borders(mode, border):
    random = np.random.default_rng(3)
    for dtype, channels in itertools.product(("uint8", "int16", "float32"), ((), (3,), (4,))):
        colour = (9, 8, 7, 6)[: channels[0]] if channels else 9
        for size in (1, 1), (2, 5), (40, 61):
            image = random.integers(0, 256, size + channels).astype(dtype)
            top, bottom, left, right = random.integers(0, 50, 4).tolist()
            expected = cv2.copyMakeBorder(image, top, bottom, left, right, border, value=colour)
            options = {"fill_value": colour} if mode == "constant" else {}
            assert same(pad(image, {0: (top, bottom), 1: (left, right)}, mode, **options), expected)


@pytest.mark.parametrize(
    "values",
    [7, (7,), (7, 8), [(7, 8)], [[7], [8]], [(1, 2), (3, 4)], np.int8([[1, 2], [3, 4]])],
    ids=str,
)
def test_spellings_of_constant_values(values):
    x = np.zeros((2, 3), "float32")
    expected = np.pad(x, ((1, 2), (2, 1)), constant_values=values)
    assert same(pad(x, ((1, 2), (2, 1)), constant_values=values), expected)
    assert same(pad(x, ((1, 2), (2, 1)), constant_values=torch.tensor(values)), expected)


def test_each_constant_is_exact():
    big = 2**63 + 1
    assert pad(np.uint64([1]), 1, constant_values=(big, 2.0)).tolist() == [big, 1, 2]
    assert same(pad(np.ones(1), 1, constant_values=(0.0, -0.0)), [0.0, 1, -0.0])
    assert pad(np.int8([1]), 1, constant_values=(-999, 999), cast="saturate").tolist()[::2] == [
        -128,
        127,
    ]


def test_constants_fill_an_empty_axis_and_what_a_crop_leaves():
    assert pad(np.zeros(0), (1, 2), constant_values=(7, 8)).tolist() == [7, 8, 8]
    assert pad([1, 2, 3], (-5, 4), constant_values=(7, 8)).tolist() == [8, 8]
    assert pad([1, 2, 3], (4, -5), constant_values=(7, 8)).tolist() == [7, 7]


@all_modes
def test_a_tensor_without_axes_is_copied(mode):
    x = np.array(3.0)
    result = pad(x, 2, mode, **({"constant_values": (1, 2)} if mode == "constant" else {}))
    assert same(result, x)
    assert not np.shares_memory(result, x)


def test_a_list_gets_a_dtype_that_suits_the_constants():
    assert pad(["a"], 1, fill_value="<pad>").tolist() == ["<pad>", "a", "<pad>"]
    assert pad(["a"], 1, constant_values=("<s>", "</s>")).tolist() == ["<s>", "a", "</s>"]
    assert same(pad(["a", "b"], 1, "edge"), np.array(["a", "a", "b", "b"]))
    assert same(pad([], 1, fill_value=-1), np.int64([-1, -1]))
    assert same(pad([], 1, constant_values=(0.5, 1)), [0.5, 1])


@all_modes
def test_masked_arrays_are_padded_only_if_nothing_is_masked(mode):
    assert same(pad(np.ma.array([1, 2], mask=False), 1, mode), np.pad([1, 2], 1, mode))
    with pytest.raises(UnsupportedError, match="filled"):
        pad(np.ma.array([1, 2], mask=[True, False]), 1, mode)
    out, options = np.ma.masked_all(4, int), options_for(mode, 1)
    pad([1, 2], 1, mode, out=out, **options)
    assert out.tolist() == np.pad([1, 2], 1, mode, **options).tolist()


@all_modes
@pytest.mark.parametrize("shift", [0, 3, 9])
def test_out_may_overlap_the_input(mode, shift):
    out, options = np.arange(400).reshape(20, 20), options_for(mode, 2)
    x = out[shift : shift + 11, shift : shift + 11]
    expected = np.pad(x, (4, 5), mode, **options)
    assert same(pad(x, (4, 5), mode, out=out, **options), expected)


def test_out_may_hold_the_constants():
    out = np.arange(4)
    assert pad([7, 8], 1, constant_values=(out[3, ...], out[0, ...]), out=out).tolist() == [
        3,
        7,
        8,
        0,
    ]


@all_modes
@pytest.mark.parametrize("widths", [2, ((0, 0), (0, 0), (1, -1), (-1, 2))], ids=["pad", "crop"])
def test_memory_order_is_kept(mode, widths):
    x = np.asfortranarray(np.random.default_rng(0).random((2, 3, 4, 5)))
    pairs = np.broadcast_to(widths, (4, 2)).tolist()
    for options in {}, options_for(mode, 4):
        expected, actual = numpy_pad(x, pairs, mode, **options), pad(x, widths, mode, **options)
        assert same(actual, expected)
        assert actual.flags.f_contiguous
        for tracked in False, True:
            tensor = torch.tensor(x, requires_grad=tracked)
            tensor = tensor.contiguous(memory_format=torch.channels_last)
            result = pad(tensor, widths, mode, **options)
            assert same(result.detach().numpy(), expected)
            assert result.is_contiguous(memory_format=torch.channels_last)
            assert result.requires_grad == tracked


@all_modes
@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float8_e4m3fn, torch.cfloat])
def test_torch_tensors(mode, dtype, tracked):
    random = np.random.default_rng(4)
    for _ in range(6):
        shape = random_shape(random)
        start, widths = random.integers(1, 9, shape), random_widths(random, shape, crops=True)
        x = torch.tensor(start, dtype=torch.float32, requires_grad=tracked).to(dtype)
        options = options_for(mode, len(shape))
        result = pad(x, widths, mode, **options)
        assert (result.dtype, result.requires_grad) == (dtype, tracked)
        assert result.tolist() == numpy_pad(start, widths, mode, **options).tolist()


@all_modes
def test_gradients(mode):
    x = torch.rand(2, 3, dtype=torch.float64, requires_grad=True)
    widths, options = ((5, 1), (-1, 4)), options_for(mode, 2)
    assert torch.autograd.gradcheck(lambda x: pad(x, widths, mode, **options), (x,))
    assert torch.autograd.gradcheck(
        lambda x: pad(x, widths, mode, out=x.new_empty(8, 6), **options), (x,)
    )


def test_constants_get_their_gradients():
    x = torch.rand(2, 3, dtype=torch.float64)
    values = torch.rand(2, 2, dtype=torch.float64, requires_grad=True)
    for spell in lambda v: v, lambda v: v[0], lambda v: v[0, 0], lambda v: (v[0, 0], 3):
        assert torch.autograd.gradcheck(
            lambda v, spell=spell: pad(x, (1, 2), constant_values=spell(v)), (values,)
        )


@pytest.mark.parametrize(
    ("error", "message", "widths", "options"),
    [
        (UnsupportedError, "give one of constant, edge", 1, {"mode": "mirror"}),
        (UnsupportedError, "give one of", 1, {"mode": "mean"}),
        (UnsupportedError, "give one of", 1, {"mode": None}),
        (UnsupportedError, "give one of", 1, {"mode": np.array(["edge", "wrap"])}),
        (UnsupportedError, "give one", 1, {"fill_value": 0, "constant_values": 0}),
        (UnsupportedError, "fill_value is for", 1, {"mode": "edge", "fill_value": 0}),
        (UnsupportedError, "constant_values is for", 1, {"mode": "wrap", "constant_values": 0}),
        (ShapeError, "axis 0 has no element", ((-2, 4), (1, 1)), {"mode": "edge"}),
        (ShapeError, "axis 0 twice", {0: 1, -2: 3}, {"mode": "edge"}),
        (ShapeError, "constant_values has shape", 1, {"constant_values": (1, 2, 3)}),
        (ShapeError, "constant_values", 1, {"constant_values": ((1, 2), 3)}),
        (FillValueError, "constant_values", 1, {"constant_values": ((1, 2), (3, 0.5))}),
    ],
)
def test_bad_input_writes_nothing(error, message, widths, options):
    out = np.full((4, 4), 9)
    with pytest.raises(error, match=message):
        pad(np.ones((2, 2), int), widths, out=out, **options)
    assert (out == 9).all()


@copying_modes
def test_an_empty_axis_cannot_be_extended(mode):
    for x in np.ones((2, 0)), torch.ones(2, 0), torch.ones(2, 0, requires_grad=True):
        with pytest.raises(ShapeError, match="axis 1 has no element"):
            pad(x, 1, mode)
        assert pad(x, {0: 1}, mode).shape == (4, 0)


@all_modes
def test_a_width_that_resizes_the_tensor_is_an_error(mode):
    x = torch.ones(1 << 16)

    class Resizing:
        def __index__(self):
            x.set_(torch.ones(2))
            return 1

    with pytest.raises(ShapeError, match="changed its shape"):
        pad(x, Resizing(), mode)


@pytest.mark.slow
@all_modes
@pytest.mark.parametrize(("shape", "width"), [((1000, 1000), 30), ((3,), 1 << 20), ((2, 2), 500)])
def test_no_temporary_grows_with_the_tensor(mode, shape, width):
    x, options = np.ones(shape, np.int8), options_for(mode, len(shape))
    out = pad(x, width, mode, **options)
    assert peak_bytes(lambda: pad(x, width, mode, out=out, **options)) < 1 << 15


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
@pytest.mark.parametrize("mode", ["constant", *COPYING_MODES])
def test_a_mode_may_be_any_kind_of_string(convert, mode):
    expected = np.pad([1, 2, 3], 2, mode).tolist()
    for given in (np.str_(mode), enum.StrEnum("Mode", [mode])[mode]):
        assert pad(convert([1, 2, 3]), 2, given).tolist() == expected
