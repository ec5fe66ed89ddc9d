"""Shaders to ship: their text, and their uniforms for a shape."""

from collections.abc import Collection
from typing import Any

import numpy as np

from tensorfill._backends.gl import sources
from tensorfill._errors import FillValueError, ShapeError, UnsupportedError, quote
from tensorfill._geometry.texture_layout import Size
from tensorfill._ops.arguments import read_shape
from tensorfill._ops.full import scalar
from tensorfill._ops.texture import read_texture_size


class Shader:
    """A program in one dialect; `vertex` and `fragment` are its source text.

    The vertex shader has one attribute, `vec2 position`. Draw geometry that covers the target.

    >>> tensorfill.texture.shader("fill_packed", dialect="webgl2").fragment.splitlines()[0]
    '#version 300 es'
    """

    __module__ = "tensorfill.texture"
    __slots__ = ("_dialect", "_name", "fragment", "vertex")

    def __init__(self, name: str, dialect: str) -> None:
        self._name, self._dialect = name, dialect
        self.vertex, self.fragment = sources.emit(sources.PROGRAMS[name], dialect)

    def __repr__(self) -> str:
        return f"Shader({self._name!r}, dialect={self._dialect!r})"

    def uniforms(
        self, shape: Any, *, size: Size, source_size: Size | None = None, fill_value: Any = None
    ) -> dict[str, Any]:
        """Every uniform's value, for a tensor of `shape` and a target of `size` texels.

        A fill needs `fill_value`, and the others `source_size`. All are ints but `value`.

        >>> shader = tensorfill.texture.shader("fill_packed", dialect="webgl1")
        >>> shader.uniforms((2, 3, 5), size=(3, 4), fill_value=7)
        {'shape': (2, 3, 5), 'width': 3, 'blocks': (2, 3), 'value': 7.0}
        """
        program, sizes = sources.PROGRAMS[self._name], read_shape(shape)
        size = read_texture_size(size, "size")
        sources.check_indexable(size, sizes, program.target, self._dialect, "size")
        if program.source is None:
            if fill_value is None:
                raise FillValueError(f"{self._name} needs a fill_value")
            value = float(scalar(fill_value, np.float32))
            return sources.geometry_uniforms(program, sizes, size) | {"value": value}
        if source_size is None:
            raise ShapeError(f"{self._name} needs source_size, the source's (width, height)")
        source_size = read_texture_size(source_size, "source_size")
        sources.check_indexable(source_size, sizes, program.source, self._dialect, "source_size")
        return sources.geometry_uniforms(program, sizes, size, source_size)


def _check_choice(name: str, given: object, choices: Collection[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise UnsupportedError(f"{name} is {quote(given)}; give one of {', '.join(choices)}")


def shader(program: str, *, dialect: str) -> Shader:
    """A shader over float textures, for "webgl1", "webgl2" or "glsl330".

    `program` is "fill_<layout>", "<layout>_to_<layout>" or "bytes_to_packed". Shapes and values
    are uniforms, so one compiled program serves every tensor.

    >>> tensorfill.texture.shader("dense_to_packed", dialect="webgl2")
    Shader('dense_to_packed', dialect='webgl2')
    """
    _check_choice("program", program, sources.PROGRAMS)
    _check_choice("dialect", dialect, sources.DIALECTS)
    return Shader(program, dialect)
