import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.recordings import onnx_cases
from support.strategies import layouts, same

import tensorfill
from tensorfill import FillValueError, ShapeError, _native, full, full_like
from tensorfill._geometry.shapes import check_shape


@pytest.mark.parametrize(
    "shape",
    [
        *(
            (2, 3),
            [2, 3],
            range(2, 4),
            np.uint8([2, 3]),
            torch.tensor([[2, 3]]),
            torch.Size([2, 3]),
        ),
        (np.int8(2), torch.tensor([3])),
        [np.array(2), 3],
    ],
    ids=repr,
)
def test_shapes(shape):
    assert same(full(shape, 1), np.ones((2, 3), np.int64))


def test_edge_shapes():
    assert [full(shape, 1).shape for shape in ((), 0, np.int64(2), torch.tensor(2))] == [
        (),
        (0,),
        (2,),
        (2,),
    ]
    assert full((1,) * 64, 1).ndim == 64
    assert full((0, 2**40), 1).size == 0


@pytest.mark.parametrize(
    "shape",
    [
        *(
            (2.32, 2),
            2.0,
            -1,
            (3, -1),
            True,
            None,
            "3",
            b"3",
            {2},
            [[2, 3]],
            (1,) * 65,
            range(10**9),
        ),
        *(2**63, (2**32, 2**32), (2**61,), (0, 2**64), np.float32([2]), (torch.tensor([2, 3]),)),
    ],
    ids=repr,
)
def test_bad_shapes(shape):
    with pytest.raises(ShapeError):
        full(shape, 1.0)


@given(
    st.lists(st.one_of(st.integers(-1, 4), st.integers(0, 66).map(lambda n: 2**n))),
    st.integers(0, 20),
)
def test_the_fast_reader_of_shapes_equals_the_general_one(sizes, itemsize):
    try:
        expected = check_shape(tuple(sizes), itemsize)
    except ShapeError:
        expected = None
    assert _native.try_shape(sizes, itemsize) == expected


@pytest.mark.parametrize("like", ["numpy", "torch"])
@pytest.mark.parametrize("value", [0, 1])
def test_a_size_that_cannot_be_allocated(like, value):
    with pytest.raises(MemoryError):
        full(2**60, value, "uint8", like=like)
    assert np._core.multiarray.get_handler_name() == "default_allocator"


@given(layouts(np.dtype("f4")), st.sampled_from("KACF"))
def test_full_like_keeps_the_memory_order(layout, order):
    x = layout.over(np.zeros(layout.size, np.uint8))
    actual, expected = full_like(x, 2, order=order), np.full_like(x, 2, order=order)
    assert same(actual, expected)
    assert actual.flags.owndata
    if x.size and (order != "A" or x.flags.forc):
        moving = np.array(x.shape) > 1
        assert (
            np.array(actual.strides)[moving].tolist() == np.array(expected.strides)[moving].tolist()
        )


def test_full_like_overrides():
    assert same(full_like([[1, 2]], 7), np.array([[7, 7]]))
    assert same(full_like(np.ones((2, 3)).T, [1, 2], "u1", shape=2), np.uint8([1, 2]))
    assert same(full_like(bytearray(2), 7), np.uint8([7, 7]))


def test_reported_faults():
    integers = np.arange(3)
    for bad in (np.nan, 2.5):
        with pytest.raises(FillValueError):
            full_like(integers, bad)
    assert full_like(integers, 2.5, cast="truncate").tolist() == [2] * 3
    assert full_like(integers, 2**63 - 1).tolist() == [2**63 - 1] * 3
    for size in (1, 4, 1000):
        for value, dtype in (
            (-1, "u1"),
            (np.int64(-1), "u1"),
            (-1e9, "f2"),
            (1000, "float8_e4m3fn"),
        ):
            with pytest.raises(FillValueError):
                full(size, value, dtype)
    assert full(2, tensorfill.LOWEST, "float16").tolist() == [-65504] * 2
    assert tensorfill.fill(np.zeros((1, 2, 3)), [1, 2, 3]).tolist() == [[[1, 2, 3]] * 2]


def test_a_value_must_broadcast():
    with pytest.raises(ShapeError, match=r"\(2,\), which does not broadcast to \(2, 3\)"):
        full((2, 3), [1, 2])


def test_onnx_constant_of_shape():
    from onnx.numpy_helper import to_array

    cases = onnx_cases("constantofshape", "ConstantOfShape")
    assert len(cases) == 3
    for _, attributes, inputs, output in cases:
        assert same(full(inputs["x"], to_array(attributes["value"])), output)


def test_unknown_kinds_and_devices():
    with pytest.raises(tensorfill.UnsupportedError, match=r"'numpy', .*'torch'"):
        full(2, 1, like="tensorflow")
    with pytest.raises(tensorfill.DeviceError, match="'abacus' is unknown"):
        full(2, 1, device="abacus")
    with pytest.raises(tensorfill.DeviceError, match="cuda:99"):
        full(2, 1, device="cuda:99")
    with pytest.raises(tensorfill.UnsupportedError, match="leave one of them out"):
        full(2, 1, like="numpy", device="meta")
    with pytest.raises(ShapeError, match="'C' or 'F'"):
        full(2, 1, order="K")
