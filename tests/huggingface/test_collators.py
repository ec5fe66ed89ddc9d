"""What needs no transformers. tests/huggingface/test_trainer.py compares with its own collators."""

import pickle
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch

from tensorfill import Field, FillValueError, ShapeError, UnsupportedError
from tensorfill._dispatch import fast_paths
from tensorfill.huggingface import PackingCollator, PaddingCollator


def tokenizer(**settings):
    return SimpleNamespace(**{"pad_token_id": 9, "padding_side": "right", **settings})


def plain(batch):
    return {name: each.tolist() if torch.is_tensor(each) else each for name, each in batch.items()}


def test_numbers_become_int64_and_float32():
    columns = {
        "input_ids": pa.array([[1], [2, 3]], pa.list_(pa.int32())),
        "label": pa.array([0.1, 0.2]),
        "weight": [np.float16(1), np.float16(2)],
        "flag": [True, False],
        "kept": [[0.1], [0.2]],
    }
    collate = PaddingCollator(tokenizer(), fill_values={"kept": Field(0, "float64")})
    assert {name: each.dtype for name, each in collate(pa.table(columns)).items()} == {
        **dict.fromkeys(["input_ids", "attention_mask"], torch.int64),
        **dict.fromkeys(["labels", "weight"], torch.float32),
        "flag": torch.bool,
        "kept": torch.float64,
    }


@pytest.mark.parametrize(("dtype", "of_ids"), [("bfloat16", torch.int64), ("int32", torch.int32)])
def test_only_an_integer_dtype_applies_to_ids(dtype, of_ids):
    collate = PaddingCollator(tokenizer(), fill_values={"x": 0}, dtype=dtype)
    batch = collate([{"input_ids": [50257], "labels": [50257], "x": [1]}])
    assert [(batch[name].item(), batch[name].dtype) for name in ("input_ids", "labels", "x")] == [
        *[(50257, of_ids)] * 2,
        (1, getattr(torch, dtype)),
    ]


def test_audio_of_whole_numbers_is_float32():
    batch = PaddingCollator(SimpleNamespace(padding_value=0.0))([{"input_values": [0, 1]}])
    assert [(name, each.dtype) for name, each in batch.items()] == [("input_values", torch.float32)]


@pytest.mark.parametrize("name", ["label", "labels", "label_ids"])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([1, 0], [1, 0]),
        ([torch.tensor(1), torch.tensor(0)], [1, 0]),
        ([[0.0, 1.0], [1.0, 1.0]], [[0, 1], [1, 1]]),
        ([[], np.array([4])], [[-100] * 3, [4, -100, -100]]),
        ([{"boxes": 1}, {"boxes": 2}], [{"boxes": 1}, {"boxes": 2}]),
        ([None, None], None),
    ],
)
def test_only_sequences_of_integer_labels_are_padded(name, labels, expected):
    collate = PaddingCollator(tokenizer(), multiple_of=3)
    batch = plain(collate([{"input_ids": [1], name: each} for each in labels]))
    assert batch.pop("labels", None) == expected
    assert batch == {"input_ids": [[1, 9, 9]] * 2, "attention_mask": [[1, 0, 0]] * 2}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "labels",
    [
        [1, 0.5],
        [[1, 0.5], [0, 1]],
        [[1, 0], [0, 1.0]],
        [(1, 0), (0, np.float16(0.5))],
        [[1, 0], np.array([0.5, 1])],
        [np.array([1, 0], object), np.array([0.5, 1], object)],
        [torch.tensor([1, 0]), torch.tensor([0.5, 1], dtype=torch.bfloat16)],
        [[[1, 0], [0, 1]], [[1, 0], [0, 0.5]]],
    ],
)
def test_one_float_anywhere_makes_all_labels_floats(labels, step):
    samples = [{"input_ids": [5], "labels": each} for each in labels[::step]]
    found = PaddingCollator(tokenizer())(samples)["labels"].numpy()
    rows = [each.tolist() if hasattr(each, "tolist") else each for each in labels[::step]]
    expected = np.array(rows, np.float32)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("convert", [list, np.array, torch.tensor])
def test_boolean_labels_are_not_tokens(convert):
    samples = [{"input_ids": [5], "labels": convert([True, False])}]
    labels = PaddingCollator(tokenizer(), multiple_of=4)(samples)["labels"]
    assert (labels.dtype, labels.tolist()) == (torch.bool, [[True, False]])


@pytest.mark.parametrize("step", [1, -1])
def test_integer_labels_of_several_types_are_still_tokens(step):
    labels = [np.array([1, 2], np.uint64), np.array([-100, 3], np.int64), [True, 4]][::step]
    batch = PaddingCollator(tokenizer())([{"input_ids": [5], "labels": each} for each in labels])
    expected = np.array([[1, 2], [-100, 3], [1, 4]][::step], np.int64)
    assert batch["labels"].numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("first", [[1, 0.5], [0.5, 1], [1, 2.0], np.array([1, 2.5], object)])
def test_uneven_labels_with_a_float_ask_for_a_pad_value(first):
    samples = [{"input_ids": [5], "labels": each} for each in (first, [1])]
    with pytest.raises(ShapeError, match="no pad value for it; add one to fill_values") as caught:
        PaddingCollator(tokenizer())(samples)
    assert "not all integers" in caught.value.__notes__[0]
    batch = PaddingCollator(tokenizer(), fill_values={"labels": -1}, cast="saturate")(samples)
    assert batch["labels"].numpy().tobytes() == np.float32([first, [1, -1]]).tobytes()


@pytest.mark.parametrize("ids", [[[5.0, 6], [7]], [[5, 6], [7.0]]])
def test_whole_floats_among_the_ids_do_not_change_their_layout(ids):
    collate = PaddingCollator(tokenizer(), labels_from_inputs=True)
    labels = np.int64([[5, 6], [7, -100]]).tobytes()
    assert collate([{"input_ids": each} for each in ids])["labels"].numpy().tobytes() == labels
    assert collate([{"input_ids": ids}])["labels"].numpy().tobytes() == labels


def test_the_tokenizer_is_read_at_each_call():
    collate, samples = PaddingCollator(tokenizer(), length=2), [{"input_ids": [1]}]
    assert collate(samples)["input_ids"].tolist() == [[1, 9]]
    collate.tokenizer.padding_side, collate.tokenizer.pad_token_id = "left", 8
    assert collate(samples)["input_ids"].tolist() == [[8, 1]]


def test_a_tokenizer_without_masks_pads_only_a_carried_one():
    collate = PaddingCollator(tokenizer(model_input_names=["input_ids"]), length=2)
    assert list(collate([{"input_ids": [1]}])) == ["input_ids"]
    batch = collate([{"input_ids": [1], "attention_mask": [1]}])
    assert batch["attention_mask"].tolist() == [[1, 0]]


def test_labels_from_inputs():
    def labels(sample, **options):
        collate = PaddingCollator(tokenizer(), labels_from_inputs=True, **options)
        return collate([{"input_ids": [1, 9], **sample}])["labels"].tolist()

    assert labels({}, length=3) == [[1, 9, -100]]
    assert labels({"label": 1}) == [[1, 9]]
    assert labels({"attention_mask": [1, 0]}) == [[1, -100]]
    assert labels({"labels": [-100, 9]}) == [[-100, 9]]
    assert labels({}, fill_values={"input_ids": Field(9, side="left", length=3)}) == [
        [-100, -100, 9]
    ]


def test_options_apply_to_the_tokens_of_each_choice():
    collate = PaddingCollator(tokenizer(padding_side="left"), multiple_of=3)
    assert plain(collate([{"input_ids": [[1], [2, 3]], "label": 1}])) == {
        "input_ids": [[[9, 9, 1], [9, 2, 3]]],
        "labels": [1],
        "attention_mask": [[[0, 0, 1], [0, 1, 1]]],
    }


def test_padding_errors():
    with pytest.raises(FillValueError, match="no pad token"):
        PaddingCollator(tokenizer(pad_token_id=None))
    with pytest.raises(UnsupportedError, match="no option padding"):
        PaddingCollator(tokenizer(), padding=True)
    with pytest.raises(ShapeError, match="must describe a padded field"):
        PaddingCollator(tokenizer(), masks={"mask": "tokens"})
    with pytest.raises(ShapeError, match="sample 1 lacks the field 'label'"):
        PaddingCollator(tokenizer())([{"input_ids": [1], "label": 1}, {"input_ids": [1]}])
    endless = []
    endless.append(endless)
    with pytest.raises(ShapeError, match="contains itself"):
        PaddingCollator(tokenizer())([{"input_ids": endless}])
    with pytest.raises(UnsupportedError, match="give dicts"):
        PaddingCollator(tokenizer())([([1], 1)])
    with pytest.raises(UnsupportedError, match="needs input_ids"):
        PaddingCollator(tokenizer(), labels_from_inputs=True)([{"tokens": [1]}])


@pytest.mark.parametrize("as_table", [False, True])
def test_packing_into_several_rows(as_table):
    samples = [{"input_ids": ids, "text": ""} for ids in ([1, 2], [], [3, 4, 5], [6], [7])]
    collate = PackingCollator(None, pad_token_id=9, length=4, multiple_of=5, position_start=2)
    assert plain(collate(pa.Table.from_pylist(samples) if as_table else samples)) == {
        "input_ids": [[3, 4, 5, 6, 9], [1, 2, 7, 9, 9]],
        "labels": [[-100, 4, 5, -100, -100], [-100, 2, -100, -100, -100]],
        "position_ids": [[2, 3, 4, 2, 2], [2, 3, 2, 2, 3]],
        "seq_idx": [[0, 0, 0, 1, 2], [3, 3, 4, 5, 5]],
        "cu_seq_lens_q": [0, 3, 4, 5, 7, 8, 10],
        "cu_seq_lens_k": [0, 3, 4, 5, 7, 8, 10],
        "max_length_q": 3,
        "max_length_k": 3,
        "use_cache": False,
    }


@pytest.mark.parametrize("multiple_of", [1, 2, 4])
@pytest.mark.parametrize("convert", [list, torch.tensor, lambda ids: np.array(ids, "u2")])
def test_one_row_is_the_same_without_the_fast_path(convert, multiple_of):
    samples = [{"input_ids": convert(ids), "labels": ids[::-1]} for ids in ([1, 2], [3], [4, 5, 6])]
    collate = PackingCollator(None, multiple_of=multiple_of)
    batch = collate(samples)
    assert batch["labels"][0, :6].tolist() == [-100, 1, -100, -100, 5, 4]
    with fast_paths.switched_off(*fast_paths.ALL):
        torch.testing.assert_close(batch, collate(samples), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("samples", "error", "message"),
    [
        ([], ShapeError, "no sample has a token"),
        ([{"input_ids": []}], ShapeError, "no sample has a token"),
        ([{"tokens": [1]}], ShapeError, "lack the field 'input_ids'"),
        ([{"input_ids": [1] * 3}], ShapeError, "sample 0, field 'input_ids'.*too_long"),
        ([{"input_ids": [[1]]}], ShapeError, "sample 0, field 'input_ids'.*flat"),
        ([{"input_ids": [0.5]}], FillValueError, "sample 0, field 'input_ids'"),
        (
            [{"input_ids": [1], "labels": [1, 2]}],
            ShapeError,
            "sample 0, field 'labels'.*2 elements",
        ),
        ([{"input_ids": [1]}, {"input_ids": [1], "labels": [1]}], ShapeError, "sample 0 lacks"),
    ],
)
def test_packing_errors(samples, error, message):
    with pytest.raises(error, match=message):
        PackingCollator(None, length=2)(samples)


def test_packing_needs_a_pad_id():
    with pytest.raises(FillValueError, match="pad_token_id"):
        PackingCollator(None, pad_token_id=None)


def test_repr_and_pickle():
    padding = PaddingCollator(tokenizer(), labels_from_inputs=True, length=2)
    packing = PackingCollator(None, length=2)
    assert repr(padding) == "PaddingCollator(<SimpleNamespace>, labels_from_inputs=True, length=2)"
    assert repr(eval(repr(packing))) == repr(packing)
    for collate in (padding, packing):
        copy = pickle.loads(pickle.dumps(collate))
        assert plain(copy([{"input_ids": [1]}])) == plain(collate([{"input_ids": [1]}]))


@pytest.mark.parametrize("given", [0, Field(0, side="left"), Field(combine="stack")])
def test_a_named_token_field_keeps_its_integer_dtype(given):
    named = {"input_ids": Field(0, side="left"), "labels": given}
    collate = PaddingCollator(tokenizer(), fill_values=named, dtype=torch.bfloat16)
    batch = collate([{"input_ids": [50257], "labels": [50257]}])
    for name in ("input_ids", "labels"):
        assert (batch[name].dtype, batch[name].tolist()) == (torch.int64, [[50257]])


@pytest.mark.parametrize(
    "options",
    [
        {"fill_values": {"input_ids": 0}, "length": 3},
        {"fill_values": {"input_ids": Field(0, length=3)}},
    ],
)
def test_a_named_token_field_keeps_its_choices(options):
    batch = PaddingCollator(tokenizer(), **options)([{"input_ids": [[5, 6], [7]]}])
    assert batch["input_ids"].tolist() == [[[5, 6, 0], [7, 0, 0]]]


def test_the_layout_of_the_ids_holds_for_the_other_fields_of_their_tokens():
    ids = Field(9, side="left", length=2)
    collate = PaddingCollator(tokenizer(), fill_values={"input_ids": ids})
    batch = collate([{"input_ids": [5], "special_tokens_mask": [0]}])
    assert batch["special_tokens_mask"].tolist() == [[1, 0]]
    with pytest.raises(UnsupportedError, match="give labels a Field too"):
        collate([{"input_ids": [5], "labels": [3]}])


@pytest.mark.parametrize("name", ["labels", "label", "label_ids"])
@pytest.mark.parametrize("labels", [[-100, 3], [-100, 3.0], [-100.0, 3.0]])
def test_a_causal_collator_keeps_token_labels_under_any_name(name, labels):
    samples = [{"input_ids": [5, 6], "label": 0, name: labels}]
    for collate in (PaddingCollator(tokenizer(), labels_from_inputs=True), PackingCollator(None)):
        found = collate(samples)["labels"]
        assert (found.dtype, found.tolist()) == (torch.int64, [[-100, 3]])


@pytest.mark.parametrize("convert", [list, np.array, torch.tensor])
@pytest.mark.parametrize("options", [{}, {"length": 4}])
def test_packing_drops_the_tokens_that_a_sample_masks(convert, options):
    padded = [
        {"input_ids": [5, 6, 0], "labels": [1, 2, 0], "attention_mask": convert([1, 1, 0])},
        {"input_ids": [0], "labels": [0], "attention_mask": convert([0])},
        {"input_ids": [0, 7, 8], "labels": [0, 3, 4], "attention_mask": convert([0, 1, 1])},
    ]
    clean = [{"input_ids": [5, 6], "labels": [1, 2]}, {"input_ids": [7, 8], "labels": [3, 4]}]
    collate = PackingCollator(None, **options)
    torch.testing.assert_close(collate(padded), collate(clean))
    with pytest.raises(
        ShapeError, match="'attention_mask': it has 1 elements where 'input_ids' has 2"
    ):
        collate([{"input_ids": [5, 6], "attention_mask": [0]}])
