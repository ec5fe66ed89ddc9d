"""The pad modes, the fills of a part and `causal_mask`, composed from OpenCL's fills and copies."""

import numpy as np
import pyopencl.array as cla
import pytest
from support.opencl import OpenCLTarget
from support.parts import COPYING_MODES, PARTS, check_pad, check_part, numpy_pad
from support.strategies import same

import tensorfill

pytestmark = [pytest.mark.drivers, pytest.mark.slow]

DTYPES = [np.dtype(name) for name in ("uint8", "float8_e4m3fn", "float16", "int32", "complex128")]


@pytest.mark.parametrize("name", PARTS)
def test_parts_of_any_view(queue, name):
    random = np.random.default_rng(0)
    for dtype in DTYPES * 6:
        check_part(OpenCLTarget(queue), random, name, dtype)


@pytest.mark.parametrize("mode", ["constant", *COPYING_MODES])
def test_padding_any_view(queue, mode):
    random = np.random.default_rng(0)
    for dtype in DTYPES * 4:
        check_pad(OpenCLTarget(queue), random, mode, dtype)


@pytest.mark.parametrize("widths", [((1, 2), (3, 0)), ((-1, 2), (3, -1))])
def test_fortran_order_is_kept(queue, widths):
    x = np.asfortranarray(np.arange(20, dtype="f4").reshape(4, 5))
    result = tensorfill.pad(cla.to_device(queue, x), widths, "reflect")
    assert result.flags.f_contiguous
    assert same(result.get(), numpy_pad(x, widths, "reflect"))


def test_out_may_overlap_the_input(queue):
    out = cla.to_device(queue, np.arange(20))
    tensorfill.pad(out[:11], (4, 5), "symmetric", out=out)
    assert same(out.get(), np.pad(np.arange(11), (4, 5), "symmetric"))


def test_indices_and_lengths_on_the_device_are_checked(queue):
    x, numbers = cla.to_device(queue, np.ones((2, 3), "i4")), cla.to_device(queue, np.int32([1, 4]))
    for call in tensorfill.fill_at, tensorfill.fill_padding:
        with pytest.raises(tensorfill.ShapeError, match="4"):
            call(x, numbers, 7)
    assert (x.get() == 1).all()
    assert tensorfill.fill_at(x, numbers[:1], 7).get().tolist() == [[1, 1, 1], [7, 7, 7]]


def test_causal_mask(queue):
    mask = tensorfill.causal_mask(5, 9, "float16", window=3, keep=0, pad="-inf", device=queue)
    assert same(mask.get(), tensorfill.causal_mask(5, 9, "float16", window=3, keep=0, pad="-inf"))
