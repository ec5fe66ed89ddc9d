"""A sample's fields are data: under both collators the loss is that of its documents alone."""

import copy
import pickle

import datasets
import numpy as np
import pytest
import torch
import transformers
import trl
from support.models import documents, loss_alone, tiny, word_tokenizer

import tensorfill
from tensorfill import FillValueError, ShapeError, UnsupportedError
from tensorfill.huggingface import PackingCollator, PaddingCollator

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized, pytest.mark.usefixtures("one_thread")]

DOCUMENTS = documents()
ALONE = [{"input_ids": ids} for ids in DOCUMENTS]


@pytest.fixture(scope="module")
def model():
    return tiny("gpt2", pad_token_id=1)


@pytest.fixture(params=["right", "left", "one row", "rows"])
def collate(request, model):
    if request.param in ("right", "left"):
        tokenizer = word_tokenizer(padding_side=request.param)
        return PaddingCollator(tokenizer, labels_from_inputs=True, multiple_of=4)
    return PackingCollator(model, length=24 if request.param == "rows" else None, multiple_of=4)


def assert_loss(model, batch, samples):
    torch.testing.assert_close(model(**batch).loss, loss_alone(model, samples))


def test_plain_samples(model, collate):
    assert_loss(model, collate(ALONE), ALONE)
    labelled = [{"input_ids": ids, "labels": ids[::-1]} for ids in DOCUMENTS]
    assert_loss(model, collate(labelled), labelled)


@pytest.mark.parametrize("names", [["completion_mask"], ["assistant_masks", "loss_mask"]])
@pytest.mark.parametrize("convert", [list, np.array, lambda x: torch.tensor(x).bool()])
def test_fields_that_limit_the_loss(model, collate, names, convert):
    samples, expected = [], []
    for ids in DOCUMENTS:
        masks = {name: [int(x % (at + 2) > 0) for x in ids] for at, name in enumerate(names)}
        labels = [x if all(bits) else -100 for x, *bits in zip(ids, *masks.values(), strict=True)]
        samples.append({"input_ids": ids, **{name: convert(x) for name, x in masks.items()}})
        expected.append({"input_ids": ids, "labels": labels})
    batch = collate(samples)
    assert not batch.keys() & names
    assert_loss(model, batch, expected)


@pytest.mark.parametrize("name", ["completion_mask", "attention_mask", "position_ids"])
@pytest.mark.parametrize("field", [[1, 1], [1, None, 0, 0], [1] * 5])
def test_a_field_that_does_not_describe_the_tokens(collate, name, field):
    samples = [{"input_ids": [5] * 5, name: [0, 1, 2, 3, 4] if "pos" in name else [1] * 5}]
    with pytest.raises((ShapeError, FillValueError), match=f"sample 1, field '{name}'"):
        collate([*samples, {"input_ids": [5, 6, 7, 8], name: field}])


@pytest.mark.parametrize("has_mask", [False, True])
def test_samples_that_come_padded(model, collate, has_mask):
    padded = [{"input_ids": [*ids, 1, 1]} for ids in DOCUMENTS[:2]]
    padded += [{"input_ids": [1, 1, 1, *ids]} for ids in DOCUMENTS[2:]]
    if has_mask:
        padded = [x | {"attention_mask": [int(id != 1) for id in x["input_ids"]]} for x in padded]
    assert_loss(model, collate(padded), ALONE)


def test_a_pad_that_is_also_the_end_of_text_stays_a_label():
    collate = PaddingCollator(word_tokenizer(pad_token="</s>"), labels_from_inputs=True)
    assert collate([{"input_ids": [5, 6, 2]}])["labels"].tolist() == [[5, 6, 2]]


def _rows_of(kind):
    batch = tensorfill.pack_batch(DOCUMENTS, length=30)
    if kind == "seq_lengths":
        dataset = datasets.Dataset.from_dict({"input_ids": DOCUMENTS})
        return list(trl.pack_dataset(dataset, 30, "bfd"))
    field = batch.positions() if kind == "position_ids" else batch.segment_ids()
    return [{"input_ids": ids, kind: own} for ids, own in zip(batch.values, field, strict=True)]


@pytest.mark.parametrize("kind", ["seq_lengths", "position_ids", "attention_mask"])
def test_samples_of_several_documents(model, kind):
    rows = _rows_of(kind)
    for options in ({}, {"length": 21}):
        assert_loss(model, PackingCollator(model, **options)(rows), ALONE)
    with pytest.raises(UnsupportedError, match=f"sample 0, field '{kind}'.*use PackingCollator"):
        PaddingCollator(word_tokenizer(), labels_from_inputs=True)(rows)


def test_samples_of_one_document_may_say_so(model, collate):
    rows = [
        x | {"seq_lengths": [len(x["input_ids"])], "position_ids": range(len(x["input_ids"]))}
        for x in ALONE
    ]
    assert_loss(model, collate(rows), ALONE)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"seq_lengths": [1, 1]}, "does not add up to the sample's 3 tokens"),
        ({"seq_lengths": [4, -1]}, "does not add up"),
        ({"attention_mask": [1, 2, 1]}, "does not count up"),
        ({"position_ids": [0, 1, 5]}, "has the position 5"),
        ({"position_ids": [7, 8, 9]}, "has the position 7"),
    ],
)
def test_boundaries_that_make_no_sense(fields, message):
    with pytest.raises(ShapeError, match=message):
        PackingCollator(None)([{"input_ids": [5, 6, 7], **fields}])


def test_an_error_names_the_sample_of_a_document():
    samples = [{"input_ids": [5] * 4, "seq_lengths": sizes} for sizes in ([2, 2], [1, 3])]
    with pytest.raises(ShapeError, match="sample 1, field 'input_ids': it has 3 elements"):
        PackingCollator(None, length=2)(samples)


@pytest.mark.parametrize(
    ("too_long", "pieces"),
    [
        ("keep_start", lambda ids: [ids[:8]]),
        ("keep_end", lambda ids: [ids[-8:]]),
        ("split", lambda ids: [ids[at : at + 8] for at in range(0, len(ids), 8)]),
    ],
)
def test_documents_that_are_too_long(model, too_long, pieces):
    expected = [{"input_ids": piece} for ids in DOCUMENTS for piece in pieces(ids)]
    assert_loss(model, PackingCollator(model, length=8, too_long=too_long)(ALONE), expected)


def test_other_fields_are_packed_dropped_or_refused(model):
    samples = [
        {"input_ids": [5, 6], "weight": 0.5, "tags": [1, 2], "text": "a", "id": 1},
        {"input_ids": [7], "weight": 2, "tags": [3], "text": "b", "id": 2},
    ]
    batch = PackingCollator(None, multiple_of=4, fill_values={"weight": 0, "tags": -1})(samples)
    assert (batch["weight"].tolist(), batch["weight"].dtype) == ([[0.5, 0.5, 2, 0]], torch.float32)
    assert batch["tags"].tolist() == [[1, 2, 3, -1]]
    assert not batch.keys() & {"text", "id"}
    assert "tags" not in PackingCollator(model)(samples)
    with pytest.raises(UnsupportedError, match=r"field 'tags': it may be an input.*fill_values"):
        PackingCollator(None)(samples)
    with pytest.raises(ShapeError, match="sample 1, field 'tags'"):
        PackingCollator(None, fill_values={"tags": 0})([samples[0], samples[1] | {"tags": [3, 4]}])
    typed = [each | {"token_type_ids": each["tags"]} for each in samples]
    assert PackingCollator(model)(typed)["token_type_ids"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("start", [0, 2])
def test_positions_and_offsets_agree(start):
    batch = PackingCollator(None, multiple_of=8, position_start=start)([{"input_ids": [5, 6, 7]}])
    flash = transformers.modeling_flash_attention_utils
    (implied, _), _ = flash.prepare_fa_kwargs_from_position_ids(batch["position_ids"])
    assert implied.tolist() == batch["cu_seq_lens_q"].tolist() == [0, 3, 8]
    with pytest.raises(ShapeError, match="position_start"):
        PackingCollator(None, position_start=2**63 - 2)


def test_several_labels_for_a_sample_mean_the_same_in_any_batch():
    samples = [{"input_ids": [5, 6], "labels": [1, 0, 1]}, {"input_ids": [7], "labels": [0, 0, 1]}]
    with pytest.raises(ShapeError, match=r"may be classes or tokens.*problem_type"):
        PaddingCollator(word_tokenizer(), multiple_of=8)(samples)
    kind = {"num_labels": 3, "problem_type": "multi_label_classification"}
    model = tiny("bert", "ForSequenceClassification", **kind)
    collate = PaddingCollator(word_tokenizer(), model=model, multiple_of=8)
    alone = [model(**collate([each])).loss for each in samples]
    torch.testing.assert_close(model(**collate(samples)).loss, sum(alone) / 2)
    assert collate(samples)["labels"].tolist() == [[1, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize("has_model", [False, True])
def test_whispers_decoder_gets_one_start_token(has_model):
    tokenizer = word_tokenizer(extra_special_tokens=["<|startoftranscript|>"])
    start = tokenizer.convert_tokens_to_ids("<|startoftranscript|>")
    model = tiny("whisper", "ForSpeechSeq2Seq", decoder_start_token_id=start, vocab_size=start + 1)
    samples = [{"input_features": np.ones((2, 3)), "labels": x} for x in ([start, 5, 6], [7])]
    collate = PaddingCollator(tokenizer, model=model if has_model else None)
    assert collate(samples)["labels"].tolist() == [[5, 6], [7, -100]]


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_tokenizer_that_pads_fields_of_its_own(side):
    vocabulary = {
        word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])
    }
    tokenizer = transformers.LayoutLMv2Tokenizer(
        vocabulary, pad_token_box=[9] * 4, padding_side=side
    )
    samples = [dict(tokenizer(["a"] * size, boxes=[[1, 2, 3, 4]] * size)) for size in (1, 3)]
    theirs = transformers.DataCollatorWithPadding(tokenizer)(samples)
    torch.testing.assert_close(dict(PaddingCollator(tokenizer)(samples)), dict(theirs))


def test_label_comes_before_labels_as_in_transformers():
    samples, tokenizer = [{"input_ids": [5], "label": 1, "labels": 0}], word_tokenizer()
    theirs = transformers.DataCollatorWithPadding(tokenizer)(samples)
    assert PaddingCollator(tokenizer)(samples)["labels"] == theirs["labels"] == 1


def test_the_batch_moves_and_is_stored_as_a_plain_dict(collate):
    (batch,) = torch.utils.data.DataLoader(ALONE, len(ALONE), collate_fn=collate, num_workers=1)
    assert type(pickle.loads(pickle.dumps(batch))) is dict
    assert copy.copy(batch).to("meta")["input_ids"].is_meta
    torch.testing.assert_close(batch, collate(ALONE))


def test_a_pretrained_chat_model_learns_only_its_answers():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    # The model's own template, with the assistant's turns marked as transformers asks.
    turn = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    marked = "{% if message.role == 'assistant' %}{% generation %}" + turn + "{% endgeneration %}"
    template = tokenizer.chat_template.replace(turn, marked + "{% else %}" + turn + "{% endif %}")
    samples, expected = [], []
    for question, answer in (("What is 2 + 2?", "It is 4."), ("Say hi.", "Hi there, my friend!")):
        chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
        chat.append({"role": "assistant", "content": answer})
        sample = tokenizer.apply_chat_template(
            chat, chat_template=template, return_assistant_tokens_mask=True
        )
        ids, mask = sample["input_ids"], sample["assistant_masks"]
        assert 0 < sum(mask) < len(mask)
        samples.append(sample)
        expected.append({"input_ids": ids, "labels": np.where(mask, ids, -100).tolist()})
    with torch.no_grad():
        alone = loss_alone(model, expected)
        for collate in (
            PackingCollator(model),
            PaddingCollator(tokenizer, labels_from_inputs=True),
        ):
            torch.testing.assert_close(model(**collate(samples)).loss, alone, rtol=1e-4, atol=0)


def test_labels_under_a_samples_own_padding_do_not_count(model, collate):
    padded = [[*ids, 1, 1] for ids in DOCUMENTS]
    masks = [[int(id != 1) for id in ids] for ids in padded]
    assert_loss(
        model, collate({"input_ids": padded, "labels": padded, "attention_mask": masks}), ALONE
    )


def test_padding_on_the_left_is_right_or_refused():
    tokenizer = word_tokenizer(padding_side="left")
    for family in ("bart", "rwkv"):
        with pytest.raises(UnsupportedError, match=r"padded on the left.*pad them on the right"):
            PaddingCollator(tokenizer, model=tiny(family))
    for family in ("bloom", "roberta"):
        model = tiny(family)
        assert_loss(
            model, PaddingCollator(tokenizer, model=model, labels_from_inputs=True)(ALONE), ALONE
        )
    model = tiny("gpt2", "ForSequenceClassification", pad_token_id=1)
    alone = torch.cat([model(torch.tensor([ids])).logits for ids in DOCUMENTS])
    torch.testing.assert_close(
        model(**PaddingCollator(tokenizer, model=model)(ALONE)).logits, alone
    )
