"""Shader text for each dialect, from the files in glsl/, and the uniforms that it takes."""

from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from tensorfill._errors import ShapeError
from tensorfill._geometry.texture_layout import (
    CHANNELS,
    LAYOUTS,
    Layout,
    Size,
    as_matrices,
    check_holds,
    divide_up,
)
from tensorfill._types import Shape


class Dialect(NamedTuple):
    version: str
    max_lanes: int  # Indices are exact while a texture's texels times its channels are within this.


DIALECTS = {
    # GLSL ES 1.00 lets an int be a float.
    "webgl1": Dialect("", 2**24),
    "webgl2": Dialect("#version 300 es\n", 2**31 - 1),
    "glsl330": Dialect("#version 330 core\n", 2**31 - 1),
}


class Program(NamedTuple):
    source: Layout | None  # A fill has no source.
    target: Layout
    reads_bytes: bool = False  # The source is RGBA8 or R8, and its values come out as 0 to 255.
    is_integer: bool = False

    @property
    def has_blocks(self) -> bool:
        return "packed" in (self.source, self.target)

    @property
    def is_encoder(self) -> bool:
        """Whether this is dense to packed, whose own shader reads two elements with each fetch."""
        return (self.source, self.target) == ("dense", "packed")


PROGRAMS = {
    **{f"fill_{layout}": Program(None, layout) for layout in LAYOUTS},
    **{f"{old}_to_{new}": Program(old, new) for old in LAYOUTS for new in LAYOUTS},
    "bytes_to_packed": Program("dense", "packed", reads_bytes=True),
}


@cache
def _read(name: str) -> str:
    return (resources.files(__package__) / "glsl" / f"{name}.glsl").read_text()


def _chosen_lines(text: str, defined: set[str]) -> Iterator[str]:
    """Yield the lines that #ifdef keeps, so that a shader has only its own dialect's code."""
    taken: list[bool] = []
    for line in text.splitlines(keepends=True):
        match line.split():
            case [("#ifdef" | "#ifndef") as test, name]:
                taken.append((name in defined) == (test == "#ifdef"))
            case ["#else"]:
                taken[-1] = not taken[-1]
            case ["#endif"]:
                taken.pop()
            case _ if all(taken):
                yield line


def emit(program: Program, dialect: str) -> tuple[str, str]:
    """Return the text of the vertex shader and of the fragment shader."""
    switches = {
        "BYTES": program.reads_bytes,
        "INTEGERS": program.is_integer,
        "HAS_BLOCKS": program.has_blocks,
    }
    defined = {name for name, is_on in switches.items() if is_on}
    defined |= {dialect.upper(), f"TO_{program.target}".upper(), f"FROM_{program.source}".upper()}
    reader = "dense_to_packed" if program.is_encoder else "convert"
    body = ("fill",) if program.source is None else ("source", reader)

    def assemble(*names: str) -> str:
        text = "\n".join(map(_read, names))
        return DIALECTS[dialect].version + "".join(_chosen_lines(text, defined))

    return assemble("vertex"), assemble("common", "target", *body)


def check_indexable(size: Size, shape: Shape, layout: Layout, dialect: str, name: str) -> None:
    """Raise unless a texture of `size` holds `shape` and the dialect can index it exactly."""
    check_holds(size, shape, layout, name)
    lanes, limit = size[0] * size[1] * CHANNELS[layout], DIALECTS[dialect].max_lanes
    if lanes > limit:
        way_out = "use webgl2, or split" if dialect == "webgl1" else "split"
        raise ShapeError(
            f"{name} has {size[0]} x {size[1]} {layout} texels, which is {lanes} lanes, and "
            f"{dialect} indices are exact up to {limit}",
            f"{way_out} the tensor",
        )


def geometry_uniforms(
    program: Program, shape: Shape, size: Size, source_size: Size | None = None
) -> dict[str, Any]:
    """Return the value of every uniform except a fill's `value`."""
    # The shader divides by the rows and the columns, so an empty tensor is zero 1 x 1 matrices.
    batches, rows, columns = (0, 1, 1) if 0 in shape else as_matrices(shape)
    uniforms: dict[str, Any] = {"shape": (batches, rows, columns), "width": size[0]}
    if program.has_blocks:
        uniforms["blocks"] = divide_up(rows, 2), divide_up(columns, 2)
    if source_size is not None:
        uniforms |= {"source": 0, "source_size": source_size}
        if program.is_encoder:
            uniforms["row_step"] = divmod(columns, 4 * source_size[0] or 1)[::-1]
    return uniforms
