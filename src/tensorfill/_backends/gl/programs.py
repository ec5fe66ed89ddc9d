"""What a context keeps for drawing: compiled programs, a triangle, a framebuffer and a sampler."""

import ctypes
from typing import Any

from tensorfill._backends.gl import api
from tensorfill._backends.gl.api import ask, get_integer, gl
from tensorfill._backends.gl.rectangles import Rectangle
from tensorfill._backends.gl.sources import Program, emit
from tensorfill._backends.gl.state import SavedState
from tensorfill._errors import DeviceError
from tensorfill._geometry.texture_layout import Size
from tensorfill._types import Array

_COVERING_TRIANGLE = (ctypes.c_float * 6)(-1, -1, 3, -1, -1, 3)


def _build(program: Program) -> int:
    name: int = gl.CreateProgram()
    log, logs = ctypes.create_string_buffer(2000), []
    kinds = api.VERTEX_SHADER, api.FRAGMENT_SHADER
    for kind, text in zip(kinds, emit(program, "glsl330"), strict=True):
        shader = gl.CreateShader(kind)
        gl.ShaderSource(shader, 1, ctypes.byref(ctypes.c_char_p(text.encode())), None)
        gl.CompileShader(shader)
        gl.GetShaderInfoLog(shader, len(log), None, log)
        logs.append(log.value)
        gl.AttachShader(name, shader)
        gl.DeleteShader(shader)  # GL keeps an attached shader until its program is deleted.
    gl.LinkProgram(name)
    if not ask(gl.GetProgramiv, name, api.LINK_STATUS):
        gl.GetProgramInfoLog(name, len(log), None, log)
        gl.DeleteProgram(name)
        message = b" ".join([*logs, log.value]).decode(errors="replace").strip()
        raise DeviceError(f"the driver cannot build a GLSL 3.30 shader: {message}")
    return name


class Renderer:
    """Draws and clears in one context, which must be current. Its objects go with the context."""

    def __init__(self, state: SavedState) -> None:
        self._programs: dict[Program, int] = {}
        self._framebuffer = ask(gl.GenFramebuffers, 1)
        self._sampler = ask(gl.GenSamplers, 1)
        for name in (api.TEXTURE_MIN_FILTER, api.TEXTURE_MAG_FILTER):
            gl.SamplerParameteri(self._sampler, name, api.NEAREST)
        state.on_restore(gl.BindVertexArray, get_integer(api.VERTEX_ARRAY_BINDING))
        state.on_restore(gl.BindBuffer, api.ARRAY_BUFFER, get_integer(api.ARRAY_BUFFER_BINDING))
        self._vertex_array = ask(gl.GenVertexArrays, 1)
        gl.BindVertexArray(self._vertex_array)
        gl.BindBuffer(api.ARRAY_BUFFER, ask(gl.GenBuffers, 1))
        size = ctypes.c_ssize_t(ctypes.sizeof(_COVERING_TRIANGLE))
        gl.BufferData(api.ARRAY_BUFFER, size, _COVERING_TRIANGLE, api.STATIC_DRAW)
        gl.VertexAttribPointer(0, 2, api.FLOAT, 0, 0, None)
        gl.EnableVertexAttribArray(0)

    def compiled(self, program: Program) -> int:
        if program not in self._programs:
            self._programs[program] = _build(program)
        return self._programs[program]

    def draw(
        self,
        state: SavedState,
        program: Program,
        target: Any,
        uniforms: dict[str, Any],
        operand: Any,
    ) -> None:
        """Run `program` over every texel of `target`.

        `operand` is the source texture, or a fill's value as a 0-d float32 or int32 array.
        """
        name = self.compiled(program)
        size: Size = target.size
        state.bind_target(self._framebuffer, target.glo)
        state.bind_program(name, self._vertex_array, size)
        if program.source is None:
            setter = gl.Uniform1iv if program.is_integer else gl.Uniform1fv
            setter(gl.GetUniformLocation(name, b"value"), 1, operand.tobytes())
        else:
            uniforms = uniforms | {"source": state.bind_source(operand.glo, self._sampler)}
        for key, value in uniforms.items():
            values = value if isinstance(value, tuple) else (value,)
            location = gl.GetUniformLocation(name, key.encode())
            getattr(gl, f"Uniform{len(values)}i")(location, *values)
        gl.DrawArrays(api.TRIANGLES, 0, 3)

    def clear(
        self, state: SavedState, target: Any, value: Array, rectangles: list[Rectangle]
    ) -> None:
        """Store a float32 or int32 `value` in each rectangle's used channels, and 0 elsewhere."""
        state.bind_target(self._framebuffer, target.glo)
        # A lone rectangle is the whole texture, and needs no scissor.
        scissor = state.enable_scissor() if len(rectangles) > 1 else lambda *box: None
        clear = gl.ClearBufferiv if value.dtype.kind == "i" else gl.ClearBufferfv
        choices = bytes(4), value.tobytes()
        for box, lanes in rectangles:
            scissor(*box)
            clear(api.COLOR, 0, b"".join(choices[is_used] for is_used in lanes))
