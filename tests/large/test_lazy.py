import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.footprint import check_python, descriptors, mappings, proportional_bytes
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
from tensorfill import _native
from tensorfill._large import tiles as lazy

pytestmark = pytest.mark.slow

MIB = 1 << 20
TILES = "memfd:tensorfill"
RASTER = (100_000, 100_000)


@pytest.fixture(autouse=True)
def nothing_stays_mapped():
    gc.collect()
    before = _native.mapped_tiles(), mappings(TILES), descriptors()
    yield
    gc.collect()
    assert (_native.mapped_tiles(), mappings(TILES), descriptors()) == before


def is_lazy(array):
    return not array.flags.owndata


@pytest.mark.unsanitized
def test_ten_rasters_of_forty_gigabytes_take_little_memory():
    before = proportional_bytes()
    rasters = [tensorfill.full_lazy(RASTER, "nan", "float32") for _ in range(10)]
    for index, raster in enumerate(rasters):
        assert np.isnan(raster[:200]).all()  # More than a tile, so that all of it is counted.
        raster[-1, -1] = index
        assert proportional_bytes() - before < (index + 1) * 64 * MIB
    assert [raster[-1, -1] for raster in rasters] == list(range(10))
    assert np.isnan(rasters[0][::997, ::9973]).all()
    assert mappings(TILES) < _native.mapping_limit() // 4


def test_it_is_an_ordinary_writable_array(tmp_path):
    x = tensorfill.full_lazy((4100, 2049), -1, "int32")
    assert type(x) is np.ndarray
    assert is_lazy(x)
    assert x.flags.carray
    expected = np.full(x.shape, -1, "int32")
    tensorfill.fill(x[5:4000:7, 3:], 9)
    expected[5:4000:7, 3:] = 9
    np.save(tmp_path / "x.npy", x)
    assert same(np.load(tmp_path / "x.npy"), expected)
    assert same(pickle.loads(pickle.dumps(x)), expected)


@given(st.sampled_from(FIXED_SIZE_DTYPES), shapes(max_rank=2, max_elements=9), seeds, st.data())
def test_tiles_keep_any_pattern_in_phase(dtype, inner, seed, data):
    value = random_array(data.draw(broadcastable(inner)), dtype, seed)
    tiles = data.draw(st.integers(2, 5))
    shape = (tiles * _native.PAGE_BYTES + data.draw(st.integers(0, 999)), *inner)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy, "MIN_LAZY_BYTES", 1)
        x = tensorfill.full_lazy(shape, value, dtype)
    assert is_lazy(x) or x.size == 0
    assert x.dtype == dtype
    assert same(as_bytes(x), np.broadcast_to(as_bytes(value), shape))


@pytest.mark.parametrize(
    ("shape", "value", "dtype"),
    [
        ((3001, 4001, 3), [255, 128, 7], "uint8"),
        (3_000_001, "abc", "U3"),
        (5_000_001, -0.0, "float64"),
        ((20, 1 << 19), np.arange(1 << 19), "int32"),
        (4_200_000, (1, 2.5), np.dtype("u1, f4", align=True)),
        (3_000_000, [1, 2, 3], "(3,)f4"),
    ],
)
def test_it_holds_what_full_does(shape, value, dtype):
    x = tensorfill.full_lazy(shape, value, dtype)
    assert is_lazy(x)
    expected = tensorfill.full(shape, value, dtype)
    assert (x.shape, x.dtype) == (expected.shape, expected.dtype)
    assert np.array_equal(x.view("u1"), expected.view("u1"))


def test_zeros_need_no_tile_and_no_reserved_memory():
    before, tiles = proportional_bytes(), mappings(TILES)
    x = tensorfill.full_lazy((1_000_000, 100_000), 0, "float32")
    x[::1000, 5] = 1
    assert x[::500, 5].tolist() == [1, 0] * 1000
    assert mappings(TILES) == tiles
    assert proportional_bytes() - before < 16 * MIB


def test_a_write_reaches_no_other_tile_or_array():
    x, y = (tensorfill.full_lazy(64 * MIB, 7, "uint8") for _ in range(2))
    x[12345] = 1
    assert np.flatnonzero(x != 7).tolist() == [12345]
    assert (y == 7).all()
    assert (tensorfill.full_lazy(64 * MIB, 7, "uint8") == 7).all()


def test_writes_do_not_cross_a_fork():
    check_python("""
        x = tensorfill.full_lazy(64 << 20, 7, "uint8")
        x[0] = 1
        wait, go = os.pipe()
        if (child := os.fork()) == 0:
            os.read(wait, 1)
            x[0] = x[9000] = 3
            fresh = tensorfill.full_lazy(64 << 20, 8, "uint8")
            os._exit(np.flatnonzero(x != 7).tolist() != [0, 9000] or not (fresh == 8).all())
        x[5000] = 2
        os.write(go, b"!")
        assert os.waitpid(child, 0)[1] == 0
        assert x[x != 7].tolist() == [1, 2]
    """)


def test_a_view_keeps_the_memory_alive():
    tail = tensorfill.full_lazy(64 * MIB, 7, "uint8")[-3:]
    gc.collect()
    tail[1] = 0
    assert tail.tolist() == [7, 0, 7]


def test_threads_get_their_own_values():
    with ThreadPoolExecutor(4) as pool:
        arrays = list(pool.map(lambda n: tensorfill.full_lazy(40 * MIB, n, "u1"), range(12)))
    assert [set(x[::4099].tolist()) for x in arrays] == [{n} for n in range(12)]


@pytest.mark.parametrize(
    ("shape", "value", "dtype"),
    [
        ((), 1.5, None),
        ((0, 10**12), 1, "int8"),
        ((3, 4), "ab", None),
        (4_200_000, None, object),
        ((3, 12 * MIB), [[1], [2], [3]], "uint8"),
    ],
)
def test_small_arrays_objects_and_values_that_do_not_repeat_are_eager(shape, value, dtype):
    x = tensorfill.full_lazy(shape, value, dtype)
    assert not is_lazy(x)
    assert same(x, np.full(shape, value, dtype))


def test_a_system_that_gives_no_file_for_the_tile_fills_eagerly(monkeypatch):
    monkeypatch.setattr(_native, "open_memory_file", lambda: -1)
    x = tensorfill.full_lazy(33 * MIB, 7, "uint8")
    assert not is_lazy(x)
    assert (x == 7).all()


def test_tiles_grow_as_the_budget_is_spent_and_then_the_call_raises(monkeypatch):
    monkeypatch.setattr(lazy, "_MAPPING_BUDGET", _native.mapped_tiles() + 100)
    arrays, counts = [], [_native.mapped_tiles()]

    def exhaust():
        for _ in range(100):
            arrays.append(tensorfill.full_lazy(48 * MIB, 7, "uint8"))
            counts.append(_native.mapped_tiles())

    with pytest.raises(MemoryError, match=r"needs 8 mappings, and \d of the .* free some"):
        exhaust()
    taken = np.diff(counts).tolist()
    assert taken == sorted(taken, reverse=True)
    assert taken[0] > taken[-1]
    assert counts[-1] <= lazy._MAPPING_BUDGET
    del arrays[0]
    assert is_lazy(tensorfill.full_lazy(48 * MIB, 7, "uint8"))


@pytest.mark.unsanitized
def test_mappings_and_descriptors_stay_level_over_many_calls():
    def calls():
        assert tensorfill.full_lazy(32 * MIB, 7, "uint8")[-1] == 7
        assert tensorfill.full_lazy(32 * MIB, 0, "uint8")[-1] == 0
        with pytest.raises(MemoryError, match="mappings"):
            tensorfill.full_lazy(2**62, 7, "uint8")
        with pytest.raises(MemoryError, match="refuses to map"):
            tensorfill.full_lazy(2**62, 0, "uint8")
        with pytest.raises(tensorfill.FillValueError):
            tensorfill.full_lazy(RASTER, 300, "uint8")
        with pytest.raises(tensorfill.ShapeError):
            tensorfill.full_lazy((2**40, 2**40), 1)

    calls()
    before = mappings(), descriptors()
    for _ in range(100):
        calls()
    assert mappings() <= before[0] + 5  # Python's own allocator may map an arena.
    assert descriptors() == before[1]


def test_ctrl_c_while_the_tile_is_written_leaves_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(lazy, "write_all", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tensorfill.full_lazy(RASTER, 1)


@pytest.mark.unsanitized
def test_the_systems_limits():
    check_python("""
        import resource, pytest

        def limit(which, value):
            resource.setrlimit(which, (value, resource.getrlimit(which)[1]))

        opened = descriptors()
        limit(resource.RLIMIT_FSIZE, 4096)
        x = tensorfill.full_lazy(40 << 20, 7, "uint8")
        assert x.flags.owndata and (x == 7).all()
        limit(resource.RLIMIT_AS, 16 << 30)
        with pytest.raises(MemoryError, match="cannot be lazy because .*too large.*full_file"):
            tensorfill.full_lazy(32 << 30, 7, "uint8")
        limit(resource.RLIMIT_FSIZE, resource.getrlimit(resource.RLIMIT_FSIZE)[1])
        with pytest.raises(MemoryError, match="refuses to map 34,359,738,368 bytes"):
            tensorfill.full_lazy(32 << 30, 7, "uint8")
        assert (descriptors(), mappings("memfd:")) == (opened, 0)
    """)


def test_running_out_of_mappings_midway_unmaps_the_tiles_so_far():
    """In a process of its own, which asks for one tile more than the system allows."""
    check_python("""
        from tensorfill import _native

        file = _native.open_memory_file()
        os.write(file, bytes(_native.PAGE_BYTES))
        shape = (_native.mapping_limit() + 1, _native.PAGE_BYTES)
        before = mappings()
        assert _native.map_tiles(file, _native.PAGE_BYTES, shape, np.dtype("u1")) is None
        assert (mappings("memfd:"), _native.mapped_tiles()) == (0, 0)
        assert mappings() <= before + 5
    """)


def test_the_tile_leaves_no_descriptor_open():
    before = os.listdir("/proc/self/fd")
    x = tensorfill.full_lazy(64 * MIB, 7, "uint8")
    assert os.listdir("/proc/self/fd") == before
    assert is_lazy(x)
