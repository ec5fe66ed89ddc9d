"""Kernels made of torch's own operations, for tensors that are not plain dense CPU memory:
other devices, autograd, lazy conjugation and subclasses. A region is the tensor itself."""

from tensorfill._registry import declare_kernels

DTYPE_NAMES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex32", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
)

declare_kernels(
    "torch",
    {
        "fill": f"{__name__}.fill:fill",
        "masked_fill": f"{__name__}.fill:fill",
        "pad": f"{__name__}.pad:pad",
        "pad_rows": f"{__name__}.pad:pad_rows",
        "pad_batch": f"{__name__}.pad:pad_batch",
    },
    dtypes=DTYPE_NAMES,
)
