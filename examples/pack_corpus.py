"""Pack a corpus of Parquet shards once, and train from the stored rows.

One function packs a slice of documents. `datasets.map` runs it in several processes, and so does
a Dask cluster. Neither holds more than a slice in each process, whatever the size of the corpus.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tensorfill

END, VOCABULARY = 2, 100
ROW = 128  # Tokens in a row.
SLICE = 100  # Documents that are packed at once. Real corpora do well with 10,000.


def pack(table):
    """Return rows without padding, each with the lengths of its documents."""
    batch = tensorfill.pack_batch(table["input_ids"], length=ROW, end_value=END, too_long="split")
    order = np.lexsort((batch.starts, batch.rows))
    order = order[batch.lengths[order] > 0]  # An empty document is in no row.
    is_real = batch.mask()
    columns = {
        "input_ids": (batch.values[is_real], is_real.sum(1)),
        "seq_lengths": (batch.lengths[order], np.bincount(batch.rows[order])),
    }
    return pa.table(
        {
            name: pa.ListArray.from_arrays(np.append(0, counts.cumsum()), values)
            for name, (values, counts) in columns.items()
        }
    )


def with_datasets(shards, folder):
    import datasets

    datasets.disable_progress_bars()
    corpus = datasets.Dataset.from_parquet(list(map(str, shards)), cache_dir=str(folder / "cache"))
    packed = corpus.with_format("arrow").map(
        pack, batched=True, batch_size=SLICE, num_proc=2, remove_columns=corpus.column_names
    )
    return packed.with_format(None)


def pack_shard(shard):
    target = shard.with_suffix(".packed")
    schema = pa.schema({"input_ids": pa.list_(pa.int32()), "seq_lengths": pa.list_(pa.int64())})
    with pq.ParquetFile(shard, pre_buffer=False) as file, pq.ParquetWriter(target, schema) as out:
        for part in file.iter_batches(SLICE, columns=["input_ids"]):
            out.write_table(pack(part))
    return target


def with_dask(shards):
    from distributed import Client, LocalCluster

    # The scheduler serves HTTP even without a dashboard, so that is kept on loopback too.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GiB"}
    with LocalCluster(**local, **workers) as cluster, Client(cluster) as client:
        return client.gather(client.map(pack_shard, shards))


def write_corpus(folder, count=4, documents=200):
    random, shards = np.random.default_rng(0), [folder / f"{at}.parquet" for at in range(count)]
    for shard in shards:
        lengths = random.lognormal(3, 1.2, documents).astype(int)
        ids = [random.integers(END + 1, VOCABULARY, length, np.int32) for length in lengths]
        pq.write_table(pa.table({"input_ids": ids}), shard, row_group_size=SLICE)
    return shards


def documents_of(shard):
    """What the model must see: each document and its end, and a long one in pieces of a row."""
    ended = [[*ids, END] for ids in pq.read_table(shard)["input_ids"].to_pylist() if ids]
    return [ids[at : at + ROW] for ids in ended for at in range(0, len(ids), ROW)]


def check_rows(rows, documents):
    found = []
    for row in rows:
        assert len(row["input_ids"]) == sum(row["seq_lengths"]) <= ROW
        found += tensorfill.Ragged.from_lengths(np.array(row["input_ids"]), row["seq_lengths"])
    assert sorted(each.tolist() for each in found) == sorted(documents)


def train(rows, documents):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=1, initializer_range=0.3, **sizes
    )
    model = transformers.LlamaForCausalLM(config)
    with torch.no_grad():
        singles = [torch.tensor([ids]) for ids in documents if len(ids) > 1]
        total = sum(model(ids, labels=ids).loss * (ids.numel() - 1) for ids in singles)
        alone = total / sum(ids.numel() - 1 for ids in singles)

    collate = tensorfill.huggingface.PackingCollator(model, length=ROW)
    optimizer, losses = torch.optim.AdamW(model.parameters()), []
    for _ in range(2):
        loss = model(**collate(rows)).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    print(f"loss of the stored rows {losses[0]:.5f}, and of the documents alone {alone:.5f}")
    assert abs(losses[0] - alone) < 1e-4
    assert losses[1] < losses[0]


if __name__ == "__main__":
    os.environ["HF_HUB_OFFLINE"] = "1"
    with tempfile.TemporaryDirectory() as name:
        shards = write_corpus(Path(name))
        documents = [documents_of(shard) for shard in shards]
        everything = [ids for each in documents for ids in each]

        mapped = with_datasets(shards, Path(name))
        check_rows(mapped, everything)
        stored = [pq.read_table(each).to_pylist() for each in with_dask(shards)]
        check_rows([row for rows in stored for row in rows], everything)
        used = sum(map(len, everything)) / (len(mapped) * ROW)
        print(f"{len(everything)} documents in {len(mapped)} rows, which are {used:.1%} full")

        train(stored[0], documents[0])
