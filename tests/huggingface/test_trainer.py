"""Each job takes one collator, trains a tiny model, and matches transformers' own batches."""

import math

import numpy as np
import pytest
import tokenizers
import torch
import transformers

from tensorfill import Collator, Field
from tensorfill.huggingface import PackingCollator, PaddingCollator

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized, pytest.mark.usefixtures("one_thread")]

VOCABULARY = 40
LENGTHS = (5, 9, 3, 7)
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "vocab_size": VOCABULARY,
}
TWO_STACKS = {
    "d_model": 16,
    **{
        f"{stack}_{name}": size
        for stack in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
    },
}


@pytest.fixture
def tokenizer():
    words = tokenizers.models.WordLevel({"<unk>": 0, "<pad>": 1}, unk_token="<unk>")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="<pad>"
    )


@pytest.fixture
def train(tmp_path):
    def run(model, samples, collate, kind=transformers.Trainer, **settings):
        arguments = transformers.TrainingArguments(
            tmp_path,
            max_steps=3,
            per_device_train_batch_size=2,
            use_cpu=True,
            disable_tqdm=True,
            **{"save_strategy": "no", **settings},
        )
        before = [each.detach().clone() for each in model.parameters()]
        trainer = kind(model, arguments, collate, samples)
        assert 0 < trainer.train().training_loss < math.inf
        assert not all(map(torch.equal, before, model.parameters()))
        return trainer

    return run


def tokens(count):
    return torch.randint(5, VOCABULARY, (count,)).tolist()


def assert_same(ours, theirs):
    torch.testing.assert_close(dict(ours), dict(theirs), rtol=0, atol=0)


def llama(**settings):
    config = transformers.LlamaConfig(**SIZES, initializer_range=0.5, **settings)
    return transformers.LlamaForCausalLM(config)


def test_a_causal_model_padded(tokenizer, train, tmp_path):
    samples = [{"input_ids": tokens(size)} for size in LENGTHS]
    collate = PaddingCollator(tokenizer, labels_from_inputs=True, multiple_of=4)
    theirs = transformers.DataCollatorForLanguageModeling(tokenizer, False, pad_to_multiple_of=4)
    assert_same(collate(samples), theirs(samples))
    train(llama(), samples, collate).save_model()
    assert (tmp_path / "tokenizer.json").exists()


@pytest.mark.parametrize("start", [0, 2])
@pytest.mark.parametrize("has_labels", [False, True])
def test_packing_equals_flattening(start, has_labels):
    names = ["input_ids", "labels"][: 1 + has_labels]
    samples = [{name: tokens(size) for name in names} for size in (0, *LENGTHS, 1, 0)]
    theirs = transformers.DataCollatorWithFlattening(
        return_flash_attn_kwargs=True, return_seq_idx=True, position_ids_start=start
    )
    batch = PackingCollator(None, position_start=start)(samples)
    assert batch.pop("use_cache") is False
    assert type(batch["max_length_q"]) is int
    assert_same(batch, theirs(samples))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_packed_training_follows_padded_training(tokenizer, train, attention):
    samples = [{"input_ids": tokens(size)} for size in LENGTHS]
    padding = PaddingCollator(tokenizer, labels_from_inputs=True)
    found = []
    model = llama(attn_implementation=attention)
    for collate in (padding, PackingCollator(model), PackingCollator(model, length=12)):
        torch.manual_seed(1)
        trainer = train(llama(attn_implementation=attention), samples, collate)
        found.append(
            (trainer.state.log_history[-1]["train_loss"], trainer.evaluate(samples)["eval_loss"])
        )
    np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-4)


def test_t5_with_label_smoothing_and_prediction(tokenizer, train):
    config = transformers.T5Config(
        vocab_size=VOCABULARY,
        d_model=16,
        d_kv=8,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        pad_token_id=1,
        decoder_start_token_id=1,
    )
    model = transformers.T5ForConditionalGeneration(config)
    samples = [{"input_ids": tokens(size), "labels": tokens(11 - size)} for size in LENGTHS]
    collate = PaddingCollator(tokenizer, model=model)
    assert_same(collate(samples), transformers.DataCollatorForSeq2Seq(tokenizer, model)(samples))
    folder = train(model, samples, collate, label_smoothing_factor=0.1).args.output_dir

    arguments = transformers.Seq2SeqTrainingArguments(
        folder, predict_with_generate=True, use_cpu=True, disable_tqdm=True
    )
    trainer = transformers.Seq2SeqTrainer(model, arguments, collate)
    unlabelled = [{"input_ids": each["input_ids"]} for each in samples]
    predicted = trainer.predict(unlabelled, max_new_tokens=3)
    expected = model.generate(**tokenizer.pad(unlabelled, return_tensors="pt"), max_new_tokens=3)
    assert predicted.label_ids is None
    assert np.array_equal(predicted.predictions[:, : expected.shape[1]], expected)


def encoded(size):
    return {"input_ids": tokens(size), "token_type_ids": [1] * size, "attention_mask": [1] * size}


def choices(size):
    options = [encoded(size + extra) for extra in (0, 2, 1)]
    return {name: [each[name] for each in options] for name in options[0]}


BERT_JOBS = {
    "classes": (
        ("SequenceClassification", 3, "WithPadding"),
        lambda size: {**encoded(size), "label": size % 3},
    ),
    "regression": (
        ("SequenceClassification", 1, "WithPadding"),
        lambda size: {**encoded(size), "label": size / 7},
    ),
    "several classes": (
        ("SequenceClassification", 3, "WithPadding"),
        lambda size: {**encoded(size), "labels": [1.0, 0.0, float(size > 5)]},
    ),
    "tokens": (
        ("TokenClassification", VOCABULARY, "ForTokenClassification"),
        lambda size: {**encoded(size), "labels": tokens(size)},
    ),
    "choices": (
        ("MultipleChoice", 3, "ForMultipleChoice"),
        lambda size: {**choices(size), "label": size % 3},
    ),
}


@pytest.mark.parametrize("job", BERT_JOBS)
def test_classification(tokenizer, train, job):
    (head, label_count, peer), make_sample = BERT_JOBS[job]
    samples = list(map(make_sample, LENGTHS))
    collate = PaddingCollator(tokenizer, multiple_of=4)
    theirs = getattr(transformers, f"DataCollator{peer}")(tokenizer, pad_to_multiple_of=4)
    for tokenizer.padding_side in ("left", "right"):
        assert_same(collate(samples), theirs(samples))
    config = transformers.BertConfig(**SIZES, num_labels=label_count)
    train(getattr(transformers, f"BertFor{head}")(config), samples, collate)


def test_whisper(tokenizer, train):
    config = transformers.WhisperConfig(
        **TWO_STACKS,
        vocab_size=VOCABULARY,
        num_mel_bins=4,
        max_source_positions=10,
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 1),
        decoder_start_token_id=2,
    )
    samples = [
        {"input_features": torch.rand(4, 20).tolist(), "labels": tokens(size)} for size in LENGTHS
    ]
    extractor = transformers.WhisperFeatureExtractor()
    features = [{"input_features": each["input_features"]} for each in samples]
    labels = tokenizer.pad([{"input_ids": each["labels"]} for each in samples], return_tensors="pt")
    expected = {
        "input_features": extractor.pad(features, return_tensors="pt")["input_features"],
        "labels": labels["input_ids"].masked_fill(labels["attention_mask"] == 0, -100),
    }
    collate = PaddingCollator(tokenizer)
    assert_same(collate(samples), expected)
    train(transformers.WhisperForConditionalGeneration(config), samples, collate)


def test_wav2vec2(train):
    config = transformers.Wav2Vec2Config(
        **SIZES,
        conv_dim=(8,),
        conv_stride=(5,),
        conv_kernel=(10,),
        mask_time_prob=0.0,
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
    )
    samples = [
        {
            "input_values": np.random.default_rng(size).random(40 * size).tolist(),
            "labels": tokens(size),
        }
        for size in LENGTHS
    ]
    audio = [{"input_values": each["input_values"]} for each in samples]
    for has_mask in (False, True):
        extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=has_mask)
        batch, expected = (
            PaddingCollator(extractor)(samples),
            extractor.pad(audio, return_tensors="pt"),
        )
        assert (batch.pop("labels") != -100).sum(1).tolist() == list(LENGTHS)
        if has_mask:
            expected["attention_mask"] = expected["attention_mask"].long()
        assert_same(batch, expected)
    train(transformers.Wav2Vec2ForCTC(config), samples, PaddingCollator(extractor))


def test_detr(train):
    processor = transformers.DetrImageProcessorPil(do_resize=False)
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (8 * size, 96 - 8 * size, 3), "u1") for size in LENGTHS]
    encodings = [processor(image, return_tensors="pt")["pixel_values"][0] for image in images]
    samples = [
        {
            "pixel_values": pixels,
            "labels": {"class_labels": torch.ones(count).long(), "boxes": torch.rand(count, 4)},
        }
        for count, pixels in enumerate(encodings)
    ]
    collate = Collator(
        {"pixel_values": Field(axis=(1, 2)), "labels": Field(combine="list")},
        masks={"pixel_mask": "pixel_values"},
    )
    labels = [each["labels"] for each in samples]
    assert_same(collate(samples), {**processor(images, return_tensors="pt"), "labels": labels})
    backbone = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[8], depths=[1], out_features=["stage1"]
    )
    config = transformers.DetrConfig(**TWO_STACKS, backbone_config=backbone, num_queries=4)
    train(transformers.DetrForObjectDetection(config), samples, collate)


def test_a_vision_language_model(tokenizer, train):
    processor = transformers.Qwen2VLImageProcessorPil(patch_size=2, min_pixels=16, max_pixels=4096)
    random = np.random.default_rng(0)
    images = [random.integers(0, 256, (4 * size, 8, 3), "u1") for size in LENGTHS]
    texts = [[2, *[3] * 2 * size, 4, *tokens(size)] for size in LENGTHS]
    samples = [
        {
            "input_ids": ids,
            "mm_token_type_ids": [int(each == 3) for each in ids],
            "labels": [each if each > 4 else -100 for each in ids],
            **processor(image, return_tensors="pt"),
        }
        for ids, image in zip(texts, images, strict=True)
    ]
    joined = Field(combine="concatenate")
    collate = PaddingCollator(
        tokenizer, fill_values={"pixel_values": joined, "image_grid_thw": joined}
    )
    text = [{name: each[name] for name in ("input_ids", "labels")} for each in samples]
    expected = {
        **transformers.DataCollatorForSeq2Seq(tokenizer)(text),
        **processor(images, return_tensors="pt"),
    }
    assert_same(
        collate(samples), {**expected, "mm_token_type_ids": (expected["input_ids"] == 3).long()}
    )
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 100.0}
    config = transformers.Qwen2VLConfig(
        text_config={**SIZES, "num_key_value_heads": 2, "rope_parameters": rope},
        vision_config={
            "depth": 1,
            "embed_dim": 16,
            "hidden_size": 16,
            "num_heads": 2,
            "patch_size": 2,
        },
        vision_start_token_id=2,
        image_token_id=3,
        vision_end_token_id=4,
    )
    train(transformers.Qwen2VLForConditionalGeneration(config), samples, collate)
