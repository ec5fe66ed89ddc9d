"""Setting aside the caller's GL state. Each step changes what it must, and notes the undoing."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

from tensorfill._backends.gl import api
from tensorfill._backends.gl.api import ask, get_integer, get_integers, gl
from tensorfill._errors import DeviceError
from tensorfill._geometry.texture_layout import Size

# Polygon smoothing, culling, logic ops, rasterizer discard and the clip distances.
_DRAW_SWITCHES = (0x0B41, 0x0B44, 0x0BF2, 0x8C89, *range(0x3000, 0x3008))
# Outside the core profile also the polygon stipple and the alpha test.
_LEGACY_DRAW_SWITCHES = (*_DRAW_SWITCHES, 0x0B42, 0x0BC0)
# Byte swapping, row length, skipped rows, skipped pixels and alignment, from each first name on.
_PLAIN_PIXEL_STORE = {0: 0, 2: 0, 3: 0, 4: 0, 5: 1}
_UNPACK_SWAP_BYTES, _PACK_SWAP_BYTES = 0x0CF0, 0x0D00
_PIXEL_BUFFERS = {0x88EB: 0x88ED, 0x88EC: 0x88EF}  # Target: the query for its binding.
_PLAIN_SAMPLING = {
    api.TEXTURE_BASE_LEVEL: 0,
    **{api.TEXTURE_SWIZZLE_R + channel: api.RED + channel for channel in range(4)},
}
# Reading the error flag clears it. These harmless mistakes raise it again.
_MISTAKES = {
    api.INVALID_ENUM: lambda: gl.Enable(0),
    api.INVALID_VALUE: lambda: gl.Viewport(0, 0, -1, -1),
    api.INVALID_OPERATION: lambda: gl.BindVertexArray(-1),
}


def check_errors() -> None:
    if (code := gl.GetError()) == api.OUT_OF_MEMORY:
        raise MemoryError("the GL device is out of memory; release textures, or split the tensor")
    if code:
        raise DeviceError(
            f"OpenGL refused a call with error {code:#06x}; is a texture deleted, or transform "
            "feedback running?"
        )


class SavedState:
    """For one call, on a context that is current. The active texture unit stays the caller's."""

    def __init__(self, is_core: bool, has_viewport_arrays: bool) -> None:
        self._is_core, self._has_viewport_arrays = is_core, has_viewport_arrays
        self._undo: list[tuple[Any, ...]] = []
        self._callers_error = gl.GetError()
        self._undo.append((gl.BindTexture, api.TEXTURE_2D, get_integer(api.TEXTURE_BINDING_2D)))

    def restore(self) -> None:
        for function, *arguments in reversed(self._undo):
            function(*arguments)
        gl.GetError()
        if self._callers_error in _MISTAKES:
            _MISTAKES[self._callers_error]()

    def on_restore(self, function: Any, *arguments: Any) -> None:
        self._undo.append((function, *arguments))

    def _set(self, setter: Any, name: int, old: int, new: int) -> None:
        if old != new:
            self.on_restore(setter, name, old)
            setter(name, new)

    def for_transfers(self) -> None:
        for first in (_UNPACK_SWAP_BYTES, _PACK_SWAP_BYTES):
            for offset, plain in _PLAIN_PIXEL_STORE.items():
                self._set(gl.PixelStorei, first + offset, get_integer(first + offset), plain)
        for target, binding in _PIXEL_BUFFERS.items():
            self._set(gl.BindBuffer, target, get_integer(binding), 0)

    def for_unit(self, unit: int) -> None:
        """Before someone else activates `unit` and binds a texture there."""
        self.on_restore(gl.ActiveTexture, get_integer(api.ACTIVE_TEXTURE))
        gl.ActiveTexture(api.TEXTURE0 + unit)
        self.on_restore(gl.BindTexture, api.TEXTURE_2D, get_integer(api.TEXTURE_BINDING_2D))
        self.on_restore(gl.ActiveTexture, api.TEXTURE0 + unit)

    def bind_source(self, texture: int, sampler: int) -> int:
        """Makes fetches see level 0 as it is stored, whatever its filters. Returns the unit."""
        unit = get_integer(api.ACTIVE_TEXTURE) - api.TEXTURE0
        self._set(gl.BindSampler, unit, get_integer(api.SAMPLER_BINDING), sampler)
        gl.BindTexture(api.TEXTURE_2D, texture)
        for name, plain in _PLAIN_SAMPLING.items():
            old = ask(gl.GetTexParameteriv, api.TEXTURE_2D, name)
            self._set(partial(gl.TexParameteri, api.TEXTURE_2D), name, old, plain)
        self.on_restore(gl.BindTexture, api.TEXTURE_2D, texture)
        return unit

    def _disable(self, switch: int, is_indexed: bool = False) -> None:
        # The plain calls would change every draw buffer's or viewport's switch, not the first's.
        if gl.IsEnabled(switch) & 0xFF:
            arguments = (switch, 0) if is_indexed else (switch,)
            self.on_restore(gl.Enablei if is_indexed else gl.Enable, *arguments)
            (gl.Disablei if is_indexed else gl.Disable)(*arguments)

    def bind_target(self, framebuffer: int, texture: int) -> None:
        """Makes draws and clears reach every lane of the texture unaltered."""
        old = get_integer(api.DRAW_FRAMEBUFFER_BINDING)
        self._set(gl.BindFramebuffer, api.DRAW_FRAMEBUFFER, old, framebuffer)
        attachment = api.DRAW_FRAMEBUFFER, api.COLOR_ATTACHMENT0, api.TEXTURE_2D
        gl.FramebufferTexture2D(*attachment, texture, 0)
        # An attached texture could not be freed.
        self.on_restore(gl.FramebufferTexture2D, *attachment, 0, 0)
        for switch in _DRAW_SWITCHES if self._is_core else _LEGACY_DRAW_SWITCHES:
            self._disable(switch)
        self._disable(api.BLEND, is_indexed=True)
        self._disable(api.SCISSOR_TEST, is_indexed=self._has_viewport_arrays)
        if not all(mask := get_integers(api.COLOR_WRITEMASK, 4)):
            self.on_restore(gl.ColorMaski, 0, *mask)
            gl.ColorMaski(0, 1, 1, 1, 1)

    def enable_scissor(self) -> Callable[..., Any]:
        """After bind_target. Returns the function that sets the box."""
        first = (0,) if self._has_viewport_arrays else ()
        self.on_restore(gl.Disablei if first else gl.Disable, api.SCISSOR_TEST, *first)
        (gl.Enablei if first else gl.Enable)(api.SCISSOR_TEST, *first)
        set_box = partial(gl.ScissorIndexed if first else gl.Scissor, *first)
        self.on_restore(set_box, *get_integers(api.SCISSOR_BOX, 4))
        return set_box

    def bind_program(self, program: int, vertex_array: int, size: Size) -> None:
        self.on_restore(_use_again, get_integer(api.CURRENT_PROGRAM))
        gl.UseProgram(program)
        self.on_restore(gl.BindVertexArray, get_integer(api.VERTEX_ARRAY_BINDING))
        gl.BindVertexArray(vertex_array)
        self._set(gl.PolygonMode, api.FRONT_AND_BACK, get_integer(api.POLYGON_MODE), api.FILL)
        if self._has_viewport_arrays:
            viewport = (ctypes.c_float * 4)()
            gl.GetFloatv(api.VIEWPORT, viewport)
            self.on_restore(gl.ViewportIndexedfv, 0, viewport)
            gl.ViewportIndexedfv(0, (ctypes.c_float * 4)(0, 0, *size))
        else:
            self.on_restore(gl.Viewport, *get_integers(api.VIEWPORT, 4))
            gl.Viewport(0, 0, *size)


def _use_again(program: int) -> None:
    # One that was released while in use went when ours took its place.
    gl.UseProgram(program if gl.IsProgram(program) & 0xFF else 0)
