"""With no dtype given, every spelling of the same data keeps every value, or raises our error."""

import numpy as np
import pytest
from support.spellings import COLUMNS, ITEMWISE, NUMBERS, assert_exact, random_rows

import tensorfill

CALLS = {
    "pad_batch": lambda items: tensorfill.pad_batch(items, False, side="left").unpad(),
    "pack_batch": lambda items: tensorfill.pack_batch(items, False, length=4).unpad(),
    "Ragged": lambda items: list(tensorfill.Ragged.from_items(items)),
}


@pytest.mark.parametrize("spelling", ITEMWISE | COLUMNS)
@pytest.mark.parametrize("dtype", NUMBERS)
def test_one_spelling_is_exact(dtype, spelling):
    random = np.random.default_rng(0)
    for _ in range(6):
        rows = random_rows(random, dtype)
        items = (ITEMWISE | COLUMNS)[spelling](rows, np.dtype(dtype))
        for call in CALLS.values():
            assert_exact(found := call(items), rows)
            is_typed = spelling not in ("lists", "tuples", "ranges")
            assert not is_typed or str(found[0].dtype).removeprefix("torch.") == dtype
        padded = tensorfill.Collator({"x": False})({"x": items})["x"]
        assert_exact([row[: len(each)] for row, each in zip(padded, rows, strict=True)], rows)


def test_a_mixture_is_exact_or_refused():
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(600):
        rows, items = [], []
        for _ in range(2):
            dtype, spelling = random.choice(list(NUMBERS)), random.choice(list(ITEMWISE))
            rows += (part := random_rows(random, dtype))
            items += ITEMWISE[spelling](part, np.dtype(dtype))
        flat = [number for item in items for number in item]
        for call, expected in (
            (lambda: CALLS["pad_batch"](items), rows),  # noqa: B023
            (lambda: [tensorfill.pad(flat, 0)], [[x for row in rows for x in row]]),  # noqa: B023
            (lambda: [tensorfill.full(len(flat), flat)], [[x for row in rows for x in row]]),  # noqa: B023
        ):
            try:
                assert_exact(call(), expected)
                outcomes.add("exact")
            except tensorfill.FillValueError as error:
                outcomes.add(str(error).rpartition("; ")[2])
    assert outcomes == {"exact", "give a dtype", "convert the values to one dtype"}
