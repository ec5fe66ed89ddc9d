"""The emitted shaders as a user runs them, their uniforms, and `tensorfill shader`."""

import json

import numpy as np
import pytest
from support.opengl import make_texture, read_texels
from support.strategies import same
from support.textures import PROGRAMS, shader_cases

from tensorfill import FillValueError, ShapeError, UnsupportedError, texture
from tensorfill._cli.main import main

pytestmark = [pytest.mark.drivers, pytest.mark.slow]


@pytest.mark.parametrize("name", PROGRAMS)
def test_glsl330_programs_under_moderngl(shared_context, name):
    context = shared_context
    shader = texture.shader(name, dialect="glsl330")
    program = context.program(shader.vertex, shader.fragment)
    quad = context.buffer(np.float32([-1, -1, 1, -1, -1, 1, 1, 1]))
    geometry = context.vertex_array(program, quad, "position")
    for source, uniforms, expected in shader_cases(name, shader):
        assert set(program) == {"position", *uniforms}
        for key, value in uniforms.items():
            program[key].value = value
        target = make_texture(context, np.full_like(expected, 9))
        if source is not None:
            make_texture(context, source).use(0)
        context.framebuffer(target).use()
        geometry.render(context.TRIANGLE_STRIP)
        assert same(read_texels(target), expected)


@pytest.mark.parametrize(
    ("dialect", "limit", "side"), [("webgl1", 2**24, 2048), ("webgl2", 2**31 - 1, 23170)]
)
def test_a_texture_past_exact_indices_is_refused(dialect, limit, side):
    shader = texture.shader("dense_to_packed", dialect=dialect)
    largest, over = (side, side), (side + 1, side + 1)
    assert shader.uniforms(5, size=largest, source_size=largest)["width"] == side
    for size, source_size in ((over, largest), (largest, over)):
        with pytest.raises(ShapeError, match=f"{dialect} indices are exact up to {limit}"):
            shader.uniforms(5, size=size, source_size=source_size)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("fill_packed", {}, FillValueError, "needs a fill_value"),
        ("fill_packed", {"fill_value": 1e39}, FillValueError, "outside float32"),
        ("fill_packed", {"fill_value": [1, 2, 3]}, ShapeError, "one element"),
        ("fill_unpacked", {"fill_value": 1}, ShapeError, "size has .* 4 texels.* takes 9"),
        ("dense_to_packed", {}, ShapeError, "needs source_size"),
        ("dense_to_packed", {"source_size": (2, 1)}, ShapeError, "source_size has .* takes 3"),
        ("packed", {}, UnsupportedError, "'packed'; give one of fill_unpacked"),
    ],
)
def test_bad_input_names_the_limit(name, options, error, message):
    with pytest.raises(error, match=message):
        texture.shader(name, dialect="webgl2").uniforms((3, 3), size=(2, 2), **options)


def test_an_unknown_dialect_lists_the_known():
    with pytest.raises(UnsupportedError, match="'hlsl'; give one of webgl1, webgl2, glsl330"):
        texture.shader("fill_dense", dialect="hlsl")


def test_the_command_prints_the_same_text(capsys):
    def output(*options):
        assert main(["shader", "bytes_to_packed", "--dialect", "webgl1", *options]) == 0
        return capsys.readouterr().out

    shader = texture.shader("bytes_to_packed", dialect="webgl1")
    assert (output(), output("--vertex")) == (shader.fragment, shader.vertex)
    assert json.loads(output("--json")) == {"vertex": shader.vertex, "fragment": shader.fragment}
    with pytest.raises(SystemExit, match="2"):
        main(["shader", "pack", "--dialect", "webgl1"])
    assert "dense_to_packed" in capsys.readouterr().err
