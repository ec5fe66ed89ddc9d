"""Embedding the standard library's docstrings with `map_batches`, tokenising included."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import tensorfill
from benchmarks._jobs import contest_of, pretrained, time_in_turn
from tensorfill._bench.epoch import _docstrings
from tensorfill._bench.harness import OURS, Contest, Row, needed

_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH_SIZES = (1, 4, 8, 16, 32)
_DEFAULTS = "encode, 32 at a time"


@cache
def _embedder() -> Any:
    return pretrained(needed("sentence_transformers").SentenceTransformer, _MODEL, device="cpu")


def _tokenize(texts: list[str]) -> Any:
    embedder = _embedder()
    return embedder.tokenizer(texts, truncation=True, max_length=embedder.max_seq_length).input_ids


def _ours(texts: list[str]) -> tuple[Any]:
    """The peer's own modules run, so only the batching differs."""
    torch, embedder = needed("torch"), _embedder()

    def embed(items: list[list[int]]) -> Any:
        batch = tensorfill.pad_batch(items, embedder.tokenizer.pad_token_id, like="torch")
        features = {"input_ids": batch.values, "attention_mask": batch.mask("int64")}
        return embedder(features)["sentence_embedding"]

    with torch.inference_mode():
        return (torch.stack(tensorfill.map_batches(embed, _tokenize(texts), progress=False)),)


def _theirs(batch_size: int, texts: list[str]) -> tuple[Any]:
    return (_embedder().encode(texts, batch_size=batch_size, convert_to_tensor=True),)


@cache
def _measured(count: int, fewest_characters: int) -> tuple[dict[str, float], str]:
    texts = [text for text in _docstrings() if len(text) >= fewest_characters][:count]
    peers = {f"encode, {size} at a time": partial(_theirs, size) for size in _BATCH_SIZES}
    seconds = time_in_turn({OURS: _ours, **peers}, texts, texts[:8])
    return seconds, f"{sum(map(len, _tokenize(texts))) / len(texts):.0f} tokens a text"


def _embedding(count: int, fewest_characters: int, peer: str | None = None) -> Iterator[Contest]:
    seconds, note = _measured(count, fewest_characters)
    yield contest_of(seconds, [peer] if peer else [name for name in seconds if name != OURS], note)


ROWS = [
    Row("embed 600 docstrings, best batch size", partial(_embedding, 600, 0), 1.4, 1),
    Row("embed 600 docstrings, default batch size", partial(_embedding, 600, 0, _DEFAULTS), 1.9, 1),
    Row("embed 64 long docstrings, best batch size", partial(_embedding, 64, 600), 1, 1),
]
