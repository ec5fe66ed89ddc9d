"""The main jobs at real sizes, each checked byte for byte against NumPy and timed beside it."""

import statistics
import time
from collections.abc import Callable

import numpy as np

import tensorfill


def compare(job: str, ours: Callable[[], np.ndarray], theirs: Callable[[], np.ndarray]) -> None:
    actual, expected = ours(), theirs()
    if (actual.shape, actual.tobytes()) != (expected.shape, expected.tobytes()):
        raise SystemExit(f"{job}: the bytes differ from NumPy's")
    del actual, expected
    times: dict[Callable[[], np.ndarray], list[float]] = {ours: [], theirs: []}
    for _ in range(9):
        for contender, samples in times.items():
            start = time.perf_counter()
            contender()
            samples.append(time.perf_counter() - start)
    own, other = map(statistics.median, times.values())
    print(f"{job:56}{own * 1e3:7.2f} ms{other / own:6.1f}x NumPy, same bytes")


def padded_batch() -> None:
    random = np.random.default_rng(0)
    rows = [random.integers(0, 50_257, size).tolist() for size in random.integers(1, 513, 200)]

    def row_loop() -> np.ndarray:
        padded = np.full((len(rows), max(map(len, rows))), 50_256)
        for index, row in enumerate(rows):
            padded[index, : len(row)] = row
        return padded

    compare(
        "200 token lists into a batch", lambda: tensorfill.pad_batch(rows, 50_256).values, row_loop
    )


def packed_corpus() -> None:
    random = np.random.default_rng(0)
    lengths = random.lognormal(5.4, 1.0, 20_000).clip(1, 2048).astype(int)
    tokens = random.integers(0, 50_257, lengths.sum(), "int32")
    corpus = tensorfill.Ragged.from_lengths(tokens, lengths)

    def with_tensorfill() -> np.ndarray:
        return tensorfill.pack_batch(corpus, 50_256, length=2048).values

    # NumPy has no planner, so it is given the rows and only has to copy.
    documents, plan = list(corpus), [row.tolist() for row in tensorfill.plan_packs(lengths, 2048)]

    def row_loop() -> np.ndarray:
        packed = np.full((len(plan), 2048), 50_256, "int32")
        for row, items in zip(packed, plan, strict=True):
            joined = np.concatenate([documents[item] for item in items])
            row[: len(joined)] = joined
        return packed

    padded = sum(part.size * part.max() for part in lengths.reshape(-1, 32))
    compare("20,000 documents packed into rows of 2,048", with_tensorfill, row_loop)
    print(
        f"  padding: {1 - len(tokens) / (len(plan) * 2048):.2%} of these rows, "
        f"and {1 - len(tokens) / padded:.0%} of random batches of 32"
    )


def pooled_texts() -> None:
    """A stand-in for an embedder: the greatest of each feature over a text's tokens."""
    random = np.random.default_rng(0)
    table = random.standard_normal((1000, 64), "float32")
    table[0] = -np.inf  # This is the row of the pad value.
    lengths = random.lognormal(3.5, 1.0, 2000).clip(1, 512).astype(int)
    texts = [random.integers(1, len(table), length) for length in lengths]

    def embed(batch: list[np.ndarray]) -> np.ndarray:
        return table[tensorfill.pad_batch(batch).values].max(axis=1)

    def in_arrival_order() -> np.ndarray:
        return np.concatenate([embed(texts[at : at + 32]) for at in range(0, len(texts), 32)])

    compare(
        "2,000 texts pooled by map_batches, against 32 at a time",
        lambda: np.stack(tensorfill.map_batches(embed, texts)),
        in_arrival_order,
    )


def shared_prompts() -> None:
    """A stand-in for a causal model: a layer for each token and its position."""
    random = np.random.default_rng(0)
    prompts = random.integers(0, 1000, (8, 256)).tolist()
    items = [prompt + random.integers(0, 1000, 60).tolist() for prompt in prompts for _ in range(8)]
    tokens, positions = random.standard_normal((2, 1000, 256), "float32")

    def layer(ids: np.ndarray, depths: np.ndarray) -> np.ndarray:
        return np.maximum(tokens[ids] + positions[depths], 0).max(axis=-1)

    def with_tensorfill() -> np.ndarray:
        batch = tensorfill.merge_prefixes(items)
        return np.stack(batch.unpad(layer(batch.values, batch.positions())))

    compare(
        "a layer over 8 prompts with 8 answers each, merged",
        with_tensorfill,
        lambda: layer(np.array(items), np.arange(len(items[0]))),
    )
    print(f"  {tensorfill.merge_prefixes(items)}")


def kv_cache() -> None:
    # Layers, keys and values, sequences, heads, positions, head size.
    shape = (12, 2, 4, 12, 1024, 64)
    ours, theirs = np.empty(shape, "bfloat16"), np.empty(shape, "bfloat16")

    def with_numpy() -> np.ndarray:
        theirs.view(np.uint16).fill(0x7FC0)
        return theirs

    compare(
        "GPT-2's bfloat16 KV cache (144 MiB) reset to NaN",
        lambda: tensorfill.fill(ours, np.nan),
        with_numpy,
    )


def attention_mask() -> None:
    is_future = np.triu(np.ones((1024, 1024), bool), 1)
    ours, theirs = np.zeros((2, 8, 1, 1024, 1024), "float16")

    def with_numpy() -> np.ndarray:
        np.copyto(theirs, np.finfo("float16").min, where=is_future)
        return theirs

    compare(
        "a causal float16 attention mask, 8 x 1024 x 1024",
        lambda: tensorfill.fill(ours, tensorfill.LOWEST, where=is_future),
        with_numpy,
    )


def colour_window() -> None:
    ours, theirs = np.zeros((2, 1080, 1920, 3), "uint8")
    window, orange = np.s_[100:900, 300:1700], (255, 128, 0)

    def with_tensorfill() -> np.ndarray:
        tensorfill.fill(ours[window], orange)
        return ours

    def with_numpy() -> np.ndarray:
        rows = theirs[window]
        rows[0] = orange
        rows[1:] = rows[0]
        return theirs

    compare("a colour window in a 1080p frame", with_tensorfill, with_numpy)


if __name__ == "__main__":
    batch = tensorfill.pad_batch([[464, 3290, 318], [15496]], 50_256, side="left", multiple_of=4)
    print(f"A batch padded on the left:\n{batch.values}")
    print(f"its mask:\n{batch.mask('int8')}\nand its positions:\n{batch.positions()}\n")
    documents = [[464, 3290], [15496, 11, 995, 13, 198], [40, 716, 994]]
    batch = tensorfill.pack_batch(documents, 50_256, length=6)
    print(f"Three documents packed into two rows:\n{batch.values}")
    print(f"their positions:\n{batch.positions()}")
    print(f"and the second row's attention mask:\n{batch.attention_mask('int8')[1, 0]}\n")
    merged = tensorfill.merge_prefixes([[464, 3290, 318, 922], [464, 3290, 468, 257, 7894]])
    print(f"Two answers that share their prompt:\n{merged.values}")
    print(f"their positions:\n{merged.positions()}")
    print(f"and their attention mask:\n{merged.attention_mask('int8')[0, 0]}\n")
    print(f"CPU path: {tensorfill.devices()[0].description}")
    batching = padded_batch, packed_corpus, pooled_texts, shared_prompts
    for job in (*batching, kv_cache, attention_mask, colour_window):
        job()
