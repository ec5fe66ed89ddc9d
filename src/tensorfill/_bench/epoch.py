"""One epoch of fine-tuning a pretrained model on real text, with and without TokenBudgetMixin.

Every way starts from the same weights and sees the same documents. The ways train in turn, twice,
and each keeps its better time.
"""

import ast
import copy
import math
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.harness import Contest, Row, Unavailable, needed

_MODEL = "EleutherAI/pythia-14m"
_DOCUMENTS, _HELD_OUT, _LONGEST = 320, 64, 256
_BATCH_SIZE = 8  # Trainer's default.
_LARGE_BUDGET = 4096
_DEFAULT, _GROUPED, _REBALANCED = "defaults", "group_by_length", "batch_rebalance"
_PADDED, _PACKED, _LARGE = "padded", "packed", f"packed at {_LARGE_BUDGET}"

Documents = list[list[int]]


@dataclass
class Epoch:
    """What was measured with one way of batching."""

    seconds: float = 0
    steps: int = 0
    tokens: int = 0
    positions: int = 0  # This counts the padding too.
    labels: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # On held-out text, before and after.

    def __str__(self) -> str:
        return (
            f"{self.tokens / self.seconds:.0f} real tokens/s, {self.steps} steps, "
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


def _held_out_loss(model: Any, documents: Documents) -> float:
    """Return the loss for each predicted token, with one document at a time."""
    torch = needed("torch")
    model.eval()
    with torch.no_grad():
        rows = [torch.tensor([ids]) for ids in documents]
        losses = [model(row, labels=row, use_cache=False).loss.item() for row in rows]
    return float(np.average(losses, weights=[len(ids) - 1 for ids in documents]))


def _ways(lengths: list[int]) -> dict[str, dict[str, Any]]:
    """The mixin gets the smallest budget that takes no more steps than the peers do."""
    steps = math.ceil(len(lengths) / _BATCH_SIZE)
    budget = next(
        x for x in count(max(lengths)) if len(tensorfill.BatchSampler(lengths, x)) <= steps
    )
    return {
        _DEFAULT: {"train_sampling_strategy": "random"},
        _GROUPED: {"train_sampling_strategy": _GROUPED},
        _REBALANCED: {"train_sampling_strategy": _REBALANCED},
        _PADDED: {"max_tokens": budget},
        _PACKED: {"max_tokens": budget, "packed": True},
        _LARGE: {"max_tokens": _LARGE_BUDGET, "packed": True},
    }


def _train(model: Any, tokenizer: Any, documents: Documents, way: dict[str, Any]) -> Epoch:
    """The time covers making the trainer, with its model check, and all of `train`."""
    transformers, epoch = needed("transformers"), Epoch(tokens=sum(map(len, documents)))
    is_ours = "max_tokens" in way

    def note(module: Any, arguments: Any, inputs: dict[str, Any]) -> None:
        if module.training:
            labels = inputs["labels"][:, 1:]
            epoch.positions += inputs["input_ids"].numel()
            epoch.labels += labels[labels >= 0].tolist()

    kind = transformers.Trainer
    if is_ours:
        kind, options = type("Trainer", (tensorfill.huggingface.TokenBudgetMixin, kind), {}), way
    else:
        options = {"data_collator": transformers.DataCollatorForSeq2Seq(tokenizer)}
    samples = [{"input_ids": ids, "labels": ids} for ids in documents]
    quiet = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no"}
    hook = model.register_forward_pre_hook(note, with_kwargs=True)
    with tempfile.TemporaryDirectory() as folder, hook:
        settings = transformers.TrainingArguments(
            folder, num_train_epochs=1, **quiet, **({} if is_ours else way)
        )
        start = time.perf_counter()
        trainer = kind(
            model, settings, train_dataset=samples, processing_class=tokenizer, **options
        )
        trainer.remove_callback(transformers.PrinterCallback)
        epoch.steps = trainer.train().global_step
        epoch.seconds = time.perf_counter() - start
    return epoch


def fine_tune(
    model: Any, tokenizer: Any, size: int, held_out: int, rounds: int = 2
) -> dict[str, Epoch]:
    """Train a copy of the model for each way of batching, on `size` docstrings."""
    tokenizer.pad_token = tokenizer.eos_token
    texts = [text + tokenizer.eos_token for text in _docstrings()[: size + held_out]]
    encoded = tokenizer(texts, truncation=True, max_length=_LONGEST)["input_ids"]
    documents, unseen = encoded[held_out:], encoded[:held_out]
    # This also warms the kernels up, for whichever way is first.
    before = _held_out_loss(model, unseen)
    epochs: dict[str, Epoch] = {}
    for name, way in [*_ways(list(map(len, documents))).items()] * rounds:
        epoch = _train(tuned := copy.deepcopy(model), tokenizer, documents, way)
        first = epochs.setdefault(name, epoch)
        first.seconds = min(first.seconds, epoch.seconds)
        first.losses = first.losses or [before, _held_out_loss(tuned, unseen)]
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


def _compared(ours: str, peers: tuple[str, ...]) -> Iterator[Contest]:
    epochs = _epochs()
    yield Contest(
        partial(epochs.get, ours),
        {peer: partial(epochs.get, peer) for peer in peers},
        outcome=lambda epoch: [np.sort(epoch.labels)],
        reported_seconds=lambda epoch: float(epoch.seconds),
        note="; ".join(f"{name}: {epochs[name]}" for name in (ours, *peers)),
    )


ROWS = [
    Row(f"an epoch, {ours}, against {name}", partial(_compared, ours, peers), target, 1)
    for ours, name, peers, target in (
        (_PADDED, "Trainer's samplers by length", (_GROUPED, _REBALANCED), 1.25),
        (_PACKED, "Trainer's samplers by length", (_GROUPED, _REBALANCED), 1.25),
        (_LARGE, "Trainer's samplers by length", (_GROUPED, _REBALANCED), None),
        (_PADDED, "Trainer's defaults", (_DEFAULT,), None),
        (_PACKED, "Trainer's defaults", (_DEFAULT,), None),
    )
]
