"""The WebGL shaders and the ES module in headless Chromium, beside live TF.js.

A missing browser is a failure.
"""

from pathlib import Path

import numpy as np
import pytest
from support.strategies import same
from support.textures import PROGRAMS, channels, counting, lanes_of, shader_cases

from benchmarks.webgl import (
    chromium,
    describe_pass,
    from_base64,
    tfjs_page,
    to_base64,
)
from tensorfill import texture

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

SHAPES = [(5,), (3, 3), (2, 3, 5), (2, 4, 6), (3, 2, 7, 1), (2, 2, 2, 3, 3), (37, 65)]

RUN = """({pass, source, sourceSize, isBytes}) => {
  const texels = source && (isBytes ? fromBase64(source) : floatsFrom(source));
  const stale = new Float32Array(4 * pass.size[0] * pass.size[1]).fill(9);
  window.written = makeTexture(pass.size, stale);
  runPass(pass, source && makeTexture(sourceSize, texels), window.written);
  return readTexture(window.written, pass.size);
}"""
# What TF.js stores for the values after an upload, and after each of its own conversions.
TFJS = """({values, shape, isBytes}) => tf.tidy(() => {
  const data = () => isBytes ? fromBase64(values) : floatsFrom(values);
  const read = ({texture, size}) => ({size, texels: readTexture(texture, size)});
  const packed = encodeWithTfjs(data(), shape, true);
  if (isBytes) return {bytes_to_packed: read(packed)};
  const unpacked = encodeWithTfjs(data(), shape, false);
  const toDense = ({tensor}) => {
    const {texture, texShape} = tensor.dataToGPU();
    return read({texture, size: [texShape[1], texShape[0]]});
  };
  return {
    dense_to_packed: read(packed),
    dense_to_unpacked: read(unpacked),
    unpacked_to_packed: read(textureOf(backend.packTensor(unpacked.tensor))),
    packed_to_unpacked: read(textureOf(backend.unpackTensor(packed.tensor))),
    packed_to_dense: toDense(packed),
    unpacked_to_dense: toDense(unpacked),
    fill_unpacked: read(textureOf(tf.fill(shape, -2.5))),
  };
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


class Page:
    def __init__(self, browser, version):
        page = tfjs_page(browser, version)
        page.add_script_tag(path=Path(__file__).with_name("module_checks.js"))
        self.evaluate, self.version = page.evaluate, version
        self.dialect = f"webgl{version}"

    def run(self, name, uniforms, size, source=None):
        """WebGL1 has only RGBA float textures, so unpacked texels are widened on the way."""
        job = {"pass": describe_pass(texture.shader(name, dialect=self.dialect), uniforms, size)}
        if source is not None:
            rgba = np.pad(source, [(0, 0), (0, 0), (0, 4 - source.shape[2])], constant_values=9)
            job |= {"source": to_base64(rgba), "isBytes": source.dtype == "uint8"}
            job |= {"sourceSize": source.shape[1::-1]}
        texels = from_base64(self.evaluate(RUN, {"source": None, **job}))
        return texels.reshape(size[1], size[0], 4)[..., : channels(name.split("_")[-1])]

    def run_on(self, name, x, size):
        shader, old = texture.shader(name, dialect=self.dialect), name.split("_")[0]
        if old == "fill":
            return self.run(name, shader.uniforms(x.shape, size=size, fill_value=-2.5), size)
        source = texture.encode(x, layout="dense" if old == "bytes" else old)
        uniforms = shader.uniforms(x.shape, size=size, source_size=source.shape[1::-1])
        return self.run(name, uniforms, size, source)


@pytest.fixture(scope="module", params=[1, 2], ids=["webgl1", "webgl2"])
def page(request, browser):
    return Page(browser, request.param)


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_lane_equals_the_twin(page, name):
    shader = texture.shader(name, dialect=page.dialect)
    for source, uniforms, expected in shader_cases(name, shader):
        assert same(page.run(name, uniforms, expected.shape[1::-1], source), expected)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_used_texels_equal_live_tfjs(page, shape):
    compared = set()
    for x in (counting(shape) / np.float32(-7), counting(shape, "uint8")):
        job = {"values": to_base64(x), "shape": shape, "isBytes": x.dtype == "uint8"}
        for name, theirs in page.evaluate(TFJS, job).items():
            layout, size = name.split("_")[-1], tuple(theirs["size"])
            texels = from_base64(theirs["texels"]).reshape(-1, 4)[:, : channels(layout)]
            used = lanes_of(shape, layout)
            assert same(page.run_on(name, x, size).ravel()[used], texels.ravel()[used]), name
            if not name.startswith(("dense", "bytes")):  # TF.js sizes uploads in another way.
                assert size == texture.size(shape, layout=layout), name
            compared.add(name)
    assert len(compared) == 8


def test_tfjs_computes_from_a_dense_texture_of_ours(page):
    x = counting((2, 3, 5))
    size = texture.size(x.shape, layout="dense")
    page.run_on("packed_to_dense", x, size)
    product = page.evaluate(
        """async ([width, height]) => {
          const x = tf.tensor({texture: window.written, width, height}, [2, 3, 5]);
          const product = tf.matMul(x, x, false, true);
          // Under WebGL1 the data runs on to the end of its texture.
          return toBase64((await product.data()).slice(0, product.size));
        }""",
        size,
    )
    assert same(from_base64(product).reshape(2, 3, 3), x @ x.transpose(0, 2, 1))


def test_indices_are_exact_at_the_limit_of_webgl1(page):
    """The values are their own indices, made and checked in the page; WebGL2 goes past 2**24."""
    rows = 4095 if page.dialect == "webgl1" else 4103
    shape, size = (1, rows, 4093), (2047, (rows + 1) // 2)
    shader = texture.shader("dense_to_packed", dialect=page.dialect)
    job = describe_pass(shader, shader.uniforms(shape, size=size, source_size=size), size)
    wrong = page.evaluate(
        """(pass) => {
          const [[, rows, columns], [width, height]] = [pass.uniforms.shape, pass.size];
          const bitsOf = (index) => 0x3f800000 + index;
          const lanes = new Uint32Array(4 * width * height).map((_, index) => bitsOf(index));
          const floats = new Float32Array(lanes.buffer);
          runPass(pass, makeTexture(pass.size, floats), makeTexture(pass.size));
          gl.readPixels(0, 0, width, height, gl.RGBA, gl.FLOAT, floats);
          return lanes.findIndex((bits, lane) => {
            const row = 2 * Math.floor((lane >> 2) / width) + ((lane >> 1) & 1);
            const column = 2 * ((lane >> 2) % width) + (lane & 1);
            return bits !== (row < rows && column < columns ? bitsOf(row * columns + column) : 0);
          });
        }""",
        job,
    )
    assert wrong == -1


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_module_equals_the_twin_whatever_the_state(page, name):
    """It also leaves that state as it was."""
    for source, uniforms, expected in shader_cases(
        name, texture.shader(name, dialect=page.dialect)
    ):
        job = {"name": name, "shape": uniforms["shape"], "size": expected.shape[1::-1]}
        if source is None:
            job["value"] = to_base64(np.float32([uniforms["value"]]))
        else:
            rgba = np.pad(source, [(0, 0), (0, 0), (0, 4 - source.shape[2])], constant_values=9)
            job |= {"source": to_base64(rgba), "sourceSize": source.shape[1::-1]}
        found = page.evaluate("runInHostileState", job)
        assert found["after"] == found["before"]
        texels = from_base64(found["texels"]).reshape(*expected.shape[:2], 4)
        assert same(texels[..., : expected.shape[2]], expected)


@pytest.mark.parametrize("shape", [(), (0, 3), *SHAPES], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_the_module_makes_textures_whatever_the_state(page, shape, dtype):
    x = counting(shape, dtype)
    job = {"shape": shape, "values": to_base64(x), "isBytes": dtype == "uint8"}
    found = page.evaluate("encodeInHostileState", job)
    assert found["after"] == found["before"]
    expected = texture.encode(x.astype("float32"), size=tuple(found["size"]))
    assert same(from_base64(found["texels"]), expected.ravel())


@pytest.mark.parametrize("shape", [(1, 64, 64), (2, 3, 5), (3, 33, 17)], ids=str)
def test_the_module_between_tfjs_operations(page, shape):
    """Before it, TF.js has drawn one texel, and so has left its scissor at that size."""
    x = counting(shape) % 7
    found = page.evaluate("betweenTfjsOperations", {"values": to_base64(x), "shape": shape})
    assert found["after"] == found["before"]
    assert same(from_base64(found["next"]).reshape(shape), x + 1)
    assert same(from_base64(found["filled"]).reshape(shape), np.full_like(x, -2.5))
    assert same(from_base64(found["packed"]), texture.encode(x + 1, size=found["size"]).ravel())
    product = (x + 1) @ np.full_like(x, -2.5).transpose(0, 2, 1)
    assert same(from_base64(found["product"]).reshape(product.shape), product)


def test_the_module_compiles_once_for_each_context(page):
    assert page.evaluate("countLinks", page.version) == [1, 0, 1]


def test_the_module_outlives_a_lost_context(page):
    assert page.evaluate("loseContext", page.version) == ["the WebGL context is lost", 7]


def test_the_module_refuses_webgl1_at_half_precision(page):
    assert "use WebGL2" in page.evaluate("fillAtHalfPrecision")


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("fill({shape: [17]})", "RangeError: target has 2 x 2 texels, and shape [17] takes 5"),
        ("convert({source: {...source, height: 1}})", "RangeError: source has 2 x 1 texels"),
        ("fill({target: {...target, width: 2**15, height: 2**15}})", "indexes only"),
        ("fill({shape: [-1]})", "TypeError: shape is -1"),
        ("fill({shape: [1.5]})", "TypeError: shape is 1.5"),
        ("fill({shape: undefined})", "TypeError: shape is undefined"),
        ("fill({value: undefined})", "needs a number"),
        ("fill({value: '7'})", "needs a number"),
        ("fill({value: 1e39})", "outside the range of float32"),
        ("fill({value: 1e-50})", "would be 0"),
        ("fill({target: target.texture})", "target must be {texture, width, height}"),
        ("fill({target: {...target, width: 0}})", "target must be"),
        ("fill({target: createTexture(gl, [16], 'dense', new Uint8Array(16))})", "of float32"),
        ("convert({source: undefined})", "source must be"),
        ("convert({source: target})", "one texture"),
        ("gl.deleteTexture(source.texture), convert({})", "source was deleted"),
        ("run(gl, 'toString', {})", "program is toString; give one of fill_unpacked"),
        ("run(null, 'fill_dense', {})", "not a WebGL context"),
        ("createTexture(gl, [2**20, 2**20])", "the limit is"),
        ("createTexture(gl, [2], 'rgba')", "layout is rgba"),
        ("createTexture(gl, [2], 'dense', new Float32Array(3))", "3 values"),
        ("createTexture(gl, [2], 'dense', [1, 2])", "must be a Float32Array"),
        ("createTexture(gl, [2], 'packed', new Float32Array(2))", "layout"),
    ],
)
def test_the_module_refuses_bad_input_and_writes_nothing(page, call, error):
    found = page.evaluate(
        f"() => refusal(({{run, createTexture, fill, convert, source, target}}) => ({call}))"
    )
    assert error in found["error"]
    assert found["after"] == found["before"]
    assert from_base64(found["texels"]).tolist() == [9] * 16
