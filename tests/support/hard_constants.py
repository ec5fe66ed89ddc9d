"""Constants that a detour through a double, a cast or a compiler's folding would change."""

import numpy as np
import torch

import tensorfill as tf

CONSTANTS = [
    (2**53 + 1, torch.int64),
    (tf.LOWEST, torch.int64),
    ("18446744073709551615", torch.uint64),
    (tf.Quantized(1.25, scale=0.5, zero_point=128), torch.uint8),
    (True, torch.bool),
    (tf.LOWEST, torch.float16),
    (tf.LOWEST, torch.bfloat16),
    (tf.LOWEST, torch.float8_e4m3fn),
    # Rounded to float32 first, this would lie halfway between two float16 values.
    (1 + 2**-11 + 2**-30, torch.float16),
    (0.0, torch.float32),
    (-0.0, torch.float32),
    (float("nan"), torch.float32),
    ("-nan", torch.float32),
    (1e-45, torch.float32),
    (6e-8, torch.float16),
    ([2**53 + 1, -1], torch.int64),
    ([-0.0, "0.1"], torch.bfloat16),
]


def targets(device="cpu"):
    return [torch.ones(3, 2, device=device).to(dtype) for _, dtype in CONSTANTS]


def without_uint64_on_old_torch(tensors):
    """Torch 2.10 can neither save a program that has a uint64 tensor, nor select one under vmap."""
    is_old = torch.__version__ < "2.13"
    return [x.float() if is_old and x.dtype is torch.uint64 else x for x in tensors]


def store_each(targets):
    """Store each constant by every route that it can take into a graph."""
    results = []
    for x, (value, _) in zip(targets, CONSTANTS, strict=True):
        results += [
            tf.full_like(x, value),
            tf.fill_band(tf.pad(x, 0), value, lower=0),
            tf.fill_at(tf.pad(x, 0), [-1], value),
            tf.pad(x, ((1, 0), (0, 0)), fill_value=value),
            tf.pad_batch([x, x[:1]], value).values,
        ]
    return results


def expected(tensors=None):
    """What the CPU's kernels store for NumPy arrays of the same dtypes as the targets."""
    return store_each([np.ones((3, 2), str(x.dtype).split(".")[1]) for x in tensors or targets()])
