"""The spellings whose libraries are slow to import, or must have a process of their own."""

from pathlib import Path

import numpy as np
import pytest
from support.processes import run_python
from support.spellings import assert_exact

import tensorfill

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]


def test_jax():
    output = run_python(
        """
        import jax, numpy as np, tensorfill
        from support.spellings import NUMBERS, assert_exact, jax_arrays, random_rows

        random = np.random.default_rng(0)
        for dtype in NUMBERS:
            rows = random_rows(random, dtype)
            batch = tensorfill.pad_batch([*jax_arrays(rows, dtype), jax.numpy.array([])], False)
            assert_exact(tensorfill.pad_batch(batch.unpad(), like="numpy").unpad(), [*rows, []])
            print(isinstance(batch.values, jax.Array), batch.values.dtype == dtype)
        """,
        JAX_PLATFORMS="cpu",
        JAX_ENABLE_X64="1",
        PYTHONPATH=str(Path(__file__).parents[1]),
    )
    assert output.split() == ["True"] * 12


def test_datasets_and_parquet(tmp_path):
    import datasets
    import pyarrow.parquet

    rows = [[2**53 + 1, 2], [], [3]]
    dataset = datasets.Dataset.from_dict({"ids": rows})
    dataset.to_parquet(tmp_path / "rows.parquet")
    column = pyarrow.parquet.read_table(tmp_path / "rows.parquet")["ids"]
    for items in (dataset["ids"], dataset.with_format("numpy")["ids"], column):
        assert_exact(tensorfill.pad_batch(items).unpad(), rows)
    assert_exact(tensorfill.pad_batch(dataset.select([2, 0])["ids"]).unpad(), [rows[2], rows[0]])
    assert tensorfill.pad_batch(column).values.dtype == np.int64
