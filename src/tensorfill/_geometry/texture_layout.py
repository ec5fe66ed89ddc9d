"""How many texels a tensor takes in each layout, and the texture size that TF.js gives it."""

import math
from typing import Literal, NamedTuple, TypeAlias

from tensorfill._errors import ShapeError, quote
from tensorfill._types import Shape

# A texel holds one element ("unpacked"), four consecutive ones ("dense") or a 2x2 block ("packed").
Layout: TypeAlias = Literal["unpacked", "dense", "packed"]
# Width and height, in texels.
Size: TypeAlias = tuple[int, int]

CHANNELS: dict[Layout, int] = {"unpacked": 1, "dense": 4, "packed": 4}
LAYOUTS = tuple(CHANNELS)
# For each rank, this lists how many leading axes may form the texture's rows, best choice first.
_CUTS = {0: (0,), 1: (0,), 2: (1,), 3: (2, 1), 4: (3, 1)}


class Matrices(NamedTuple):
    """A shape as a stack of matrices. A vector is one row."""

    batches: int
    rows: int
    columns: int


def as_matrices(shape: Shape) -> Matrices:
    rows, columns = (1, 1, *shape)[-2:]
    return Matrices(math.prod(shape[:-2]), rows, columns)


def divide_up(count: int, divisor: int) -> int:
    return -(-count // divisor)


def check_layout(layout: object) -> None:
    if not isinstance(layout, str) or layout not in LAYOUTS:
        raise ShapeError(f"layout is {quote(layout)}", "it must be 'unpacked', 'dense' or 'packed'")


def texel_count(shape: Shape, layout: Layout) -> int:
    if layout != "packed":
        return divide_up(math.prod(shape), CHANNELS[layout])
    batches, rows, columns = as_matrices(shape)
    return batches * divide_up(rows, 2) * divide_up(columns, 2)


def _squarish(texels: int) -> Size:
    height = math.isqrt(texels - 1) + 1
    return divide_up(texels, height), height


def _natural_size(shape: Shape, layout: Layout, max_size: int) -> Size | None:
    """Return the size at which the texture's rows follow the tensor's, or None if none fits."""
    side = 2 if layout == "packed" else 1
    if layout == "packed":
        _, rows, columns = as_matrices(shape)
        shape = (*shape[:-2], rows + rows % 2, columns + columns % 2)
    if len(shape) != 2:
        shape = tuple(size for size in shape if size != 1)
    for cut in _CUTS.get(len(shape), ()):
        rows, columns = math.prod(shape[:cut]), math.prod(shape[cut:])
        if max(rows, columns) <= side * max_size:
            return divide_up(columns, side), divide_up(rows, side)
    return None


def texture_size(shape: Shape, layout: Layout, max_size: int) -> Size:
    """Return the size that TF.js gives `shape`, or raise if a side would be over `max_size`."""
    texels = texel_count(shape, layout)
    if texels == 0:
        return 0, 0
    size = None if layout == "dense" else _natural_size(shape, layout, max_size)
    width, height = size or _squarish(texels)
    if max(width, height) > max_size:
        raise ShapeError(
            f"shape {shape} takes {width} x {height} texels in the {layout} layout, and a "
            f"texture's limit is {max_size} x {max_size}",
            "split the tensor",
        )
    return width, height


def check_holds(size: Size, shape: Shape, layout: Layout, name: str) -> None:
    """Raise if a texture of `size`, which the message calls `name`, is too small for `shape`."""
    needed, (width, height) = texel_count(shape, layout), size
    if width * height < needed:
        raise ShapeError(
            f"{name} has {width} x {height} = {width * height} texels, and shape {shape} takes "
            f"{needed} in the {layout} layout",
            "texture.size gives a size that holds it",
        )
