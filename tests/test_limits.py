"""Input past a limit is refused at once, and under a cap on memory."""

import re
from pathlib import Path

import pyarrow as pa
import pytest
from support.processes import run_python

import tensorfill as tf
from tensorfill._geometry import limits


def test_the_docs_state_each_limit():
    page = (Path(__file__).parents[1] / "docs/values.md").read_text()
    table = page.split("## Limits")[1].split("## ")[0]
    stated = re.findall(r"\| `?(\d+)(?:\*\*(\d+))?(?: - (\d+))?`? \|", table)
    numbers = [int(base) ** int(power or 1) - int(less or 0) for base, power, less in stated]
    assert numbers == [value for name, value in vars(limits).items() if name.startswith("MAX_")]


@pytest.mark.parametrize("depth", [64, 70, 600])
def test_arrow_lists_that_are_too_deep(depth):
    column = pa.array([1])
    for _ in range(depth):
        column = pa.ListArray.from_arrays([0, 1], column)
    for call in (
        tf.pad_batch,
        lambda x: tf.pad_batch(x, axis=(0, 1)),
        lambda x: tf.full_like(x, 0),
        lambda x: tf.Collator({})({"x": x}),
    ):
        with pytest.raises(tf.ShapeError, match="nested more than 64 deep"):
            call(column)


def test_arrow_lists_at_the_limit():
    column = pa.array([1])
    for _ in range(63):
        column = pa.ListArray.from_arrays([0, 1], column)
    assert tf.pad_batch(column).values.shape == (1,) * 64


@pytest.mark.slow
@pytest.mark.unsanitized
def test_endless_input_under_a_cap_on_memory():
    code = """
        import itertools, resource
        import numpy as np, pytest, tensorfill as tf

        cycle = []
        cycle += [cycle, cycle]
        doubled, hollow = [1], []
        for _ in range(40):
            doubled, hollow = [doubled, doubled], [hollow, hollow]
        axes = tuple(range(40))
        refused = [
            lambda: tf.pad_batch(itertools.count()),
            lambda: tf.pad_batch(itertools.repeat([1])),
            lambda: tf.pad_batch([[1]], buckets=range(1, 10**10)),
            lambda: tf.Collator({})(itertools.count()),
            lambda: tf.pad_batch([[[[1]] * 10**5] * 10**5], axis=(0, 1, 2)),
            lambda: tf.pad_batch([hollow], axis=axes),
        ]
        for x in (cycle, doubled):
            refused += [
                lambda x=x: tf.pad_batch(x, axis=axes),
                lambda x=x: tf.pad_batch(x),
                lambda x=x: tf.pack_batch(x),
                lambda x=x: tf.pad(x, 1),
                lambda x=x: tf.full(2, x),
                lambda x=x: tf.full_like(x, 0),
                lambda x=x: tf.fill(np.zeros(2), 0, where=x),
                lambda x=x: tf.sequence_mask(x),
                lambda x=x: tf.Ragged(x, [0, 2]),
                lambda x=x: tf.Collator({})([{"x": x}]),
            ]
        tf.Collator({})([{"x": 1}])
        pages = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**29, -1))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with pytest.raises(MemoryError):
            tf.causal_mask(2 * 10**7)
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 20_000
        for number, call in enumerate(refused):
            with pytest.raises(tf.TensorfillError):
                call()
        print(number + 1)
    """
    assert run_python(code) == "26"
