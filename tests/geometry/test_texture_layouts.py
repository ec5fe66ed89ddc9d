"""texture.size, encode and decode beside TF.js's recordings and a NumPy twin."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.strategies import as_bytes, layouts, random_array, random_bytes, same, seeds
from support.targets import HOST_TARGETS
from support.textures import LAYOUTS, RECORDED, counting, encode_twin, recorded_cases

import tensorfill
from tensorfill import ShapeError, UnsupportedError, texture


@pytest.fixture(params=HOST_TARGETS)
def instruction_set(request):
    with HOST_TARGETS[request.param]():
        yield


def test_texels_equal_the_recordings():
    cases = list(recorded_cases())
    assert len(cases) == 204
    for layout, x, size, texels in cases:
        assert same(texture.encode(x, layout=layout, size=size), texels.astype(x.dtype))
        assert same(texture.decode(texels, x.shape, layout=layout), x.astype("float32"))


@pytest.mark.parametrize(("group", "layout"), [("repacked", "packed"), ("dense", "dense")])
def test_sizes_equal_those_of_recorded_results(group, layout):
    for case in (case for case in RECORDED[group] if not case.get("custom")):
        options = {"layout": layout, "max_size": case["max"]}
        assert texture.size(case["shape"], **options) == (case["width"], case["height"])
        texels = texture.encode(counting(case["shape"]), **options)
        assert texels.shape == (case["height"], case["width"], 4)


@pytest.mark.parametrize("layout", ["packed", "unpacked"])
def test_sizes_of_large_shapes_equal_the_recordings(layout):
    for case in RECORDED["sizes"]:
        width, height = case[layout]
        if layout in case["too_big"]:
            with pytest.raises(ShapeError, match=f"{width} x {height} .* {case['max']}"):
                texture.size(case["shape"], layout=layout, max_size=case["max"])
        else:
            actual = texture.size(case["shape"], layout=layout, max_size=case["max"])
            assert actual == (width, height)


@settings(max_examples=60)
@given(layouts(), st.sampled_from(LAYOUTS), st.sampled_from([128, 16384]), seeds)
def test_any_view_round_trips(instruction_set, view, layout, max_size, seed):
    x = view.over(random_bytes(view.size, seed))
    texels = texture.encode(x, layout=layout, max_size=max_size)
    size = texture.size(x.shape, layout=layout, max_size=max_size)
    assert same(texels, encode_twin(x, layout, size))
    result = texture.decode(texels, x.shape, layout=layout)
    assert result.dtype == x.dtype
    assert same(as_bytes(result), as_bytes(x))
    assert not np.shares_memory(result, texels)


@pytest.mark.parametrize(
    ("shape", "dtype", "axes"),
    [
        ((301, 1001), "u4", (0, 1)),
        ((301, 1001), "u4", (1, 0)),
        ((3, 200_001), "u2", (0, 1)),
        ((400_003,), "u1", (0,)),
        ((3, 50, 301, 3), "u4", (0, 1, 2, 3)),
        ((7, 5, 33, 130), "u8", (1, 0, 2, 3)),
        ((9001, 3, 3), "S3", (0, 2, 1)),
    ],
)
def test_tensors_that_are_split_among_threads(instruction_set, shape, dtype, axes):
    x = random_array(shape, np.dtype(dtype), 0).transpose(axes)
    texels = texture.encode(x)
    assert same(texels, encode_twin(x, "packed", texture.size(x.shape)))
    assert same(texture.decode(texels, x.shape), x)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_recycled_memory_does_not_show_in_unused_lanes(layout):
    x = counting((3, 5))
    tensorfill.full((1200, 1000, 1 if layout == "unpacked" else 4), 7, "float32")
    assert same(
        texture.encode(x, layout=layout, size=(1000, 1200)), encode_twin(x, layout, (1000, 1200))
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_high_ranks_expanded_axes_and_strided_texels(layout):
    x = np.broadcast_to(counting((2, 1, 1, 3)), (1,) * 59 + (2, 2, 2, 5, 3))
    texels = texture.encode(x, layout=layout)
    assert same(texels, encode_twin(x, layout, texture.size(x.shape, layout=layout)))
    assert same(texture.decode(np.asfortranarray(texels), x.shape, layout=layout), x)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_empty_tensor_has_no_texels(layout):
    assert texture.size((3, 0, 2), layout=layout) == (0, 0)
    texels = texture.encode(np.ones((3, 0, 2), "int8"), layout=layout)
    assert same(texture.decode(texels, (3, 0, 2), layout=layout), np.ones((3, 0, 2), "int8"))


def test_other_kinds_of_input_are_read():
    expected = np.array([[[1, 2, 0, 0], [3, 0, 0, 0]]], "uint8")
    assert same(texture.encode(b"\1\2\3"), expected)
    assert same(texture.encode([1, 2, 3]), expected.astype("int64"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: texture.size((9, 9), max_size=4), ShapeError, "5 x 5 .* limit is 4 x 4"),
        (lambda: texture.size(2**40, layout="dense"), ShapeError, "limit is 16384"),
        (lambda: texture.size((2, -1)), ShapeError, "zero or more"),
        (lambda: texture.size(3, max_size=0), ShapeError, "at least 1"),
        (lambda: texture.size(3, layout="tiled"), ShapeError, "'tiled'.*'packed'"),
        (lambda: texture.encode(np.ones((3, 3)), size=(3, 1)), ShapeError, "3 texels.* takes 4"),
        (lambda: texture.encode([1], size=(-2, -2)), ShapeError, "neither negative"),
        (lambda: texture.encode([1], size=4), ShapeError, r"\(width, height\)"),
        (lambda: texture.encode([1], size=(2**40, 2**40)), ShapeError, "limit of 2"),
        (lambda: texture.encode(np.array([None])), UnsupportedError, "object; it takes"),
        (lambda: texture.decode(np.ones((1, 3, 4)), (3, 3)), ShapeError, "3 texels.* takes 4"),
        (lambda: texture.decode(np.ones((4, 4, 1)), 2), ShapeError, r"width, 4\]"),
        (lambda: texture.decode(np.ones(16), 2, layout="unpacked"), ShapeError, r"width, 1\]"),
    ],
)
def test_bad_input_names_the_limit(call, error, message):
    with pytest.raises(error, match=message):
        call()
