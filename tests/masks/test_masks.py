"""`causal_mask` on the host."""

import itertools

import numpy as np
import pytest
import torch
from support.strategies import FIXED_SIZE_DTYPES, as_bytes, random_array, same

from tensorfill import LOWEST, FillValueError, ShapeError, causal_mask


def visible(queries, keys, window=None):
    seen = np.tri(queries, keys, keys - queries, bool)
    return seen if window is None else seen & ~np.tri(queries, keys, keys - queries - window, bool)


def test_every_small_size_and_window():
    for keys, window in itertools.product(range(7), (None, 1, 2, 5, 100)):
        for queries in range(keys + 1):
            assert same(causal_mask(queries, keys, window=window), visible(queries, keys, window))
    assert same(causal_mask(700, window=2**70), visible(700, 700))


@pytest.mark.parametrize("dtype", FIXED_SIZE_DTYPES, ids=str)
def test_any_dtype(dtype):
    marks = random_array((2,), dtype, 0)
    actual = causal_mask(70, 150, dtype, window=40, keep=marks[1, ...], pad=marks[0, ...])
    assert actual.dtype == dtype
    assert same(as_bytes(actual), as_bytes(marks)[visible(70, 150, 40).astype(int)])


def test_objects():
    assert causal_mask(2, dtype=object, keep="yes", pad=None).tolist() == [
        ["yes", None],
        ["yes", "yes"],
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn])
def test_an_additive_torch_mask(dtype):
    mask = causal_mask(2, 3, dtype, keep=0, pad=LOWEST, like="torch")
    assert mask.dtype == dtype
    assert mask.tolist() == [[0, 0, torch.finfo(dtype).min], [0, 0, 0]]


def test_attention_over_a_cache_equals_the_last_rows_of_causal_attention():
    attend = torch.nn.functional.scaled_dot_product_attention
    query, key, value = torch.rand(3, 1, 2, 7, 4, generator=torch.Generator().manual_seed(0))
    cached = attend(query[..., 4:, :], key, value, causal_mask(3, 7, like=query))
    torch.testing.assert_close(cached, attend(query, key, value, is_causal=True)[..., 4:, :])


def test_the_values_get_their_gradients():
    keep, pad = torch.ones((), requires_grad=True), torch.zeros((), requires_grad=True)
    causal_mask(3, 4, torch.float32, keep=keep, pad=pad, like=keep).sum().backward()
    assert (keep.grad, pad.grad) == (9, 3)


@pytest.mark.parametrize(
    ("error", "message", "arguments", "options"),
    [
        (ShapeError, "3 queries and 2 keys", (3, 2), {}),
        (ShapeError, "queries is -1", (-1,), {}),
        (ShapeError, "keys", (1, 2.5), {}),
        (ShapeError, "window is 0", (2,), {"window": 0}),
        (ShapeError, "keep has shape", (2,), {"keep": [1, 1]}),
        (ShapeError, "", (2**40,), {}),
        (FillValueError, "pad", (2, 2, "float16"), {"pad": -1e9}),
    ],
)
def test_bad_input(error, message, arguments, options):
    with pytest.raises(error, match=message or None):
        causal_mask(*arguments, **options)
