"""Setting the caller's GL state aside for one call, and putting it back afterwards."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tensorfill._backends.gl import api
from tensorfill._backends.gl.api import ask, get_float, get_integer, get_integers, gl
from tensorfill._errors import DeviceError
from tensorfill._geometry.texture_layout import Size

# These would spoil a draw: polygon smoothing, culling, logic ops, rasterizer discard and clipping.
_DRAW_SWITCHES = (0x0B41, 0x0B44, 0x0BF2, 0x8C89, *range(0x3000, 0x3008))
# The compatibility profile also has the polygon stipple and the alpha test.
_LEGACY_DRAW_SWITCHES = (*_DRAW_SWITCHES, 0x0B42, 0x0BC0)
# Tightly packed rows need these values for byte swapping, row length, skipped rows, skipped pixels
# and alignment. A key is the setting's distance from GL_UNPACK_SWAP_BYTES or GL_PACK_SWAP_BYTES.
_TIGHT_PIXEL_STORE = {0: 0, 2: 0, 3: 0, 4: 0, 5: 1}
_UNPACK_SWAP_BYTES, _PACK_SWAP_BYTES = 0x0CF0, 0x0D00
_PACK_INVERT_MESA = 0x8758
# The pack and unpack buffer targets, each with the name that queries its binding.
_PIXEL_BUFFERS = {0x88EB: 0x88ED, 0x88EC: 0x88EF}
# The compatibility profile maps, scales and biases the colours in a transfer, unless it has these.
_IDENTITY_PIXEL_TRANSFER = {
    0x0D10: 0.0,  # GL_MAP_COLOR
    **dict.fromkeys((0x0D14, 0x0D18, 0x0D1A, 0x0D1C), 1.0),  # GL_RED_SCALE to GL_ALPHA_SCALE
    **dict.fromkeys((0x0D15, 0x0D19, 0x0D1B, 0x0D1D), 0.0),  # GL_RED_BIAS to GL_ALPHA_BIAS
}
_CLAMP_FRAGMENT_COLOR, _CLAMP_READ_COLOR, _FIXED_ONLY = 0x891B, 0x891C, 0x891D
_DEFAULT_SAMPLING = {
    api.TEXTURE_BASE_LEVEL: 0,
    **{api.TEXTURE_SWIZZLE_R + channel: api.RED + channel for channel in range(4)},
}
# Reading the caller's pending error clears it. These harmless mistakes set it again.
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
            f"OpenGL refused a call with error {code:#06x}",
            "is a texture deleted, or transform feedback running?",
        )


class Features(NamedTuple):
    """Which optional state a context has. Asking for state that it lacks is a GL error."""

    is_core: bool
    has_viewport_arrays: bool
    has_pack_invert: bool


class SavedState:
    """The changes that one call makes to the current context, each with the call that undoes it.

    The call works on whichever texture unit the caller left active.
    """

    def __init__(self, features: Features) -> None:
        self._is_core, self._has_viewport_arrays, self._has_pack_invert = features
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
        """Make uploads and downloads move tightly packed host memory, unaltered."""
        for first in (_UNPACK_SWAP_BYTES, _PACK_SWAP_BYTES):
            for offset, wanted in _TIGHT_PIXEL_STORE.items():
                self._set(gl.PixelStorei, first + offset, get_integer(first + offset), wanted)
        for target, binding in _PIXEL_BUFFERS.items():
            self._set(gl.BindBuffer, target, get_integer(binding), 0)
        if self._has_pack_invert:
            self._set(gl.PixelStorei, _PACK_INVERT_MESA, get_integer(_PACK_INVERT_MESA), 0)
        self._set(gl.ClampColor, _CLAMP_READ_COLOR, get_integer(_CLAMP_READ_COLOR), _FIXED_ONLY)
        if not self._is_core:
            for name, identity in _IDENTITY_PIXEL_TRANSFER.items():
                if (old := get_float(name)) != identity:
                    self.on_restore(gl.PixelTransferf, name, ctypes.c_float(old))
                    gl.PixelTransferf(name, ctypes.c_float(identity))

    def for_unit(self, unit: int) -> None:
        """Save what moderngl changes when it activates `unit` and binds a new texture there."""
        self.on_restore(gl.ActiveTexture, get_integer(api.ACTIVE_TEXTURE))
        gl.ActiveTexture(api.TEXTURE0 + unit)
        self.on_restore(gl.BindTexture, api.TEXTURE_2D, get_integer(api.TEXTURE_BINDING_2D))
        self.on_restore(gl.ActiveTexture, api.TEXTURE0 + unit)

    def bind_source(self, texture: int, sampler: int) -> int:
        """Bind `texture` so that a shader reads level 0 as it is stored, and return the unit."""
        unit = get_integer(api.ACTIVE_TEXTURE) - api.TEXTURE0
        self._set(gl.BindSampler, unit, get_integer(api.SAMPLER_BINDING), sampler)
        gl.BindTexture(api.TEXTURE_2D, texture)
        for name, default in _DEFAULT_SAMPLING.items():
            old = ask(gl.GetTexParameteriv, api.TEXTURE_2D, name)
            self._set(partial(gl.TexParameteri, api.TEXTURE_2D), name, old, default)
        self.on_restore(gl.BindTexture, api.TEXTURE_2D, texture)
        return unit

    def _disable(self, switch: int, is_indexed: bool = False) -> None:
        # glDisable would change the switch of every draw buffer or viewport, not just the first.
        if gl.IsEnabled(switch) & 0xFF:
            arguments = (switch, 0) if is_indexed else (switch,)
            self.on_restore(gl.Enablei if is_indexed else gl.Enable, *arguments)
            (gl.Disablei if is_indexed else gl.Disable)(*arguments)

    def bind_target(self, framebuffer: int, texture: int) -> None:
        """Make draws and clears reach every channel of every texel of `texture`, unaltered."""
        old = get_integer(api.DRAW_FRAMEBUFFER_BINDING)
        self._set(gl.BindFramebuffer, api.DRAW_FRAMEBUFFER, old, framebuffer)
        attachment = api.DRAW_FRAMEBUFFER, api.COLOR_ATTACHMENT0, api.TEXTURE_2D
        gl.FramebufferTexture2D(*attachment, texture, 0)
        # An attached texture could not be freed.
        self.on_restore(gl.FramebufferTexture2D, *attachment, 0, 0)
        for switch in _DRAW_SWITCHES if self._is_core else _LEGACY_DRAW_SWITCHES:
            self._disable(switch)
        if not self._is_core:
            old = get_integer(_CLAMP_FRAGMENT_COLOR)
            self._set(gl.ClampColor, _CLAMP_FRAGMENT_COLOR, old, _FIXED_ONLY)
        self._disable(api.BLEND, is_indexed=True)
        self._disable(api.SCISSOR_TEST, is_indexed=self._has_viewport_arrays)
        if not all(mask := get_integers(api.COLOR_WRITEMASK, 4)):
            self.on_restore(gl.ColorMaski, 0, *mask)
            gl.ColorMaski(0, 1, 1, 1, 1)

    def enable_scissor(self) -> Callable[..., Any]:
        """Return the function that sets the scissor box. Call this after bind_target."""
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
        # Only the compatibility profile lets the two faces differ.
        faces = (api.FRONT_AND_BACK,) if self._is_core else (api.FRONT, api.BACK)
        for face, mode in zip(faces, get_integers(api.POLYGON_MODE, len(faces)), strict=True):
            self._set(gl.PolygonMode, face, mode, api.FILL)
        if self._has_viewport_arrays:
            viewport = (ctypes.c_float * 4)()
            gl.GetFloatv(api.VIEWPORT, viewport)
            self.on_restore(gl.ViewportIndexedfv, 0, viewport)
            gl.ViewportIndexedfv(0, (ctypes.c_float * 4)(0, 0, *size))
        else:
            self.on_restore(gl.Viewport, *get_integers(api.VIEWPORT, 4))
            gl.Viewport(0, 0, *size)


def _use_again(program: int) -> None:
    # A program that the caller deleted while it was in use was destroyed when ours replaced it.
    gl.UseProgram(program if gl.IsProgram(program) & 0xFF else 0)
