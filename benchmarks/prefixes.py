"""`merge_prefixes`: the call itself, and the log-probabilities of answers to one prompt."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import tensorfill
from benchmarks._jobs import contest_of, pretrained, time_in_turn
from tensorfill._bench.epoch import _docstrings
from tensorfill._bench.harness import OURS, Contest, Row, needed
from tensorfill._types import Array

_MODEL = "HuggingFaceTB/SmolLM2-135M"
_PADDED, _CACHED = "padded batch", "KV cache"


def _groups() -> list[list[int]]:
    """Return 64 prompts with 8 answers each, as lists."""
    random = np.random.default_rng(0)

    def tokens(median: int) -> list[int]:
        size = int(np.clip(random.lognormal(np.log(median), 0.8), 1, 2048))
        return random.integers(1, 50_000, size).tolist()  # type: ignore[no-any-return]

    return [prompt + tokens(60) for prompt in map(tokens, [220] * 64) for _ in range(8)]


def _merging() -> Iterator[Contest]:
    items = _groups()
    yield Contest(
        partial(tensorfill.merge_prefixes, items),
        {"pack_batch": partial(tensorfill.pack_batch, items)},
        outcome=lambda batch: batch.unpad(),
    )


def _merging_with_places() -> Iterator[Contest]:
    """The peer takes flat arrays, so both start from those, and it is given the positions."""
    radix_mlp, items = needed("radix_mlp"), tensorfill.Ragged.from_items(_groups(), "uint32")
    positions = tensorfill.pack_batch(items).positions()[0].astype("uint32")
    offsets = items.offsets[0].astype("uint32")

    def ours() -> tuple[Array, ...]:
        batch = tensorfill.merge_prefixes(items)
        return batch.values[0], batch.positions()[0], batch.places.values

    def outcome(result: tuple[Array, ...]) -> list[Array]:
        ids, depths, places = result[:3]
        return [np.array(len(ids)), ids[places], depths[places].astype("int64")]

    theirs = partial(radix_mlp.compute_fold_and_scatter, items.values, positions, offsets)
    yield Contest(ours, {"radix-mlp": theirs}, outcome)


class Job(NamedTuple):
    prompt: list[int]
    answers: list[list[int]]


@cache
def _model() -> Any:
    needed("torch")
    load = needed("transformers").AutoModelForCausalLM.from_pretrained
    return pretrained(load, _MODEL, dtype="float32")


def _job(prompt_size: int, answer_sizes: tuple[int, ...]) -> Job:
    tokenizer = pretrained(needed("transformers").AutoTokenizer.from_pretrained, _MODEL)
    ids = tokenizer("\n".join(_docstrings()[:100])).input_ids
    bounds = np.cumsum([prompt_size, *answer_sizes]).tolist()
    return Job(ids[:prompt_size], [ids[start:stop] for start, stop in pairwise(bounds)])


# Each way returns the logits that predict the answers' tokens, and computes no others. An
# answer's last token predicts nothing, so it is left out.


def _merged(job: Job) -> Any:
    items = [job.prompt + each[:-1] for each in job.answers]
    batch = tensorfill.merge_prefixes(items, like="torch")
    wanted = needed("torch").cat([places[len(job.prompt) - 1 :] for places in batch.places])
    inputs = tensorfill.huggingface.model_inputs(_model(), batch)
    return _model()(**inputs, logits_to_keep=wanted).logits[0]


def _padded(job: Job) -> Any:
    """Padding is on the right, so causal attention needs no mask, which is its fastest case."""
    ids = tensorfill.pad_batch([job.prompt + each[:-1] for each in job.answers], like="torch")
    is_real = tensorfill.pad_batch(job.answers, like="torch").mask()
    return _model()(ids.values, use_cache=False, logits_to_keep=is_real.shape[1]).logits[is_real]


def _cached(job: Job) -> Any:
    torch = needed("torch")
    keys = _model().base_model(torch.tensor([job.prompt[:-1]]), use_cache=True).cache
    keys.batch_repeat_interleave(len(job.answers))
    rest = tensorfill.pad_batch([job.prompt[-1:] + each[:-1] for each in job.answers], like="torch")
    return _model()(rest.values, cache=keys).logits[rest.mask()]


def _score(way: Callable[[Job], Any], has_gradients: bool, job: Job) -> tuple[Any, ...]:
    """Return the answers' log-probabilities, token by token, and the gradients of their sum."""
    torch = needed("torch")
    targets = torch.tensor([token for answer in job.answers for token in answer])
    with torch.inference_mode(not has_gradients):
        scores = -torch.nn.functional.cross_entropy(way(job), targets, reduction="none")
    if not has_gradients:
        return (scores,)
    return scores.detach(), *torch.autograd.grad(scores.sum(), list(_model().parameters()))


def _scoring(
    prompt_size: int, answer_sizes: tuple[int, ...], has_gradients: bool
) -> Iterator[Contest]:
    peer, way = (_PADDED, _padded) if has_gradients else (_CACHED, _cached)
    ways = {
        OURS: partial(_score, _merged, has_gradients),
        peer: partial(_score, way, has_gradients),
    }
    seconds = time_in_turn(ways, _job(prompt_size, answer_sizes), _job(8, (4, 3)))
    yield contest_of(seconds, [peer])


_JOBS = {
    "8 answers to a prompt": (256, (44, 50, 54, 58, 62, 66, 70, 76), 3),
    "4 choices": (400, (7, 9, 11, 13), 3.5),
    "a preference pair": (256, (128, 128), 1.35),
}

ROWS = [
    Row("merge_prefixes, 64 x 8 answers from lists", _merging, 0.5),
    Row("merge_prefixes, with positions and places", _merging_with_places),
    *(
        Row(f"{name}, forward and backward", partial(_scoring, prompt, answers, True), target, 1)
        for name, (prompt, answers, target) in _JOBS.items()
    ),
    *(
        Row(f"{name}, forward", partial(_scoring, prompt, answers, False), 1, 1)
        for name, (prompt, answers, _) in _JOBS.items()
    ),
]
