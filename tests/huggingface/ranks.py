"""What test_mixin_ranks.py runs: `python ranks.py FOLDER` trains in two and three processes."""

import json
import os
import sys
from pathlib import Path

import torch
import transformers
from support.models import loss_alone, outputs_alone, tiny
from support.trainers import (
    Stream,
    Trainer,
    arguments,
    assert_one_step,
    mean_of_samples,
    numbered_samples,
)

SAMPLES = numbered_samples(40)
WAYS = {"padded": (False, list), "packed": (True, list), "stream": (True, Stream)}
# The checkpoints that are resumed from lie inside the second epoch.
STEPS = {2: 4, 3: 3}


def causal():
    return tiny("llama", depth=1, pad_token_id=1)


def check_steps(folder):
    settings = arguments(folder, max_steps=1, gradient_accumulation_steps=2, logging_steps=1)
    for packed in (False, True):
        trainer = Trainer(causal(), settings, None, SAMPLES, max_tokens=48, packed=packed)
        assert_one_step(trainer, SAMPLES, loss_alone)
    classes = [each | {"labels": int(len(each["input_ids"]) > 18)} for each in SAMPLES]
    model = tiny("bert", "ForSequenceClassification", depth=1)
    assert_one_step(
        Trainer(model, settings, None, classes, max_tokens=48), classes, mean_of_samples
    )


def check_predictions(folder):
    def count(prediction):
        return {"labels": int((prediction.label_ids[:, 1:] != -100).sum())}

    model = causal()
    for packed, samples in ((False, SAMPLES[:23]), (True, SAMPLES[:23]), (True, SAMPLES[:1])):
        options = {"compute_metrics": count, "max_tokens": 64, "packed": packed}
        result = Trainer(model, arguments(folder), **options).predict(samples)
        expected = outputs_alone(model, [each["input_ids"] for each in samples])
        for row, alone in zip(result.predictions, expected, strict=True):
            torch.testing.assert_close(torch.tensor(row[: len(alone)]), alone, rtol=0, atol=1e-4)
        assert result.metrics["test_labels"] == sum(len(each) - 1 for each in expected)
        assert abs(result.metrics["test_loss"] - loss_alone(model, samples)) < 1e-4


def train(folder, way, checkpoint=None):
    packed, hold = WAYS[way]
    length = {"max_steps": 9} if hold is Stream else {"num_train_epochs": 3}
    saving = {} if checkpoint else {"save_strategy": "steps", "save_steps": 1}
    settings = arguments(
        folder, learning_rate=0.01, gradient_accumulation_steps=2, **length, **saving
    )
    trainer = Trainer(causal(), settings, None, hold(SAMPLES), max_tokens=64, packed=packed)
    ends = []  # How many batches had been used after each step.

    class Ends(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            ends.append(len(trainer.seen))

    trainer.add_callback(Ends)
    trainer.train(checkpoint and str(checkpoint))
    weights = sum(each.double().square().sum().item() for each in trainer.model.parameters())
    return {"seen": trainer.seen, "ends": ends, "weights": weights}


def run(rank, count, folder):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    os.environ.update({name: str(each) for name, each in place.items()}, MASTER_ADDR="127.0.0.1")
    store = (folder / f"store-{count}").as_uri()
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=count)
    check_steps(folder)
    check_predictions(folder)
    runs = {}
    for way in WAYS:
        runs[f"{way}, whole"] = train(folder / f"{way}-{count}", way)
        for saved_on in range(2, count + 1):
            checkpoint = folder / f"{way}-{saved_on}" / f"checkpoint-{STEPS[saved_on]}"
            runs[f"{way}, from {saved_on}"] = train(folder / "resumed", way, checkpoint)
    (folder / f"{count}-{rank}.json").write_text(json.dumps(runs))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    causal(), tiny("bert")  # The ranks are forked, so that only this process pays for the imports.
    for count in STEPS:
        torch.multiprocessing.start_processes(
            run, (count, Path(sys.argv[1])), count, start_method="fork"
        )
