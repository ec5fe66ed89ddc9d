"""An error has fields, quotes the user's text as it is, and advises only what its call can do."""

import pickle
import re

import numpy as np
import pytest

import tensorfill
from tensorfill import Collator, FillValueError, Ragged, TensorfillError, pack_batch, pad_batch

UNEVEN = [[[1, 2], [3]]]


def error_of(call):
    with pytest.raises(TensorfillError) as caught:
        call()
    return caught.value


@pytest.mark.parametrize(
    "text", ["see item 12 below", "item 1 is so", "row 3; cast='x'", "{0} {x} %s"]
)
def test_the_users_text_stays_text(text):
    items = [[["a"], ["b", text]]]
    error = error_of(lambda: pad_batch(items, "", dtype="U8", axis=(0, 1)))
    assert type(error) is FillValueError
    assert str(error).startswith(f"item 0[1], position 1: {text!r} has length {len(text)}")
    error = error_of(lambda: Collator({"x": ""}, dtype="U8", axis=(0, 1))({"x": items}))
    assert str(error).startswith(f"sample 0, field 'x'[1]: at position 1, {text!r} has length")


def test_the_fields_survive_a_pickle():
    collate = Collator({"a": {"ids": 0}}, dtype="uint8")
    error = error_of(lambda: collate([{"a": {"ids": [1]}}, {"a": {"ids": [2, 300]}}]))
    for each in (error, pickle.loads(pickle.dumps(error))):
        where = each.where
        assert (where.field, where.item, where.position) == (("a", "ids"), (1,), (1,))
        assert (each.reason, [x.option for x in each.advice]) == (
            "is outside uint8 [0, 255]",
            ["cast"],
        )
        assert each.args == (str(error),)


def test_an_element_of_flat_storage_is_named_by_its_item():
    ragged = Ragged(np.array([1, 2, 999, 3, 300, 4]), [0, 2, 6])
    error = error_of(lambda: pad_batch(ragged, dtype="uint8", max_length=3, too_long="keep_end"))
    assert str(error).startswith("item 1, position 2: np.int64(300) is outside")


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (lambda: pad_batch(UNEVEN), {"axis"}),
        (lambda: pack_batch(UNEVEN), set()),
        (lambda: Ragged.from_items(UNEVEN), set()),
        (lambda: Collator({"x": 0})({"x": UNEVEN}), {"axis"}),
        (lambda: pad_batch([[300]], dtype="uint8"), {"cast"}),
        (lambda: Ragged.from_items([[300]], "uint8"), set()),
        (lambda: pad_batch([[1]]).positions(start=2**63), set()),
        (lambda: pad_batch([[1]]).mask("int8", keep=300), set()),
        (lambda: tensorfill.causal_mask(2, dtype="int8", pad=0.5), set()),
        (lambda: tensorfill.paddle.fill_constant(value=300, dtype="uint8"), set()),
        (lambda: tensorfill.full(2, [2**63 + 1, -1]), {"dtype"}),
        (lambda: tensorfill.pad([2**63 + 1, -1], 1), set()),
    ],
)
def test_advice_names_only_options_of_the_call(call, options):
    error = error_of(call)
    assert {each.option for each in error.advice} - {""} == options
    assert set(re.findall(r"(\w+)=", str(error))) <= options
