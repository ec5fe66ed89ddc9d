"""The pack planner beside TRL's, and its memory."""

import datasets
import numpy as np
import pytest
from support.footprint import check_python
from support.packing import token_lengths
from trl import pack_dataset

from tensorfill import plan_packs

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]


@pytest.mark.parametrize(
    ("lengths", "capacity"),
    [
        (token_lengths(3000), 2048),
        (token_lengths(3000, seed=1), 2049),
        (token_lengths(3000, seed=2), 9000),
        *[(np.random.default_rng(top).integers(0, top, 2000), 33) for top in (5, 12, 20, 34)],
    ],
)
def test_rows_equal_those_of_trl(lengths, capacity):
    items = [[number] * length for number, length in enumerate(lengths)]
    corpus = datasets.Dataset.from_dict({"ids": items, "length": lengths})
    packed = pack_dataset(corpus.select_columns("ids"), capacity, "bfd", {"batch_size": None})
    expected = [list(dict.fromkeys(row)) for row in packed["ids"]]
    assert [row.tolist() for row in plan_packs(corpus["length"], capacity)] == expected


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("low", "high", "capacity"), [(1, 2048, 2048), (1, 2048, 2**62), (2**61 + 1, 2**62, 2**62)]
)
def test_planning_takes_at_most_64_bytes_an_item(low, high, capacity):
    code = f"""
        def status(field):
            with open("/proc/self/status") as lines:
                return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))

        lengths = np.random.default_rng(0).integers({low}, {high}, 4_000_000)
        before = status("VmRSS")
        tensorfill.plan_packs(lengths, {capacity})
        print((status("VmHWM") - before) / len(lengths))
    """
    assert 8 <= float(check_python(code)) <= 64
