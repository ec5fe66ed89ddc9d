"""Shaders to ship: their text, and their uniforms for a shape."""

from typing import Any

import numpy as np

from tensorfill._arguments.integers import read_shape
from tensorfill._backends.gl import sources
from tensorfill._errors import FillValueError, ShapeError, UnsupportedError, read_choice
from tensorfill._fill.full import scalar
from tensorfill._frameworks.entry import untraced
from tensorfill._geometry.texture_layout import Size
from tensorfill._texture.coding import read_texture_size


class Shader:
    """The source text of a program in one dialect, from `texture.shader`.

    Attributes
    ----------
    vertex : str
        The vertex shader. Its one attribute is `vec2 position`. Draw over the whole target.
    fragment : str
        The fragment shader.

    Examples
    --------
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

    @untraced
    def uniforms(
        self, shape: Any, *, size: Size, source_size: Size | None = None, fill_value: Any = None
    ) -> dict[str, Any]:
        """Compute the value of every uniform of the program.

        Parameters
        ----------
        shape : int or sequence of int
            The tensor's shape.
        size : tuple of int
            The target texture's (width, height).
        source_size : tuple of int, optional
            The source texture's (width, height). A conversion needs it, and a fill ignores it.
        fill_value : scalar, optional
            The value, which is rounded to float32. A fill needs it, and a conversion ignores it.

        Returns
        -------
        dict
            Each uniform's value by name. All are ints or tuples of ints, except the float `value`.

        Raises
        ------
        ShapeError
            If `shape` or a size is invalid or missing, a texture is too small for `shape` or too
            large for the dialect to index exactly, or `fill_value` has several elements.
        FillValueError
            If a fill has no `fill_value`, or float32 cannot hold it.

        Examples
        --------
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


def shader(program: str, *, dialect: str) -> Shader:
    """Return the source of a program that fills or converts float textures.

    Shapes and values are uniforms, so one compiled program serves every tensor.

    Parameters
    ----------
    program : str
        "fill_<layout>", "<layout>_to_<layout>" or "bytes_to_packed", where a layout is "unpacked",
        "dense" or "packed".
    dialect : {"webgl1", "webgl2", "glsl330"}
        The shading language. "webgl1" is exact only on devices whose `mediump` is float32.

    Returns
    -------
    Shader
        The vertex and fragment shaders, and a method that computes their uniforms.

    Raises
    ------
    UnsupportedError
        If `program` or `dialect` is none of these.

    Examples
    --------
    >>> tensorfill.texture.shader("dense_to_packed", dialect="webgl2")
    Shader('dense_to_packed', dialect='webgl2')
    """
    read_choice(program, "program", sources.PROGRAMS, UnsupportedError)
    read_choice(dialect, "dialect", sources.DIALECTS, UnsupportedError)
    return Shader(program, dialect)
