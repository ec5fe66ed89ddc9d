"""Rows for `BatchStream`: beside Grain and lhotse, the cost of its state, and its memory."""

import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.harness import Contender, Contest, Row, Unavailable, needed
from tensorfill._bench.planning import padding_share, token_lengths
from tensorfill._types import Array

_ROW, _BUDGET, _GRAIN_ROWS = 2048, 8192, 128


def _documents(count: int) -> list[Array]:
    """Return documents whose tokens are all the document's number, counted from 1."""
    return [np.full(size, number, np.int32) for number, size in enumerate(token_lengths(count), 1)]


def _packed(count: int, rows_at_once: int) -> Iterator[Contest]:
    grain = needed("grain")
    samples = [{"input_ids": tokens} for tokens in _documents(count)]

    def ours() -> Iterator[tuple[Any, ...]]:
        stream = iter(tensorfill.BatchStream(samples, _ROW, packed=True, buffer=1000))
        while ids := [each["input_ids"] for row in islice(stream, rows_at_once) for each in row]:
            rows = tensorfill.pack_batch(ids, length=_ROW, strategy="in_order")
            yield rows.values, rows.positions(), rows.segment_ids()

    def theirs(packer: Any) -> Iterator[tuple[Any, ...]]:
        # The documents are in memory, so threads that read ahead would only slow it.
        reading = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
        source = grain.MapDataset.source(samples).to_iter_dataset(reading)
        rows = packer(source, length_struct={"input_ids": _ROW}, num_packing_bins=_GRAIN_ROWS)
        names = ("input_ids", "input_ids_positions", "input_ids_segment_ids")
        return (tuple(row[name] for name in names) for row in rows)

    def drain(make_rows: Callable[[], Any]) -> Callable[[], Any]:
        # A training loop keeps no rows, so the timed pass does not. `outcome` makes them again.
        deque(make_rows(), maxlen=0)
        return make_rows

    def outcome(make_rows: Callable[[], Any]) -> list[Array]:
        rows = list(make_rows())
        # The rows differ by design, but each document must be whole, with its own positions.
        tokens, positions = (np.concatenate([row[at].ravel() for row in rows]) for at in (0, 1))
        return [np.bincount(tokens)[1:], np.bincount(tokens, positions)[1:]]

    peers: dict[str, Callable[[], Any]] = {
        "Grain first-fit": partial(theirs, grain.experimental.FirstFitPackIterDataset),
        "Grain best-fit": partial(theirs, grain.experimental.BestFitPackIterDataset),
    }
    total = token_lengths(count).sum()
    note = ", ".join(
        f"{name} {1 - total / sum(row[0].size for row in rows()):.2%}"
        for name, rows in {"padding": ours, **peers}.items()
    )
    drained: dict[str, Contender] = {name: partial(drain, rows) for name, rows in peers.items()}
    yield Contest(partial(drain, ours), drained, outcome, note=note)


def _padded(count: int) -> Iterator[Contest]:
    sampling, text = needed("lhotse.dataset.sampling"), needed("lhotse.cut.text")
    examples = [text.TextExample("", tokens) for tokens in _documents(count)]

    def ours() -> list[Any]:
        return list(tensorfill.BatchStream(examples, _BUDGET, key=lambda each: len(each.tokens)))

    def theirs(buckets: int) -> list[Any]:
        constraint = sampling.TokenConstraint(max_tokens=_BUDGET)
        options = {"constraint": constraint, "num_buckets": buckets, "shuffle": True}
        return list(sampling.DynamicBucketingSampler(examples, **options))

    def numbers(batches: Iterable[Any]) -> list[list[int]]:
        return [[int(each.tokens[0]) - 1 for each in batch] for batch in batches]

    # Ten buckets are its default. More pad less, and take longer.
    peers: dict[str, Callable[[], Any]] = {
        f"lhotse, {buckets} buckets": partial(theirs, buckets) for buckets in (10, 50)
    }
    note = ", ".join(
        f"{name} {padding_share(token_lengths(count), numbers(batches())):.1%}"
        for name, batches in {"padding": ours, **peers}.items()
    )
    yield Contest(ours, peers, lambda each: [np.sort([*chain(*numbers(each))])], note=note)


def _state(packed: bool) -> Iterator[Contest]:
    samples = [{"input_ids": tokens} for tokens in _documents(20_000)]
    collate = tensorfill.Collator({"input_ids": 0})

    def run(takes_state: bool) -> list[int]:
        stream = tensorfill.BatchStream(samples, _ROW if packed else _BUDGET, packed=packed)
        sizes = []
        for batch in stream:
            sizes.append(collate(batch)["input_ids"].size)
            if takes_state:
                stream.state_dict()
        return sizes

    yield Contest(partial(run, True), {"no state": partial(run, False)}, lambda x: [np.array(x)])


# Each sample is a new object, so that one which is held shows.
_PASS = """
import itertools, pathlib, sys
import tensorfill
from tensorfill._bench.planning import token_lengths

count, sizes = int(sys.argv[2]), token_lengths(100_003).tolist()
def samples():
    return ({"input_ids": bytes(size)} for size in itertools.islice(itertools.cycle(sizes), count))
if sys.argv[1] == "stream":
    batches = tensorfill.BatchStream(samples(), 8192)
else:
    batches = tensorfill.BatchSampler([len(each["input_ids"]) for each in samples()], 8192)
seen = sum(map(len, batches))
print(seen, pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def _memory(count: int) -> Iterator[Contest]:
    if not Path("/proc/self/status").exists():
        raise Unavailable("needs Linux")

    def run(name: str) -> list[int]:
        """Return the samples seen in a new process, and its peak memory in KiB."""
        output = subprocess.check_output([sys.executable, "-c", _PASS, name, str(count)])
        return list(map(int, output.split()))

    peak, peak_of_peer = (run(name)[1] / 1024 for name in ("stream", "sampler"))
    yield Contest(
        partial(run, "stream"),
        {"BatchSampler of all the lengths": partial(run, "sampler")},
        lambda result: [np.array(result[:1])],
        note=f"peak memory {peak:.0f} MiB, BatchSampler {peak_of_peer:.0f} MiB",
    )


ROWS = [
    Row("BatchStream, 20,000 documents packed a row at a time", partial(_packed, 20_000, 1), 6, 3),
    Row("BatchStream, the same, 8 rows at a time", partial(_packed, 20_000, 8), 6, 3),
    Row("BatchStream, padded, 30,000 documents", partial(_padded, 30_000), max_rounds=3),
    Row("BatchStream, a state at every step, padded", partial(_state, False), 0.95),
    Row("BatchStream, a state at every step, short batches", partial(_state, True), 0.95),
    Row("BatchStream, memory, 1,000,000 samples", partial(_memory, 10**6), max_rounds=1),
    Row("BatchStream, memory, 10,000,000 samples", partial(_memory, 10**7), max_rounds=1),
]
