"""The corpus example packs a shard in memory that does not grow with the shard."""

import runpy
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parts import peak_bytes

EXAMPLE = Path(__file__).parents[2] / "examples" / "pack_corpus.py"


@pytest.mark.slow
def test_memory_is_that_of_a_slice(tmp_path, monkeypatch):
    example, write, held = runpy.run_path(str(EXAMPLE)), pq.ParquetWriter.write_table, []

    def write_and_measure(writer, table):
        held.append(pa.total_allocated_bytes())
        write(writer, table)

    def peak_for(documents):
        (shard,) = example["write_corpus"](tmp_path, 1, documents)
        held.clear()
        before = pa.total_allocated_bytes()
        with monkeypatch.context() as patch:
            patch.setattr(pq.ParquetWriter, "write_table", write_and_measure)
            in_python = peak_bytes(lambda: example["pack_shard"](shard))
        return in_python + max(held) - before

    peak_for(100)  # The first call imports.
    assert peak_for(6000) < 2 * peak_for(1000)
