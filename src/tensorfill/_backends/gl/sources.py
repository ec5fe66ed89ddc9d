"""Shader text for each dialect, from the files in glsl/, and the uniforms that it takes."""

from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from tensorfill._core.errors import ShapeError
from tensorfill._core.texture_layout import (
    CHANNELS,
    LAYOUTS,
    Layout,
    Size,
    as_matrices,
    check_holds,
)
from tensorfill._core.types import Shape


class Dialect(NamedTuple):
    version: str
    max_lanes: int  # That a texture may have for every index into it to be exact.


DIALECTS = {
    # GLSL ES 1.00 lets an int be a float.
    "webgl1": Dialect("", 2**24),
    "webgl2": Dialect("#version 300 es\n", 2**31 - 1),
    "glsl330": Dialect("#version 330 core\n", 2**31 - 1),
}


class Program(NamedTuple):
    source: Layout | None  # None for a fill.
    target: Layout
    reads_bytes: bool = False  # RGBA8 or R8, which come out as 0 to 255.
    is_integer: bool = False


PROGRAMS = {
    **{f"fill_{layout}": Program(None, layout) for layout in LAYOUTS},
    **{f"{old}_to_{new}": Program(old, new) for old in LAYOUTS for new in LAYOUTS},
    "bytes_to_packed": Program("dense", "packed", reads_bytes=True),
}


@cache
def _read(name: str) -> str:
    return (resources.files(__package__) / "glsl" / f"{name}.glsl").read_text()


def _chosen_lines(text: str, defined: set[str]) -> Iterator[str]:
    """Settles the conditionals here, so that what is shipped has only its own dialect's code."""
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
    """The vertex and the fragment shader."""
    defined = {dialect.upper(), f"TO_{program.target.upper()}"}
    defined |= {"BYTES"} if program.reads_bytes else set()
    defined |= {"INTEGERS"} if program.is_integer else set()
    body = ["fill"]
    if program.source is not None:
        defined.add(f"FROM_{program.source.upper()}")
        is_encoder = (program.source, program.target) == ("dense", "packed")
        body = ["source", "dense_to_packed" if is_encoder else "convert"]

    def assemble(*names: str) -> str:
        text = "\n".join(map(_read, names))
        return DIALECTS[dialect].version + "".join(_chosen_lines(text, defined))

    return assemble("vertex"), assemble("common", "target", *body)


def check_indexable(size: Size, shape: Shape, layout: Layout, dialect: str, name: str) -> None:
    check_holds(size, shape, layout, name)
    lanes, limit = size[0] * size[1] * CHANNELS[layout], DIALECTS[dialect].max_lanes
    if lanes > limit:
        way_out = "use webgl2, or split" if dialect == "webgl1" else "split"
        raise ShapeError(
            f"{name} has {size[0]} x {size[1]} {layout} texels, which is {lanes} lanes, and "
            f"{dialect} indices are exact up to {limit}; {way_out} the tensor"
        )


def geometry_uniforms(shape: Shape, size: Size, source_size: Size | None) -> dict[str, Any]:
    """Every uniform but a fill's `value`."""
    # An empty tensor is no batches of a shape that can be divided by.
    uniforms = {"shape": (0, 1, 1) if 0 in shape else tuple(as_matrices(shape)), "width": size[0]}
    return uniforms if source_size is None else uniforms | {"source": 0, "source_size": source_size}
