"""The same rows of numbers, as each library that people hold them in would have them."""

import numpy as np


def _arrow(list_type):
    def spell(rows, dtype):
        import pyarrow as pa

        return pa.array(rows, getattr(pa, list_type)(pa.from_numpy_dtype(dtype)))

    return spell


def _chunked(rows, dtype):
    import pyarrow as pa

    column = _arrow("list_")([[], *rows], dtype)[1:]
    return pa.chunked_array([column[:1], column[1:]])


def _polars(rows, dtype):
    import polars

    return polars.from_arrow(_arrow("large_list")(rows, dtype))


def _pandas_arrow(rows, dtype):
    import pandas

    return pandas.Series(pandas.arrays.ArrowExtensionArray(_arrow("list_")(rows, dtype)))


def _pandas_objects(rows, dtype):
    return _arrow("list_")(rows, dtype).to_pandas()


def _arrays(rows, dtype):
    return [np.array(row, dtype) for row in rows]


def _untyped_empties(rows, dtype):
    """An empty row that is made without a dtype is float64 in NumPy, and float32 in torch."""
    return [np.array(row, dtype) if row else np.array([]) for row in rows]


def _torch(rows, dtype):
    import torch

    return [torch.from_numpy(np.array(row, dtype)) if row else torch.tensor([]) for row in rows]


def _ranges(rows, dtype):
    def as_range(row):
        is_run = row and type(row[0]) is int and row == list(range(row[0], row[0] + len(row)))
        return range(row[0], row[0] + len(row)) if is_run else row or range(0)

    return list(map(as_range, rows))


def jax_arrays(rows, dtype):
    import jax

    return list(map(jax.device_put, _arrays(rows, dtype)))


# Those that give a list, whose items can be mixed with another's.
ITEMWISE = {
    "lists": lambda rows, dtype: rows,
    "tuples": lambda rows, dtype: list(map(tuple, rows)),
    "ranges": _ranges,
    "scalars": lambda rows, dtype: [list(row) for row in _arrays(rows, dtype)],
    "arrays": _arrays,
    "untyped empties": _untyped_empties,
    "torch": _torch,
}
COLUMNS = {
    **{name: _arrow(name) for name in ("list_", "large_list", "list_view", "large_list_view")},
    "chunked": _chunked,
    "polars": _polars,
    "pandas arrow": _pandas_arrow,
    "pandas objects": _pandas_objects,
}

NUMBERS = {
    "int64": [0, 1, 2, 3, -1, 2**24 + 1, 2**53 + 1, -(2**63), 2**63 - 1],
    "uint64": [0, 1, 2, 2**53 + 1, 2**63, 2**64 - 1],
    "int8": [0, 1, 2, -128, 127],
    "float32": [0.0, -0.0, 0.5, 2.0**-140, 2.0**100, float("inf")],
    "float64": [0.1, -0.0, 5e-324, 1e300, 3.0],
    "bool": [False, True],
}


def random_rows(random, dtype):
    """At least one row has an element."""
    pool, rows = NUMBERS[dtype], []
    while not any(rows):
        sizes = random.integers(0, 4, random.integers(1, 5))
        rows = [[pool[at] for at in random.integers(0, len(pool), size)] for size in sizes]
    return rows


def assert_exact(found, rows):
    """Python compares an int with a float exactly, and repr tells -0.0 from 0.0."""
    assert all("object" not in str(row.dtype) for row in found)
    values = [row.tolist() for row in found]
    assert values == rows
    zeros = [(x, y) for pair in zip(values, rows, strict=True) for x, y in zip(*pair, strict=True)]
    assert all(repr(x) == repr(y) for x, y in zeros if type(x) is type(y) is float)
