"""Contests on the headless GL context. Every contender waits for the device to finish."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tensorfill
from tensorfill import gl, texture
from tensorfill._bench.harness import Contender, Contest, Unavailable
from tensorfill._errors import DeviceError
from tensorfill._types import Array, Shape


def _context() -> Any:
    try:
        return tensorfill.full(1, 0, device="gl").texture.ctx
    except DeviceError as error:
        raise Unavailable(str(error)) from error


def _finished(context: Any, work: Contender) -> Contender:
    def run() -> Any:
        result = work()
        context.finish()
        return result

    return run


def fill(shape: tuple[int, int]) -> Iterator[Contest]:
    context = _context()
    x = tensorfill.full(shape, 0, device="gl")
    framebuffer = context.framebuffer(x.texture)
    texels = texture.encode(np.full(shape, 1.5, np.float32))
    width, height = x.texture.size

    def clear() -> None:
        """The last row and column of blocks have fewer lanes in use where a size is odd."""
        right, bottom = width - shape[1] % 2, height - shape[0] % 2
        framebuffer.clear(color=texels[0, 0])
        for left, top, across, down in (
            (right, 0, width - right, bottom),
            (0, bottom, right, height - bottom),
            (right, bottom, width - right, height - bottom),
        ):
            if across and down:
                framebuffer.clear(color=texels[top, left], viewport=(left, top, across, down))

    yield Contest(
        _finished(context, lambda: tensorfill.fill(x, 1.5)),
        {
            "moderngl clear": _finished(context, clear),
            "moderngl write": _finished(context, lambda: x.texture.write(texels)),
        },
        outcome=lambda _: [np.frombuffer(x.texture.read(), np.float32)],
        reset=lambda: tensorfill.fill(x, 0),
        bytes_written=texels.nbytes,
    )
    framebuffer.release()


def upload(shape: Shape, dtype: str, pack: Callable[[Array], Array]) -> Iterator[Contest]:
    """`pack` is NumPy's way to the packed texels."""
    context, size = _context(), texture.size(shape)
    x = np.random.default_rng(0).integers(1, 256, shape).astype(dtype)
    last: list[Any] = []

    def by_numpy() -> gl.Texture:
        while last:
            last.pop().release()
        last.append(context.texture(size, 4, pack(x.astype(np.float32, copy=False)), dtype="f4"))
        return gl.wrap(last[0], shape, layout="packed")

    def by_shader() -> gl.Texture:
        return gl.upload(x, layout="dense").to("packed")

    yield Contest(
        _finished(context, lambda: gl.upload(x)),
        {"NumPy and moderngl": _finished(context, by_numpy)},
        outcome=lambda result: [np.frombuffer(result.texture.read(), np.float32)],
        bytes_written=16 * size[0] * size[1],
        yardsticks={"through the shader": _finished(context, by_shader)} if x.itemsize > 1 else {},
    )
    last.pop().release()
