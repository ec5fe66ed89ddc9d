"""OpenGL through ctypes. moderngl cannot read most state, and so cannot put it back."""

import ctypes
from ctypes import c_int, c_void_p
from functools import cache
from typing import Any, NamedTuple

from tensorfill._errors import DeviceError

TRIANGLES = 0x0004
FRONT, BACK, FRONT_AND_BACK = 0x0404, 0x0405, 0x0408
INVALID_ENUM, INVALID_VALUE, INVALID_OPERATION, OUT_OF_MEMORY = 0x0500, 0x0501, 0x0502, 0x0505
POLYGON_MODE, FILL = 0x0B40, 0x1B02
VIEWPORT, SCISSOR_BOX, SCISSOR_TEST = 0x0BA2, 0x0C10, 0x0C11
BLEND, COLOR_WRITEMASK = 0x0BE2, 0x0C23
MAX_TEXTURE_SIZE = 0x0D33
TEXTURE_2D, TEXTURE_BINDING_2D = 0x0DE1, 0x8069
TEXTURE_WIDTH, TEXTURE_HEIGHT, TEXTURE_INTERNAL_FORMAT = 0x1000, 0x1001, 0x1003
TEXTURE_MAG_FILTER, TEXTURE_MIN_FILTER, NEAREST = 0x2800, 0x2801, 0x2600
TEXTURE_BASE_LEVEL, TEXTURE_SWIZZLE_R = 0x813C, 0x8E42
TEXTURE0, ACTIVE_TEXTURE, SAMPLER_BINDING = 0x84C0, 0x84E0, 0x8919
UNSIGNED_BYTE, INT, FLOAT, HALF_FLOAT = 0x1401, 0x1404, 0x1406, 0x140B
COLOR = 0x1800
RED, RGBA, RED_INTEGER, RGBA_INTEGER = 0x1903, 0x1908, 0x8D94, 0x8D99
RENDERER, VERSION = 0x1F01, 0x1F02
VERTEX_ARRAY_BINDING = 0x85B5
ARRAY_BUFFER, ARRAY_BUFFER_BINDING, STATIC_DRAW = 0x8892, 0x8894, 0x88E4
FRAGMENT_SHADER, VERTEX_SHADER, LINK_STATUS, CURRENT_PROGRAM = 0x8B30, 0x8B31, 0x8B82, 0x8B8D
DRAW_FRAMEBUFFER, DRAW_FRAMEBUFFER_BINDING, COLOR_ATTACHMENT0 = 0x8CA9, 0x8CA6, 0x8CE0
CONTEXT_PROFILE_MASK, CONTEXT_CORE_PROFILE_BIT = 0x9126, 1

_EGL_SUCCESS, _EGL_DRAW, _EGL_READ = 0x3000, 0x3059, 0x305A
_Integers = c_int * 4


class _Functions:
    """`gl.Viewport` is glViewport. libGL forwards it to whichever context is current."""

    def __getattr__(self, name: str) -> Any:
        function = getattr(_library("libGL.so.1"), f"gl{name}")
        setattr(self, name, function)
        return function


gl = _Functions()


@cache
def _library(name: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise DeviceError(
            f"OpenGL cannot be loaded ({error})",
            "it needs Linux and a driver, such as Debian's libgl1, libegl1 and libgl1-mesa-dri",
        ) from error


def get_integers(name: int, count: int) -> list[int]:
    values = _Integers()
    gl.GetIntegerv(name, values)
    return list(values[:count])


def get_integer(name: int) -> int:
    """Return a setting's first value. There is room for more, as the polygon mode may write two."""
    values = _Integers()
    gl.GetIntegerv(name, values)
    first: int = values[0]
    return first


def get_float(name: int) -> float:
    value = ctypes.c_float()
    gl.GetFloatv(name, ctypes.byref(value))
    return value.value


def ask(function: Any, *arguments: int) -> int:
    """Call `function`, and return the int that it writes through its last argument."""
    value = c_int()
    function(*arguments, ctypes.byref(value))
    return value.value


def get_string(name: int) -> str:
    gl.GetString.restype = ctypes.c_char_p
    text: bytes = gl.GetString(name)
    return text.decode()


class Binding(NamedTuple):
    """The EGL or GLX handles that are needed to make a context current."""

    is_egl: bool
    context: int
    display: int | None
    draw: int | None
    read: int | None


@cache
def _window_function(name: str) -> Any:
    """Return the EGL or GLX function of this name, declared to return a pointer."""
    function = getattr(_library("libEGL.so.1" if name.startswith("egl") else "libGL.so.1"), name)
    function.restype = c_void_p
    return function


def current_context() -> int | None:
    context: int | None = (
        _window_function("eglGetCurrentContext")() or _window_function("glXGetCurrentContext")()
    )
    return context


def current_binding() -> Binding | None:
    if context := _window_function("eglGetCurrentContext")():
        surfaces = map(_window_function("eglGetCurrentSurface"), (_EGL_DRAW, _EGL_READ))
        return Binding(True, context, _window_function("eglGetCurrentDisplay")(), *surfaces)
    if context := _window_function("glXGetCurrentContext")():
        parts = ("Display", "Drawable", "ReadDrawable")
        return Binding(False, context, *(_window_function(f"glXGetCurrent{p}")() for p in parts))
    return None


def _make_current(binding: Binding) -> None:
    function = _window_function("eglMakeCurrent" if binding.is_egl else "glXMakeContextCurrent")
    function(*map(c_void_p, (binding.display, binding.draw, binding.read, binding.context)))


def switch_to(binding: Binding | None) -> None:
    """Make `binding` current. With None, or if the driver refuses, no context is left current."""
    # EGL and GLX each refuse a thread that the other holds, so let go first.
    if (held := current_binding()) is not None:
        _make_current(Binding(held.is_egl, 0, held.display, None, None))
    if binding is not None:
        _make_current(binding)


def egl_refused() -> bool:
    """Return whether this thread's last EGL call failed."""
    return bool(_library("libEGL.so.1").eglGetError() != _EGL_SUCCESS)
