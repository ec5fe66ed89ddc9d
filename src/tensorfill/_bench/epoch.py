"""One epoch of fine-tuning a pretrained model on real text, batched in four ways.

Every way starts from the same weights, sees the same documents and takes about as many steps.
The ways take their steps in turn, so that a change in the machine's load falls on all alike.
"""

import ast
import copy
import sysconfig
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.harness import Contest, Row, Unavailable, needed

_MODEL = "EleutherAI/pythia-14m"
_DOCUMENTS, _HELD_OUT, _LONGEST = 320, 64, 256
# These three are the defaults of transformers' Trainer.
_BATCH_SIZE, _LEARNING_RATE, _MAX_GRADIENT_NORM = 8, 5e-5, 1.0
_NO_LABEL = -100
_DEFAULT, _GROUPED, _SAMPLED, _PACKED = "default", "group_by_length", "BatchSampler", "packed"

Documents = list[list[int]]
Collate = Callable[[Documents], dict[str, Any]]


@dataclass
class Epoch:
    """One way of batching, and what was measured with it."""

    batches: list[list[int]]
    collate: Collate
    seconds: float = 0
    tokens: int = 0
    positions: int = 0  # This counts the padding too.
    seen: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # On held-out text, before and after.

    def __str__(self) -> str:
        return (
            f"{self.tokens / self.seconds:.0f} real tokens/s, {len(self.batches)} steps, "
            f"padding {1 - self.tokens / self.positions:.1%}, "
            f"held-out loss {self.losses[0]:.3f} to {self.losses[1]:.3f}"
        )


def _docstrings() -> list[str]:
    """Return the docstrings of the standard library's top-level modules, in a seeded order."""
    kinds = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
    found = {
        ast.get_docstring(node)
        for path in Path(sysconfig.get_path("stdlib")).glob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, kinds)
    }
    texts = sorted(filter(None, found))
    return [texts[at] for at in np.random.default_rng(0).permutation(len(texts))]


def _padded(pad_id: int, documents: Documents) -> dict[str, Any]:
    batch = tensorfill.pad_batch(documents, pad_id, like="torch")
    labels = tensorfill.pad_batch(documents, _NO_LABEL, like="torch").values
    return {"input_ids": batch.values, "attention_mask": batch.mask("int64"), "labels": labels}


def _packed(documents: Documents) -> dict[str, Any]:
    batch = tensorfill.pack_batch(documents, like="torch")
    positions = batch.positions()
    return {
        "input_ids": batch.values,
        "position_ids": positions,
        "attention_mask": batch.attention_mask(),
        "labels": batch.values.masked_fill(positions == 0, _NO_LABEL),
    }


def _under_budget(lengths: list[int], steps: int, packed: bool) -> list[list[int]]:
    """Return our batches under the smallest budget that takes no more steps than the peers do."""
    samplers = (tensorfill.BatchSampler(lengths, at, packed=packed) for at in count(max(lengths)))
    return list(next(sampler for sampler in samplers if len(sampler) <= steps))


def _plan(tokenizer: Any, lengths: list[int]) -> dict[str, Epoch]:
    """The peers are the samplers and the collator that Trainer would use."""
    torch, transformers = needed("torch"), needed("transformers")
    samplers, seeded = torch.utils.data, torch.Generator().manual_seed(0)
    collator = transformers.DataCollatorForSeq2Seq(tokenizer)

    def theirs(sampler: Any) -> Epoch:
        return Epoch(
            list(samplers.BatchSampler(sampler, _BATCH_SIZE, drop_last=False)),
            lambda documents: collator([{"input_ids": ids, "labels": ids} for ids in documents]),
        )

    default = theirs(samplers.RandomSampler(lengths, generator=seeded))
    grouped = needed("transformers.trainer_pt_utils").LengthGroupedSampler
    ours = partial(_under_budget, lengths, len(default.batches))
    return {
        _DEFAULT: default,
        _GROUPED: theirs(grouped(_BATCH_SIZE, lengths=lengths, generator=seeded)),
        _SAMPLED: Epoch(ours(packed=False), partial(_padded, tokenizer.pad_token_id)),
        _PACKED: Epoch(ours(packed=True), _packed),
    }


def _held_out_loss(model: Any, documents: Documents) -> float:
    """Return the loss for each predicted token, with one document at a time."""
    torch = needed("torch")
    model.eval()
    with torch.no_grad():
        rows = [torch.tensor([ids]) for ids in documents]
        losses = [model(row, labels=row, use_cache=False).loss.item() for row in rows]
    return float(np.average(losses, weights=[len(ids) - 1 for ids in documents]))


def _train(model: Any, epoch: Epoch, documents: Documents) -> Iterator[None]:
    """Take one step for each `next`. The time covers the collator, both passes and the update."""
    torch = needed("torch")
    optimizer = torch.optim.AdamW(model.train().parameters(), 0, weight_decay=0, fused=True)

    def step(chosen: Documents, rate: float) -> int:
        inputs = epoch.collate(chosen)
        model(**inputs, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
        return int(inputs["input_ids"].numel())

    for done, batch in enumerate(epoch.batches):
        chosen, start = [documents[at] for at in batch], time.perf_counter()
        epoch.positions += step(chosen, _LEARNING_RATE * (1 - done / len(epoch.batches)))
        epoch.seconds += time.perf_counter() - start
        epoch.tokens += sum(map(len, chosen))
        epoch.seen += batch
        yield


def fine_tune(model: Any, tokenizer: Any, size: int, held_out: int) -> dict[str, Epoch]:
    """Train a copy of the model for each way of batching, on `size` docstrings."""
    needed("torch").manual_seed(0)
    tokenizer.pad_token = tokenizer.eos_token
    texts = [text + tokenizer.eos_token for text in _docstrings()[: size + held_out]]
    encoded = tokenizer(texts, truncation=True, max_length=_LONGEST)["input_ids"]
    documents, unseen = encoded[held_out:], encoded[:held_out]
    # This also warms the kernels up, for whichever way steps first.
    before = _held_out_loss(model, unseen)
    epochs = _plan(tokenizer, list(map(len, documents)))
    runs = [(copy.deepcopy(model), epoch) for epoch in epochs.values()]
    list(zip_longest(*[_train(tuned, epoch, documents) for tuned, epoch in runs]))
    for tuned, epoch in runs:
        epoch.losses = [before, _held_out_loss(tuned, unseen)]
    return epochs


@cache
def _epochs() -> dict[str, Epoch]:
    """All rows report this one run, because it takes minutes."""
    needed("torch")
    transformers = needed("transformers")
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(_MODEL, dtype="float32")
        tokenizer = transformers.AutoTokenizer.from_pretrained(_MODEL)
    except OSError:
        raise Unavailable(f"needs the model {_MODEL}") from None
    return fine_tune(model, tokenizer, _DOCUMENTS, _HELD_OUT)


def _compared(ours: str, peer: str) -> Iterator[Contest]:
    epochs = _epochs()
    yield Contest(
        lambda: epochs[ours],
        {peer: lambda: epochs[peer]},
        outcome=lambda epoch: [np.sort(epoch.seen)],
        reported_seconds=lambda epoch: float(epoch.seconds),
        note=f"{ours}: {epochs[ours]}; {peer}: {epochs[peer]}",
    )


ROWS = [
    Row(f"fine-tuning, {ours} against {peer}", partial(_compared, ours, peer), target, 1)
    for ours, peer, target in (
        (_SAMPLED, _DEFAULT, 1.8),
        (_SAMPLED, _GROUPED, None),
        (_PACKED, _DEFAULT, 1.8),
        (_PACKED, _GROUPED, None),
    )
]
