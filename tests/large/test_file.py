"""What full_file writes. test_file_failures.py covers what it leaves when it cannot."""

import io
import os
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import (
    FIXED_SIZE_DTYPES,
    as_bytes,
    broadcastable,
    random_array,
    same,
    seeds,
    shapes,
)

import tensorfill
from tensorfill._large import blocks as file_blocks

pytestmark = pytest.mark.slow

NUMPY_DTYPES = [dtype for dtype in FIXED_SIZE_DTYPES if dtype.isbuiltin != 2]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.npy"


def saved(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@given(shapes(), st.sampled_from(NUMPY_DTYPES), st.sampled_from([64, 1000, 4096]), seeds, st.data())
def test_the_file_is_the_one_np_save_writes(path, shape, dtype, block, seed, data):
    value = random_array(data.draw(broadcastable(shape)), dtype, seed)
    expected = np.empty(shape, dtype)
    as_bytes(expected)[...] = as_bytes(value)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_blocks, "BLOCK_BYTES", block)
        patch.setattr(os, "fsync", lambda _: None)
        result = tensorfill.full_file(path, shape, value, dtype, overwrite=True)
    assert same(result, expected)
    assert path.read_bytes() == saved(expected)


@pytest.mark.parametrize(
    ("shape", "value", "dtype"),
    [
        ((2001, 2001, 3), [255, 128, 7], "uint8"),
        ((3, 1000, 1001), [[[1]], [[2]], [[3]]], "float32"),
        (1_000_000, 0, "int32"),
        (1_000_000, -0.0, "float32"),
        (3, "long " * 100_000, None),
        (2, [1, 2, 3], "(3,)i2"),
        ((1,) * 64, 1, "int8"),
        (5, (1, 2.5), np.dtype("u1, f8", align=True)),
        (5, (1, 2), [("\N{GREEK SMALL LETTER LAMDA}", "u1"), ("\N{DEGREE SIGN}", "f4")]),
        (5, tensorfill.LOWEST, "longdouble"),
    ],
    ids=lambda given: str(given)[:20],
)
def test_it_holds_what_full_does(path, shape, value, dtype):
    result = tensorfill.full_file(path, shape, value, dtype)
    expected = tensorfill.full(shape, value, dtype)
    assert same(result, expected)
    assert same(np.load(path, mmap_mode="r"), expected)
    assert path.stat().st_size == result.offset + expected.nbytes


@pytest.mark.parametrize("spell", [str, os.fsencode, lambda path: path, os.path.relpath])
def test_the_result_is_a_writable_memmap_of_the_file(path, spell):
    result = tensorfill.full_file(spell(path), (2, 3), -1, "int16")
    assert type(result) is np.memmap
    assert (result.filename, result.mode) == (str(path), "r+")
    result[1, 2] = 5
    result.flush()
    assert np.load(path).tolist() == [[-1, -1, -1], [-1, -1, 5]]
    assert os.listdir(path.parent) == [path.name]


def test_zeros_take_their_space_too(path):
    tensorfill.full_file(path, 8 << 20, 0, "uint8")
    assert path.stat().st_blocks * 512 >= 8 << 20


@pytest.mark.parametrize("value", [7, [[1], [2]]])
def test_memory_does_not_grow_with_the_file(path, value):
    tensorfill.full_file(path, 1, 1)  # Imports.
    tracemalloc.start()
    try:
        result = tensorfill.full_file(path, (2, 16 << 20), value, "uint8", overwrite=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 << 20
    assert result[1, -1] == np.ravel(value)[-1]


def test_short_writes_are_continued(path, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda file, data: write(file, data[:37]))
    tensorfill.full_file(path, (100, 3), [1, 2, 3], "int16")
    assert path.read_bytes() == saved(np.full((100, 3), [1, 2, 3], "int16"))


@pytest.mark.parametrize(
    ("dtype", "way_out"),
    [
        ("bfloat16", r"use float32, or store its bits, 16256, as uint16 .*\.view\('bfloat16'\)"),
        ("float8_e5m2", "as uint8"),
        ("float8_e4m3fn", "as uint8"),
        ("int4", "use int8"),
        ([("a", "bfloat16"), ("b", "u1")], "'V3'"),
        ({"names": ["a", "b"], "formats": ["u1", "u1"], "offsets": [1, 0]}, "memory order"),
        ([(f"field_{index}", "u1") for index in range(600)], "a few fields"),
        (object, "fixed size"),
        ("T", "fixed size"),
        ([("a", object)], "fixed size"),
    ],
    ids=lambda given: str(given)[:20],
)
def test_a_dtype_that_would_not_load_is_refused(path, dtype, way_out):
    with pytest.raises(tensorfill.UnsupportedError, match=way_out):
        tensorfill.full_file(path, 3, 1, dtype)
    assert not os.listdir(path.parent)


def test_the_way_out_for_bfloat16_works(path):
    tensorfill.full_file(path, 3, 16256, "uint16")
    assert same(np.load(path).view("bfloat16"), tensorfill.full(3, 1, "bfloat16"))


@pytest.mark.parametrize(
    "wrong",
    [{"path": 3}, {"path": "a\0b"}, {"path": None}, {"overwrite": "no"}, {"progress": print}],
)
def test_arguments_of_the_wrong_kind(path, wrong):
    with pytest.raises(tensorfill.UnsupportedError, match=f"{next(iter(wrong))} is .*; give"):
        tensorfill.full_file(**{"path": path, "shape": 3, "fill_value": 1} | wrong)
    assert not os.listdir(path.parent)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "progress", "is_long", "shows"),
    [
        (Terminal, None, True, True),
        (Terminal, None, False, False),
        (Terminal, False, True, False),
        (io.StringIO, None, True, False),
        (io.StringIO, True, False, True),
    ],
)
def test_progress(path, monkeypatch, stream, progress, is_long, shows):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr("tensorfill._runtime.progress._QUIET_SECONDS", 0 if is_long else 3600)
    tensorfill.full_file(path, 3_000_000, 1, "uint8", progress=progress)
    shown = sys.stderr.getvalue()
    assert "/3.00M" in shown if shows else not shown
    assert "100%" in shown or not progress


def test_progress_without_tqdm(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    monkeypatch.setattr(sys, "stderr", Terminal())
    with pytest.raises(tensorfill.UnsupportedError, match=r"tensorfill\[progress\]"):
        tensorfill.full_file(path, 3, 1, progress=True)
    assert tensorfill.full_file(path, 3, 1).tolist() == [1, 1, 1]
