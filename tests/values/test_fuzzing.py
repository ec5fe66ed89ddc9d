"""A fixed slice of what scripts/fuzz.py explores."""

import runpy
from pathlib import Path

import pytest

FUZZ = runpy.run_path(str(Path(__file__).parents[2] / "scripts/fuzz.py"))


@pytest.mark.parametrize("reader", FUZZ["READERS"], ids=lambda reader: reader.__name__)
def test_a_reader_is_right_or_raises(reader):
    for seed in range(1000):
        FUZZ["check"](reader, seed)
