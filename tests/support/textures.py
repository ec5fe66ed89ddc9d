"""The texture layouts as index arithmetic, and what real TF.js was recorded to store."""

import json
import math
from pathlib import Path

import numpy as np

from support.strategies import as_bytes

LAYOUTS = ("unpacked", "dense", "packed")
PROGRAMS = [
    *(f"fill_{layout}" for layout in LAYOUTS),
    *(f"{old}_to_{new}" for old in LAYOUTS for new in LAYOUTS),
    "bytes_to_packed",
]
RECORDED = json.loads((Path(__file__).parents[1] / "data/tfjs_recordings.json").read_text())


def channels(layout):
    return 1 if layout == "unpacked" else 4


def lanes_of(shape, layout):
    """For each element in C order, its index among the texture's lanes."""
    flat = np.arange(math.prod(shape))
    if layout != "packed" or flat.size == 0:
        return flat
    rows, columns = (1, 1, *shape)[-2:]
    batch, row, column = flat // (rows * columns), flat // columns % rows, flat % columns
    texel = (batch * ((rows + 1) // 2) + row // 2) * ((columns + 1) // 2) + column // 2
    return 4 * texel + 2 * (row % 2) + column % 2


def encode_twin(x, layout, size):
    texels = np.zeros((size[1], size[0], channels(layout)), x.dtype)
    as_bytes(texels).reshape(-1)[lanes_of(x.shape, layout)] = as_bytes(x).reshape(-1)
    return texels


def dirty_texels(x, layout, size):
    """With something in the unused lanes, as TF.js leaves them."""
    texels = encode_twin(x, layout, size)
    texels[~encode_twin(np.ones(x.shape, bool), layout, size)] = 9
    return texels


def counting(shape, dtype="float32"):
    """1, 2, 3..., as the recordings' inputs are."""
    return np.arange(1, math.prod(shape) + 1).astype(dtype).reshape(shape)


def recorded_cases():
    """(layout, input, size, texels), with the lanes that TF.js leaves unspecified set to zero."""
    for group in ("packed", "repacked", "unpacked", "dense", "bytes"):
        for case in RECORDED[group]:
            layout = "dense" if group == "dense" else "packed" if "rgba" in case else "unpacked"
            x = counting(case["shape"], "uint8" if group == "bytes" else "float32")
            stored = np.array(case.get("rgba", case.get("r")), np.float32)
            used = lanes_of(x.shape, layout)
            texels = np.zeros_like(stored)
            texels[used] = stored[used]
            size = case["width"], case["height"]
            yield layout, x, size, texels.reshape(size[1], size[0], channels(layout))


def shader_cases(name, shader):
    """(source texels or None, uniforms, expected texels) for a program, at awkward sizes."""
    old, new = name.split("_")[0], name.split("_")[-1]
    specials = np.float32([-0.0, np.nan, np.inf, -np.inf, 0.1, 3.4028234e38])
    shapes = [(), (7,), (2, 3, 5), (3, 4, 6), (5, 3, 1), (2, 1, 9, 7), (33, 35), (0, 3)]
    for index, shape in enumerate(shapes):
        count = math.prod(shape)
        size, source_size = (index + 3, count // (index + 3) + 1), (7, count // 7 + 1)
        if old == "fill":
            value = specials[index % len(specials)]
            uniforms = shader.uniforms(shape, size=size, fill_value=value)
            yield None, uniforms, encode_twin(np.full(shape, value), new, size)
            continue
        x = counting(shape, "uint8" if old == "bytes" else "float32")
        if old != "bytes":
            x.reshape(-1)[: len(specials)] = specials[:count]
        source = dirty_texels(x, "dense" if old == "bytes" else old, source_size)
        uniforms = shader.uniforms(shape, size=size, source_size=source_size)
        yield source, uniforms, encode_twin(x.astype("float32"), new, size)
