"""TokenBudgetMixin in one process: its steps and predictions are those of the samples alone."""

import itertools
from unittest import mock

import datasets
import numpy as np
import peft
import pytest
import torch
import transformers
import trl
from support.models import loss_alone, outputs_alone, tiny, word_tokenizer
from support.trainers import (
    Seq2SeqTrainer,
    SFTTrainer,
    Stream,
    Trainer,
    arguments,
    assert_one_step,
    mean_of_labels,
    mean_of_samples,
    numbered_samples,
)

from tensorfill import ShapeError, UnsupportedError
from tensorfill.huggingface import PackingCollator, PaddingCollator

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized, pytest.mark.usefixtures("one_thread")]

SAMPLES = numbered_samples(24)
CLASSES = [each | {"labels": int(len(each["input_ids"]) > 18)} for each in SAMPLES]
ONE_STEP = {"max_steps": 1, "gradient_accumulation_steps": 3}
both_ways = pytest.mark.parametrize("packed", [False, True])


def with_answers(samples):
    """Return samples of which only the second half counts, as masks and as labels."""
    masks = [
        [int(2 * at >= len(x["input_ids"])) for at in range(len(x["input_ids"]))] for x in samples
    ]
    masked = [each | {"completion_mask": mask} for each, mask in zip(samples, masks, strict=True)]
    labels = [np.where(x["completion_mask"], x["input_ids"], -100).tolist() for x in masked]
    return masked, [each | {"labels": own} for each, own in zip(samples, labels, strict=True)]


@both_ways
@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2"])
@pytest.mark.parametrize("hold", [list, datasets.Dataset.from_list, Stream])
def test_a_step_of_a_causal_model(tmp_path, family, packed, hold):
    masked, labelled = with_answers(SAMPLES)
    trainer = Trainer(
        tiny(family, pad_token_id=1),
        arguments(tmp_path, **ONE_STEP),
        train_dataset=hold([each | {"text": "unused"} for each in masked]),
        max_tokens=64,
        packed=packed,
    )
    assert_one_step(trainer, labelled, loss_alone)
    assert len(trainer.seen) == 3
    assert max(trainer.sizes) <= 64


@both_ways
def test_a_step_with_adapters_and_checkpointing(tmp_path, packed):
    lora = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False)
    model = peft.get_peft_model(tiny("llama", pad_token_id=1), lora)
    settings = arguments(tmp_path, gradient_checkpointing=True, **ONE_STEP)
    trainer = Trainer(model, settings, train_dataset=SAMPLES, max_tokens=64, packed=packed)
    assert_one_step(trainer, SAMPLES, loss_alone)


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_a_step_of_a_classifier(tmp_path, family):
    model = tiny(family, "ForSequenceClassification", pad_token_id=1)
    trainer = Trainer(model, arguments(tmp_path, **ONE_STEP), None, CLASSES, max_tokens=64)
    assert_one_step(trainer, CLASSES, mean_of_samples)
    assert len(set(map(len, trainer.seen))) > 1


@both_ways
def test_a_step_of_a_tagger(tmp_path, packed):
    samples = [each | {"labels": [x % 2 for x in each["input_ids"]]} for each in SAMPLES]
    model, settings = tiny("bert", "ForTokenClassification"), arguments(tmp_path, **ONE_STEP)
    trainer = Trainer(model, settings, None, samples, max_tokens=64, packed=packed)
    assert_one_step(trainer, samples, mean_of_labels)


def test_a_step_of_an_encoder_and_a_decoder(tmp_path):
    pairs = zip(SAMPLES, reversed(SAMPLES), strict=True)
    samples = [source | {"labels": target["input_ids"]} for source, target in pairs]
    model = tiny("t5", "ForSeq2SeqLM", decoder_start_token_id=1)
    settings = arguments(
        tmp_path, transformers.Seq2SeqTrainingArguments, predict_with_generate=True, **ONE_STEP
    )
    trainer = Seq2SeqTrainer(
        model, settings, None, samples, processing_class=word_tokenizer(), max_tokens=64
    )
    assert_one_step(trainer, samples, mean_of_labels)
    predicted = trainer.predict(samples[:7], max_new_tokens=3).predictions
    for row, sample in zip(predicted, samples[:7], strict=True):
        (alone,) = model.generate(torch.tensor([sample["input_ids"]]), max_new_tokens=3)
        assert row[: len(alone)].tolist() == alone.tolist()


@both_ways
@pytest.mark.parametrize("loss_type", [None, "nll"])
def test_a_step_under_trl(tmp_path, packed, loss_type):
    masked, labelled = with_answers(SAMPLES)
    settings = {"completion_only_loss": True} | ({"loss_type": loss_type} if loss_type else {})
    trainer = SFTTrainer(
        tiny("llama"),
        arguments(tmp_path, trl.SFTConfig, **settings, **ONE_STEP),
        train_dataset=datasets.Dataset.from_list(masked),
        processing_class=word_tokenizer(),
        max_tokens=64,
        packed=packed,
    )
    assert_one_step(trainer, labelled, loss_alone)
    loss = trainer.evaluate(datasets.Dataset.from_list(masked))["eval_loss"]
    assert loss == pytest.approx(loss_alone(trainer.model, labelled).item(), 1e-4)


@both_ways
def test_a_batch_without_labels_spoils_no_step(tmp_path, packed):
    samples = [
        each | {"labels": [x if at % 4 == 0 else -100 for x in each["input_ids"]]}
        for at, each in enumerate(SAMPLES)
    ]
    settings = arguments(tmp_path, max_steps=1, gradient_accumulation_steps=12)
    model = tiny("llama", pad_token_id=1)
    trainer = Trainer(model, settings, None, samples, max_tokens=24, packed=packed)
    assert_one_step(trainer, samples, loss_alone)
    assert any(all((first - 5) % 4 for first in batch) for batch in trainer.seen)


def test_a_loss_function_of_ones_own(tmp_path):
    def summed(outputs, labels, num_items_in_batch):
        loss = torch.nn.functional.cross_entropy(outputs.logits, labels, reduction="sum")
        return loss / num_items_in_batch

    model, settings = tiny("bert", "ForSequenceClassification"), arguments(tmp_path, **ONE_STEP)
    trainer = Trainer(model, settings, None, CLASSES, compute_loss_func=summed, max_tokens=64)
    assert_one_step(trainer, CLASSES, mean_of_samples)


@both_ways
@pytest.mark.parametrize("hold", [list, Stream])
def test_predictions_are_in_input_order(tmp_path, packed, hold):
    model = tiny("llama", pad_token_id=1)
    trainer = Trainer(model, arguments(tmp_path), max_tokens=64, packed=packed)
    result = trainer.predict(hold(SAMPLES))
    expected = outputs_alone(model, [each["input_ids"] for each in SAMPLES])
    for row, alone in zip(result.predictions, expected, strict=True):
        torch.testing.assert_close(torch.tensor(row[: len(alone)]), alone, rtol=0, atol=1e-4)
    assert result.metrics["test_loss"] == pytest.approx(loss_alone(model, SAMPLES).item(), 1e-4)


def train(folder, samples=SAMPLES, resume=None, options=None, **settings):
    settings = {"learning_rate": 0.01, "save_strategy": "steps", "save_steps": 1} | settings
    model = tiny("gpt2", depth=1, pad_token_id=1, resid_pdrop=0.1)
    options = {"max_tokens": 96} | (options or {})
    trainer = Trainer(model, arguments(folder, **settings), None, samples, **options)
    trainer.seen = []
    trainer.train(resume and str(folder / f"checkpoint-{resume}"))
    return trainer


@pytest.mark.parametrize(("hold", "workers"), [(list, 0), (list, 1), (Stream, 0), (Stream, 1)])
def test_a_resume_after_any_step_is_exact(tmp_path, hold, workers):
    settings = {"gradient_accumulation_steps": 2, "max_steps": 7, "dataloader_num_workers": workers}
    whole = train(tmp_path, hold(SAMPLES), **settings)
    for step in (4,) if workers else range(1, 7):
        resumed = train(tmp_path, hold(SAMPLES), step, **settings, save_strategy="no")
        assert resumed.seen == whole.seen[-len(resumed.seen) :]
        torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())


@pytest.mark.parametrize("budget", [32, 200])
def test_a_resume_under_another_budget_holds_each_sample_once(tmp_path, budget):
    settings = {"num_train_epochs": 3, "gradient_accumulation_steps": 1}
    whole = train(tmp_path, **settings)
    step = len(whole.seen) // 3 + 1
    resumed = train(tmp_path, SAMPLES, step, {"max_tokens": budget}, **settings)
    firsts = list(itertools.chain(*whole.seen[:step], *resumed.seen))
    assert [sorted(firsts[at : at + 24]) for at in range(0, len(firsts), 24)] == [
        list(range(5, 29))
    ] * 3


def test_a_checkpoint_of_other_data_or_another_trainer(tmp_path):
    train(tmp_path, max_steps=1)
    with pytest.raises(ShapeError, match="other"):
        train(tmp_path, numbered_samples(24, seed=1), 1, max_steps=2)
    settings = arguments(tmp_path, max_steps=1, save_strategy="steps", save_steps=1)
    collate = PaddingCollator(word_tokenizer(), labels_from_inputs=True)
    transformers.Trainer(tiny("gpt2", depth=1), settings, collate, SAMPLES).train()
    with pytest.raises(UnsupportedError, match="ignore_data_skip=True"):
        train(tmp_path, SAMPLES, 1, max_steps=2)
    assert len(train(tmp_path, SAMPLES, 1, max_steps=2, ignore_data_skip=True).seen) == 1


@pytest.mark.parametrize("lengths", [[30] * 24, "size", lambda sample: 30])
def test_given_lengths(tmp_path, lengths):
    samples = [each | {"size": 30} for each in SAMPLES]
    trainer = train(tmp_path, samples, options={"lengths": lengths}, max_steps=2)
    assert list(map(len, trainer.seen)) == [3, 3]


def test_a_collators_rounding_stays_in_the_budget(tmp_path):
    collate = PaddingCollator(word_tokenizer(), labels_from_inputs=True, multiple_of=16)
    trainer = Trainer(tiny("llama"), arguments(tmp_path), collate, SAMPLES, max_tokens=64)
    assert max(each["input_ids"].numel() for each in trainer.get_train_dataloader()) == 64


def test_bad_set_ups(tmp_path):
    def make(collate=None, samples=SAMPLES, family="llama", **options):
        trainer = Trainer(tiny(family), arguments(tmp_path), collate, samples, **options)
        return trainer.get_train_dataloader()

    with pytest.raises(ShapeError, match=r"item \d+.*max_tokens"):
        make(max_tokens=10)
    with pytest.raises(ShapeError, match="3 lengths for 24 samples"):
        make(lengths=[1, 2, 3])
    with pytest.raises(UnsupportedError, match="tokenize the dataset first"):
        make(samples=[{"text": "w5 w6"}])
    with pytest.raises(UnsupportedError, match=r"see each other; use packed=False"):
        make(family="bloom", packed=True)
    with pytest.raises(UnsupportedError, match="needs a PackingCollator"):
        make(PaddingCollator(word_tokenizer()), packed=True)
    for collate in (PackingCollator(None), transformers.DataCollatorWithFlattening()):
        with pytest.raises(UnsupportedError, match="give packed=True"):
            make(collate)
    two_devices = mock.patch.object(transformers.TrainingArguments, "n_gpu", 2)
    with two_devices, pytest.raises(UnsupportedError, match=r"DataParallel.*torchrun"):
        make(packed=True)


@pytest.mark.parametrize(
    "setting", [{"auto_find_batch_size": True}, {"train_sampling_strategy": "sequential"}]
)
def test_options_that_a_budget_cannot_honour(tmp_path, setting):
    with pytest.raises(UnsupportedError, match=next(iter(setting))):
        Trainer(tiny("llama"), arguments(tmp_path, **setting))


def test_another_collator_never_loses_a_mask(tmp_path):
    collate = transformers.DataCollatorForLanguageModeling(word_tokenizer(), mlm=False)
    for samples, reason in (
        (with_answers(SAMPLES)[0], "completion_mask"),
        ([{"x": 1}], "no input"),
    ):
        options = {"lengths": [1] * len(samples)}
        with pytest.raises(UnsupportedError, match=f"{reason}.*remove_unused_columns=False"):
            Trainer(tiny("llama"), arguments(tmp_path), collate, samples, **options).train()


@both_ways
def test_a_causal_model_generates_what_it_would_alone(tmp_path, packed):
    model, kind = tiny("gpt2", pad_token_id=1), transformers.Seq2SeqTrainingArguments
    settings = arguments(tmp_path, kind, predict_with_generate=True)
    trainer = Seq2SeqTrainer(model, settings, processing_class=word_tokenizer(), packed=packed)
    predicted = trainer.predict(SAMPLES[:6], max_new_tokens=3).predictions
    for row, sample in zip(predicted, SAMPLES[:6], strict=True):
        (alone,) = model.generate(torch.tensor([sample["input_ids"]]), max_new_tokens=3)
        assert row[(row != 1) & (row != -100)].tolist() == alone[alone != 1].tolist()


def test_the_tokenizers_special_ids_count_before_training(tmp_path):
    tokenizer, settings = word_tokenizer(pad_token="w9", eos_token="w9"), arguments(tmp_path)
    options = {"train_dataset": [{"input_ids": [5, 6, 9]}], "processing_class": tokenizer}
    trainer = Trainer(tiny("llama", pad_token_id=9), settings, packed=True, **options)
    assert next(iter(trainer.get_train_dataloader()))["labels"].tolist() == [[-100, 6, 9]]
    model = tiny("llama", "ForSequenceClassification", pad_token_id=3)
    loss = Trainer(model, settings, processing_class=word_tokenizer()).evaluate(CLASSES)[
        "eval_loss"
    ]
    assert loss == pytest.approx(mean_of_samples(model, CLASSES).item(), 1e-4)


def test_a_step_of_a_model_that_points_at_spans(tmp_path):
    samples = [each | {"start_positions": 0, "end_positions": 1} for each in SAMPLES]
    model = tiny("bert", "ForQuestionAnswering")
    trainer = Trainer(model, arguments(tmp_path, **ONE_STEP), None, samples, max_tokens=96)
    loss = trainer.evaluate(samples)["eval_loss"]
    assert loss == pytest.approx(mean_of_samples(model, samples).item(), 1e-4)
    assert_one_step(trainer, samples, mean_of_samples)


def test_a_step_of_ones_own_module_around_a_model(tmp_path):
    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = tiny("llama")

        def forward(self, input_ids, attention_mask, labels):
            return self.inner(input_ids, attention_mask, labels=labels)

    trainer = Trainer(Wrapper(), arguments(tmp_path, **ONE_STEP), None, SAMPLES, max_tokens=64)
    assert_one_step(trainer, SAMPLES, lambda model, samples: loss_alone(model.inner, samples))


def test_images_keep_the_batch_size(tmp_path):
    model = tiny("vit", "ForImageClassification", image_size=4, patch_size=2)
    images = [{"pixel_values": torch.ones(3, 4, 4), "labels": 0}] * 16
    loader = Trainer(model, arguments(tmp_path), None, images).get_train_dataloader()
    assert [len(batch["labels"]) for batch in loader] == [8, 8]


def test_outputs_without_a_row_for_each_sample_stay_whole(tmp_path):
    model = tiny("mixtral", output_router_logits=True, depth=1)
    logits, *_, (routed,) = (
        Trainer(model, arguments(tmp_path)).predict(SAMPLES[:4]).predictions[-2:]
    )
    assert len(routed) == logits.shape[0] * logits.shape[1]


@pytest.mark.parametrize(("is_shuffled", "workers"), [(False, 0), (True, 2)])
def test_a_stream_of_parquet_shards_resumes_exactly(tmp_path, is_shuffled, workers):
    for shard in range(3):
        datasets.Dataset.from_list(SAMPLES[shard::3]).to_parquet(tmp_path / f"{shard}.parquet")

    def corpus():
        shards = datasets.IterableDataset.from_parquet(str(tmp_path / "*.parquet"))
        return shards.shuffle(0, buffer_size=5) if is_shuffled else shards

    settings = {"max_steps": 9, "dataloader_num_workers": workers}
    whole = train(tmp_path, corpus(), **settings)
    firsts = list(itertools.chain(*whole.seen))
    assert sorted(firsts[:24]) == list(range(5, 29))
    resumed = train(tmp_path, corpus(), 7, **settings, save_strategy="no")
    assert resumed.seen == whole.seen[7:]
