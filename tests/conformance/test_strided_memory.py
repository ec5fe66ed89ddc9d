"""Fills and pads of any byte layout, on each instruction set and style of OpenCL kernel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import (
    FIXED_SIZE_DTYPES,
    Layout,
    as_bytes,
    broadcastable,
    layouts,
    random_array,
    random_bytes,
    same,
    seeds,
    shapes,
)

import tensorfill


def check_fill(target, layout, value, mask=None, seed=0, fill=tensorfill.fill):
    expected = random_bytes(layout.size, seed)
    memory = target.upload(expected)
    fill(target.view(memory, layout), value, **({} if mask is None else {"where": mask}))
    np.copyto(
        as_bytes(layout.over(expected)), as_bytes(value), where=True if mask is None else mask
    )
    assert same(target.download(memory), expected)


def padded_twin(source, widths, value):
    shape = [
        size + before + after for size, (before, after) in zip(source.shape, widths, strict=True)
    ]
    expected = np.empty(shape, source.dtype)
    as_bytes(expected)[...] = as_bytes(value)
    pairs = list(zip(source.shape, widths, strict=True))
    kept = source[(*(slice(max(-b, 0), size + min(a, 0)) for size, (b, a) in pairs), ...)]
    window = (slice(max(b, 0), max(b, 0) + n) for n, (b, _) in zip(kept.shape, widths, strict=True))
    as_bytes(expected)[(*window, ...)] = as_bytes(kept)
    return expected


@given(layouts(), seeds)
def test_fill_writes_the_view_and_nothing_else(target, layout, seed):
    check_fill(target, layout, random_array((), layout.dtype, seed), seed=seed + 1)


@given(layouts(), seeds, st.data())
def test_fill_broadcasts_its_value(target, layout, seed, data):
    value = random_array(data.draw(broadcastable(layout.shape)), layout.dtype, seed)
    check_fill(target, layout, value, seed=seed + 1)


@given(layouts(), seeds, st.sampled_from([0, 0.03, 0.5, 0.99, 1]), st.data())
def test_where_writes_selected_elements_only(target, layout, seed, density, data):
    mask = np.asarray(
        np.random.default_rng(seed).random(data.draw(broadcastable(layout.shape))) < density
    )
    if data.draw(st.booleans()):
        mask = np.asarray(np.flip(mask))
    value_shape = data.draw(st.one_of(st.just(()), broadcastable(layout.shape)))
    check_fill(target, layout, random_array(value_shape, layout.dtype, seed), mask, seed + 1)


@pytest.mark.parametrize("spelling", ["u1", "S3", "u4", "V16"])
def test_a_mask_whose_density_drifts(target, spelling):
    dtype, count = np.dtype(spelling), 20_011
    density = np.clip(0.5 + 0.6 * np.sin(np.arange(count) / 300), 0, 1)
    mask = np.random.default_rng(0).random(count) < density
    mask[5000:5200] = False
    layout = Layout(dtype, (count,), (dtype.itemsize,), 65, count * dtype.itemsize + 200)
    for shape in ((), (count,)):
        check_fill(target, layout, random_array(shape, dtype, 1), mask)


@given(layouts(), seeds, st.data())
def test_a_plan_writes_what_fill_does(target, layout, seed, data):
    value = random_array(data.draw(broadcastable(layout.shape)), layout.dtype, seed)
    check_fill(target, layout, value, fill=lambda x, v: tensorfill.prepare_fill(x, v).run())


@pytest.mark.parametrize("spelling", ["u1", "u2", "S3", "u4", "S12", "u8", "V16", "V64", "V100"])
def test_every_short_length_at_awkward_alignments(target, spelling):
    dtype = np.dtype(spelling)
    value = random_array((), dtype, 1)
    for count in range(400 // dtype.itemsize + 3):
        offset = 64 + count * 7 % 64
        size = offset + count * dtype.itemsize + 64
        check_fill(target, Layout(dtype, (count,), (dtype.itemsize,), offset, size), value)


@pytest.mark.parametrize(
    ("shape", "strides", "value_shape", "mask_shape"),
    [
        ((1_200_001,), (4,), (), None),
        ((400_001, 3), (12, 4), (3,), None),
        ((150_001, 3), (32, 4), (), None),
        ((701, 1500), (6100, 4), (1500,), None),
        ((3, 400_000), (1_600_004, 4), (3, 1), None),
        ((1_200_001,), (4,), (), (1_200_001,)),
        ((1001, 1100), (4400, 4), (), (1001, 1)),
    ],
)
def test_fills_that_are_split_up(target, shape, strides, value_shape, mask_shape):
    layout = Layout(np.dtype("u4"), shape, strides, 68, shape[0] * strides[0] + 200)
    mask = None if mask_shape is None else np.random.default_rng(0).random(mask_shape) < 0.5
    check_fill(target, layout, random_array(value_shape, layout.dtype, 1), mask)


@pytest.mark.parametrize("shape", [(5, 1024), (3, 70, 1301)])
def test_a_transposed_value_and_mask(target, shape):
    dtype = np.dtype("u4")
    layout = Layout(dtype, shape, np.empty(shape, dtype).strides, 68, 4 * np.prod(shape) + 200)
    value = np.asfortranarray(random_array((100, shape[-1]), dtype, 1))[: shape[-2]]
    mask = np.asfortranarray(random_bytes((100, shape[-1]), 2) < 128)[: shape[-2], ::-1]
    check_fill(target, layout, value)
    check_fill(target, layout, value[0, 0, ...], mask)


def test_the_gaps_between_fields_are_kept(target):
    dtype = np.dtype(
        {"names": ["a", "c"], "formats": ["u1", "<u2"], "offsets": [1, 5], "itemsize": 8}
    )
    layout = Layout(dtype, (5,), (8,), 0, 40)
    memory = target.upload(np.full(40, 9, np.uint8))
    tensorfill.fill(target.view(memory, layout), (1, 0x0302))
    assert target.download(memory).tolist() == [9, 1, 9, 9, 9, 2, 3, 9] * 5


def test_a_refused_value_writes_nothing(target):
    memory = target.upload(np.full(6, 9, np.uint8))
    with pytest.raises(tensorfill.FillValueError, match=r"fill_value\[2\] 256"):
        tensorfill.fill(
            target.view(memory, Layout(np.dtype("u1"), (2, 3), (3, 1), 0, 6)), [1, 2, 256]
        )
    assert target.download(memory).tolist() == [9] * 6


@given(shapes(), st.sampled_from(FIXED_SIZE_DTYPES), st.sampled_from("CF"), seeds, st.data())
def test_full(target, shape, dtype, order, seed, data):
    value = random_array(data.draw(broadcastable(shape)), dtype, seed)
    result = target.download(
        tensorfill.full(shape, value, dtype, order=order, device=target.device)
    )
    assert same(as_bytes(result), np.broadcast_to(as_bytes(value), shape))
    assert result.dtype == dtype
    assert result.flags[order]


@given(layouts(), seeds, st.data())
def test_pad(target, layout, seed, data):
    width = st.one_of(st.integers(0, 3), st.integers(-2, 20 if len(layout.shape) < 3 else 1))
    widths = [data.draw(st.tuples(width, width)) for _ in layout.shape]
    widths = [
        pair if size + min(pair[0], 0) + min(pair[1], 0) >= 0 else (0, 1)
        for size, pair in zip(layout.shape, widths, strict=True)
    ]
    shape = tuple(size + sum(pair) for size, pair in zip(layout.shape, widths, strict=True))
    value = random_array(
        data.draw(st.one_of(st.just(()), broadcastable(shape))), layout.dtype, seed
    )
    source = random_bytes(layout.size, seed + 1)
    expected = padded_twin(layout.over(source), widths, value)
    x = target.view(target.upload(source), layout)
    if data.draw(st.booleans()):
        assert same(target.download(tensorfill.pad(x, widths, fill_value=value)), expected)
        return
    out_layout = data.draw(layouts(layout.dtype, shape))
    around = random_bytes(out_layout.size, seed + 2)
    memory = target.upload(around)
    out = target.view(memory, out_layout)
    assert tensorfill.pad(x, widths, fill_value=value, out=out) is out
    as_bytes(out_layout.over(around))[...] = as_bytes(expected)
    assert same(target.download(memory), around)


@pytest.mark.parametrize(
    ("shape", "widths", "value_shape"),
    [
        ((1_000_003,), [(70_001, 5)], ()),
        ((3,), [(600_000, 600_001)], ()),
        ((301, 400, 3), [(11, 12), (5, 0), (0, 0)], (3,)),
        ((3, 301, 400), [(0, 0), (11, 12), (5, 1)], (3, 1, 1)),
        ((50_001, 3), [(1, 0), (1, 2)], ()),
        ((300, 1500), [(7, 7), (0, 0)], (1500,)),
    ],
)
def test_pads_that_are_split_up(target, shape, widths, value_shape):
    dtype = np.dtype("u4")
    source, value = random_array(shape, dtype, 0), random_array(value_shape, dtype, 1)
    memory = target.upload(source.reshape(-1).view("u1"))
    x = target.view(memory, Layout(dtype, shape, source.strides, 0, source.nbytes))
    actual = target.download(tensorfill.pad(x, widths, fill_value=value))
    assert same(actual, padded_twin(source, widths, value))
