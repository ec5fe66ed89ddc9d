"""What the GL back end stores, beside the recordings and the NumPy twin."""

import copy
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.opengl import make_texture, read_texels
from support.strategies import broadcastable, layouts, random_array, same, seeds, shapes
from support.textures import LAYOUTS, RECORDED, counting, dirty_texels, encode_twin, recorded_cases

import tensorfill
from tensorfill import (
    DeviceError,
    FillValueError,
    ShapeError,
    UnsupportedError,
    gl,
    paddle,
    texture,
)
from tensorfill._backends.gl import contexts, passes, programs

pytestmark = [pytest.mark.drivers, pytest.mark.slow]

DTYPES = [np.dtype(name) for name in ("float32", "float16", "int32", "uint8", "bool")]
any_layout, any_dtype = st.sampled_from(LAYOUTS), st.sampled_from(DTYPES)


@pytest.fixture
def context(shared_context):
    return shared_context


def random_tensor(shape, dtype, seed):
    """Any bits but NaN's, whose payload a shader need not keep."""
    x = random_array(shape, np.dtype("u1") if dtype.kind == "b" else dtype, seed)
    if dtype.kind == "f":
        x[np.isnan(x)] = -np.inf
    return np.asarray(x > 127) if dtype.kind == "b" else x


def check_holds(tensor, x, layout):
    """Both what it reads as and every lane that is stored."""
    assert (tensor.shape, tensor.dtype, tensor.layout) == (x.shape, x.dtype, layout)
    assert same(tensor.numpy(), x)
    stored = read_texels(tensor.texture)
    assert same(stored, encode_twin(x.astype(stored.dtype), layout, tensor.texture.size))


def specials(dtype):
    if dtype == "int32":
        return np.array([-(2**31), 2**31 - 1, 2**24 + 1, -1, 7], dtype)
    limits = np.finfo(dtype)
    values = [-0.0, np.inf, -np.inf, limits.smallest_subnormal, limits.tiny, limits.max, np.nan]
    return np.array(values, dtype)


def test_conversions_equal_the_recordings(context):
    for layout, x, _, texels in recorded_cases():
        for old in LAYOUTS:
            source = make_texture(context, texture.encode(x, layout=old, max_size=64))
            stored = read_texels(gl.wrap(source, x.shape, layout=old).to(layout).texture).ravel()
            source.release()
            # Some were recorded at a small size limit. Only the tail of zeros differs then.
            assert same(np.trim_zeros(stored, "b"), np.trim_zeros(texels.ravel(), "b"))


@settings(max_examples=150)
@given(shapes(), any_dtype, any_layout, any_layout, seeds)
def test_upload_and_conversion(context, shape, dtype, old, new, seed):
    x = random_tensor(shape, dtype, seed)
    uploaded = gl.upload(x, layout=old, device=context)
    converted = uploaded.to(new)
    check_holds(uploaded, x, old)
    check_holds(converted, x, new)
    assert converted.texture.size == (texture.size(shape, layout=new) if x.size else (1, 1))
    assert converted.texture.dtype == {"float16": "f2", "int32": "i4"}.get(dtype.name, "f4")


@settings(max_examples=200)
@given(shapes(), any_dtype, any_layout, seeds)
@pytest.mark.usefixtures("either_route")
def test_fill_leaves_unused_lanes_zero(context, shape, dtype, layout, seed):
    x = gl.upload(np.zeros(shape, dtype), layout=layout, device=context)
    x.texture.write(np.ones_like(read_texels(x.texture)))
    value = random_tensor((), dtype, seed)
    check_holds(tensorfill.fill(x, value), np.broadcast_to(value, shape), layout)


@settings(max_examples=40)
@given(st.sampled_from(["<f4", ">i4", ">f2"]).flatmap(lambda name: layouts(np.dtype(name))), seeds)
def test_upload_keeps_the_bits_of_any_view(context, view, seed):
    x = view.over(random_array((view.size,), np.dtype("u1"), seed))
    expected = x if x.dtype.isnative else x.byteswap().view(x.dtype.newbyteorder("="))
    assert same(gl.upload(x, device=context).numpy(), expected)


@settings(max_examples=200)
@given(shapes(), any_dtype, any_layout, st.integers(1, 40), seeds, st.data())
@pytest.mark.usefixtures("either_route")
def test_a_wrapped_texture_of_any_size(context, shape, dtype, layout, width, seed, data):
    dtype = np.dtype("uint8") if dtype.kind == "b" else dtype
    x = random_tensor(shape, dtype, seed)
    needed = np.prod(texture.size(shape, layout=layout))
    size = width, int(needed // width + 2)
    raw = make_texture(context, dirty_texels(x, layout, size))
    wrapped = gl.wrap(raw, shape, layout=layout)
    assert same(wrapped.numpy(), x)
    new = data.draw(any_layout)
    check_holds(wrapped.to(new), x, new)

    value_shape = data.draw(st.one_of(st.just(()), broadcastable(shape)))
    value = random_tensor(value_shape, dtype, seed + 1)
    assert tensorfill.fill(wrapped, value) is wrapped
    check_holds(wrapped, np.broadcast_to(value, shape), layout)
    raw.release()


@pytest.mark.parametrize("shape", [(3, 3), (4, 4), (9, 3, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.usefixtures("either_route")
def test_fills_keep_special_values(context, layout, dtype, shape):
    target = gl.upload(np.ones(shape, dtype), layout=layout, device=context)
    signalling = np.array(0x7C01 if dtype == "float16" else 0x7F800001, f"u{target.dtype.itemsize}")
    for value in (*specials(dtype), signalling.view(dtype)):
        tensorfill.fill(target, value)
        check_holds(target, np.broadcast_to(value, shape), layout)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_conversions_keep_special_values(context, dtype):
    x = specials(dtype)
    # A half's NaN stays NaN, with a payload that the driver chooses.
    exact = slice(-1 if dtype == "float16" else None)
    for old in LAYOUTS:
        for new in LAYOUTS:
            result = gl.upload(x, layout=old, device=context).to(new).numpy()
            assert same(result[exact], x[exact])
            assert np.isnan(result[-1]) == np.isnan(x[-1])


def test_recorded_special_bits_survive_the_encoder(context):
    (case,) = RECORDED["special"]
    x = np.array(case["input_bits"], "u4").view("f4")
    result = gl.upload(x, layout="dense", device=context).to("packed").numpy()
    assert result.view("u4").tolist() == case["stored_bits"]


def test_a_driver_that_flushes_subnormals_is_bypassed(monkeypatch):
    def flushing(program, dialect, emit=programs.emit):
        vertex, fragment = emit(program, dialect)
        flush = "result = mix(result, vec4(0), lessThan(abs(result), vec4(1e-37)));"
        return vertex, fragment.replace("main()", "run()") + f"void main() {{ run(); {flush} }}"

    def on_a_new_context():
        x = tensorfill.full((9, 3, 3), 1e-40, device="gl")
        return x.numpy(), x.to("dense").numpy(), passes.convert_is_exact(x._context, "f4")

    monkeypatch.setattr(programs, "emit", flushing)
    with ThreadPoolExecutor(1) as pool:
        filled, converted, is_trusted = pool.submit(on_a_new_context).result()
    assert not is_trusted
    assert same(filled, np.full((9, 3, 3), 1e-40, "float32"))
    assert same(converted, filled)


@pytest.mark.parametrize("is_staged", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_byte_comes_out_as_its_float(context, layout, is_staged, monkeypatch):
    monkeypatch.setattr(contexts.find_context(context), "is_software", not is_staged)
    x = np.arange(256, dtype="uint8")
    check_holds(gl.upload(x, layout=layout, device=context), x, layout)
    check_holds(gl.upload(x.view(bool), layout=layout, device=context), x != 0, layout)
    raw = make_texture(context, encode_twin(x[:3], layout, (3, 1)))
    for value in x:
        tensorfill.fill(gl.wrap(raw, 3, layout=layout), value)
        assert same(read_texels(raw), encode_twin(np.full(3, value), layout, (3, 1)))


@pytest.mark.usefixtures("either_route")
def test_a_fill_of_several_bands(context):
    for shape in ((1025, 1027), (3, 700, 601)):
        check_holds(
            tensorfill.full(shape, 1.5, device=context), np.full(shape, 1.5, "f4"), "packed"
        )


def test_indices_are_exact_past_2_to_the_24(context):
    x = np.arange(3 * 2401 * 2403, dtype="int32").reshape(3, 2401, 2403)
    assert x.size > 2**24
    packed = gl.upload(x, layout="dense", device=context).to("packed")
    assert np.array_equal(read_texels(packed.texture), texture.encode(x))
    assert np.array_equal(read_texels(packed.to("unpacked").texture).ravel(), x.ravel())


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (7, np.float32(7)),
        (0.1, np.float32(0.1)),
        (Fraction(1, 3), np.float32(1 / 3)),
        (np.float64(2), np.float32(2)),
        (True, np.True_),
        (np.True_, np.True_),
        ([1, 2, 3], np.float32([1, 2, 3])),
    ],
)
def test_a_number_gives_float32_and_a_bool_bool(context, value, expected):
    result = tensorfill.full((3, 3), value, device=context)
    check_holds(result, np.broadcast_to(expected, (3, 3)), "packed")


def test_strings_stay_on_the_cpu():
    assert same(tensorfill.full(2, "cat", device="gl"), ["cat", "cat"])
    assert same(tensorfill.full(2, b"cat", device="gl"), [b"cat", b"cat"])
    assert same(tensorfill.full(2, 12, "U2", device="gl"), ["12", "12"])
    assert same(tensorfill.full(2, "-7", "int32", device="gl").numpy(), np.int32([-7, -7]))


def test_results_follow_a_texture_input(context):
    x = gl.upload(counting((5, 3), "int32"), layout="dense", device=context)
    check_holds(tensorfill.full_like(x, 2**24 + 1), np.full((5, 3), 2**24 + 1, "int32"), "dense")
    check_holds(tensorfill.full_like(x, 1, "bool", shape=2), np.ones(2, bool), "dense")
    check_holds(tensorfill.full(2, 3, like=x), np.full(2, 3, "float32"), "dense")
    assert same(tensorfill.full_like(x, 4, device="cpu"), np.full((5, 3), 4, "int32"))
    moved = tensorfill.full_like(np.ones((2, 3), "float16").T, 2, device=context)
    check_holds(moved, np.full((3, 2), 2, "float16"), "packed")
    assert same(np.asarray(x, "float64"), counting((5, 3), "float64"))
    assert same(texture.encode(x), texture.encode(counting((5, 3), "int32")))


def test_paddle_operators(context):
    x = paddle.fill_constant(shape=[5, 3], str_value="2147483647", dtype=2, device=context)
    check_holds(x, np.full((5, 3), 2**31 - 1, "int32"), "packed")
    result = paddle.fill_constant_batch_size_like(x, shape=[-1, 2], value=2.9, dtype=20)
    check_holds(result, np.full((5, 2), 2, "uint8"), "packed")
    on_host = paddle.fill_constant(shape=[2], value=1.5, force_cpu=True, device="gl")
    assert same(on_host, np.float32([1.5, 1.5]))


def test_a_plan_writes_only_when_it_runs(context):
    x = gl.upload(counting((3, 5)), device=context)
    plan = tensorfill.prepare_fill(x, "-inf")
    check_holds(x, counting((3, 5)), "packed")
    assert plan.run() is None
    check_holds(x, np.full((3, 5), -np.inf, "float32"), "packed")
    x.release()
    with pytest.raises(DeviceError, match="released"):
        plan.run()


def test_bytes_that_the_caller_spoiled_are_not_read(context):
    x = tensorfill.full((2, 2), 1, "uint8", device=context)
    x.texture.write(np.float32([1, 1, 300, 1]))
    with pytest.raises(FillValueError, match=r"element\[1, 0\].*300.* outside uint8"):
        x.numpy()


def test_the_device_and_kernels_are_listed():
    assert [device.name for device in tensorfill.devices() if device.backend == "gl"] == ["gl"]
    fill = next(k for k in tensorfill.kernels() if (k.backend, k.primitive) == ("gl", "fill"))
    assert (fill.dtypes, fill.layouts) == (tuple(map(str, DTYPES)), LAYOUTS)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: tensorfill.fill(x, 256), FillValueError, r"\[0, 255\]"),
        (lambda x: tensorfill.fill(x, [1, 2]), ShapeError, "does not broadcast"),
        (lambda x: tensorfill.fill(x, 1, where=True), UnsupportedError, "no masked_fill .* gl"),
        (lambda x: tensorfill.pad(x, 1), UnsupportedError, "no pad kernel for gl"),
        (lambda x: tensorfill.pad_batch([[1]], like=x), UnsupportedError, "no pad_batch .* gl"),
        (lambda x: tensorfill.prepare_fill(x, 1, compile_context=1), UnsupportedError, "OpenCL"),
        (lambda x: tensorfill.full_like(x, 1, "float64"), UnsupportedError, "float64.*float16"),
        (lambda x: tensorfill.full(2, 1j, device="gl"), FillValueError, "imaginary"),
        (lambda x: tensorfill.full(2, 1, device="gl:1"), DeviceError, "'gl' or a moderngl"),
        (lambda x: tensorfill.full_like(x, 1, shape=(2**20, 2**20)), ShapeError, r"limit is \d+"),
        (lambda x: gl.upload(np.ones(2, "int64")), UnsupportedError, "int64; it takes float32"),
        (lambda x: gl.upload(np.ones(2, "f4"), device="cpu"), DeviceError, "no GL device"),
        (lambda x: x.to("tiled"), ShapeError, "'packed'"),
        (lambda x: gl.wrap(x, 2, layout="dense"), UnsupportedError, "not a moderngl.Texture"),
        (lambda x: gl.wrap(x.texture, 17, layout="dense"), ShapeError, "4 texels.* takes 5"),
        (lambda x: gl.wrap(x.texture, 2, layout="unpacked"), ShapeError, "4 channels.* takes 1"),
        (copy.copy, UnsupportedError, r"\.numpy\(\)"),
    ],
)
def test_bad_input_names_the_limit_and_writes_nothing(context, call, error, message):
    x = gl.upload(counting((3, 3), "uint8"), device=context)
    with pytest.raises(error, match=message):
        call(x)
    check_holds(x, counting((3, 3), "uint8"), "packed")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda context: context.texture((2, 2), 1, dtype="u2"), "format is u2.*f4, f2, i4, f1"),
        (lambda context: context.depth_texture((2, 2)), "format is depth"),
        (lambda context: context.texture((2, 2), 1, samples=4), "format is multisample"),
        (
            lambda context: context.texture((2, 2), 1, dtype="f4", internal_format=0x8229),
            "internal_format",
        ),
    ],
)
def test_other_formats_cannot_be_wrapped(context, make, message):
    with pytest.raises(UnsupportedError, match=message):
        gl.wrap(make(context), 2, layout="unpacked")


@pytest.mark.parametrize(
    "value",
    [
        2**24 + 1,
        [0.5, -(2**24) - 1],
        np.array([1, 2**24 + 1], "i4"),
        np.array([1, 2**24 + 1], object),
        [2**70, 2**24 + 1],
    ],
)
def test_the_default_dtype_changes_no_integer(context, value):
    with pytest.raises(tensorfill.FillValueError, match=r"16777217 would change.*give a dtype"):
        tensorfill.full(2, value, device=context)
    stored = tensorfill.full(2, [2**24, 0.1], device=context).numpy()
    assert stored.tobytes() == np.array([2**24, 0.1], "f4").tobytes()
