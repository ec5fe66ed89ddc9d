"""Trainers with the mixin, and what the tests compare them with."""

import copy

import torch
import transformers
import trl

from support.models import documents
from tensorfill.huggingface import TokenBudgetMixin


class Recording:
    """Keeps the first token of each sample that it trains on, batch by batch."""

    def training_step(self, model, inputs, *arguments):
        ids, mask = inputs["input_ids"], inputs.get("attention_mask")
        if mask is None or mask.ndim > 2:
            firsts = ids[(inputs["position_ids"] == 0) & (ids != 1)]
        else:
            firsts = ids[:, 0]
        vars(self).setdefault("seen", []).append(sorted(firsts.tolist()))
        vars(self).setdefault("sizes", []).append(ids.numel())
        return super().training_step(model, inputs, *arguments)


class Trainer(Recording, TokenBudgetMixin, transformers.Trainer): ...


class Seq2SeqTrainer(Recording, TokenBudgetMixin, transformers.Seq2SeqTrainer): ...


class SFTTrainer(Recording, TokenBudgetMixin, trl.SFTTrainer): ...


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, samples):
        self.samples = samples

    def __iter__(self):
        return iter(self.samples)


def numbered_samples(count, seed=0):
    """Return samples of 2 to 24 tokens. The first token of each is 5 more than its number."""
    lengths = torch.randint(1, 24, (count,), generator=torch.Generator().manual_seed(seed))
    rests = documents(lengths.tolist(), seed)
    return [{"input_ids": [5 + at, *rest]} for at, rest in enumerate(rests)]


def arguments(folder, kind=transformers.TrainingArguments, **settings):
    """Return arguments under which one step subtracts the gradient from the weights."""
    plain = {"optim": "sgd", "learning_rate": 1.0, "lr_scheduler_type": "constant"}
    quiet = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no", "bf16": False}
    return kind(str(folder), **{**plain, **quiet, "max_grad_norm": 0, **settings})


def assert_one_step(trainer, samples, loss_of):
    """Train one step, and compare it with `loss_of(model, samples)` for the samples it took."""
    before = copy.deepcopy(trainer.model)
    vars(before).pop("forward", None)  # TRL's own is bound to the model that it trains.
    result = trainer.train()
    seen = [first for batch in trainer.seen for first in batch]
    if torch.distributed.is_initialized():
        parts = [None] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(parts, seen)
        seen = [first for part in parts for first in part]
    loss = loss_of(before, [samples[first - 5] for first in seen])
    loss.backward()
    for old, new in zip(before.parameters(), trainer.model.parameters(), strict=True):
        expected = torch.zeros_like(old) if old.grad is None else old.grad
        torch.testing.assert_close(old - new, expected, rtol=1e-3, atol=2e-5)
    torch.testing.assert_close(result.training_loss, loss.item(), rtol=1e-4, atol=0)


def losses_alone(model, samples):
    rows = [{name: torch.tensor([x]) for name, x in each.items()} for each in samples]
    return torch.stack([model(**each).loss for each in rows])


def mean_of_samples(model, samples):
    return losses_alone(model, samples).mean()


def mean_of_labels(model, samples):
    """For a model that does not shift its labels."""
    counts = torch.tensor([sum(x != -100 for x in each["labels"]) for each in samples])
    return (losses_alone(model, samples) * counts).sum() / counts.sum()
