"""The pad modes, `constant_values` and `causal_mask` as lazy graphs."""

import dask
import dask.array as da
import numpy as np
import pytest
from support.parts import COPYING_MODES, padded_by_index, random_widths
from support.strategies import as_bytes, random_array, same

import tensorfill

pytestmark = pytest.mark.slow

all_modes = pytest.mark.parametrize("mode", ["constant", *COPYING_MODES])


@pytest.fixture(autouse=True)
def nothing_is_computed_unasked():
    def refuse(*_, **__):
        raise AssertionError("the graph was computed")

    with dask.config.set(scheduler=refuse):
        yield


def computed(x):
    assert isinstance(x, da.Array)
    result = x.compute(scheduler="synchronous")
    assert x.shape == result.shape
    return result


@all_modes
@pytest.mark.parametrize(
    "dtype", ["float32", "float8_e4m3fn", "datetime64[s]", "S3", [("a", "u1"), ("b", "<f4")]]
)
def test_modes_equal_numpy(mode, dtype):
    random, dtype = np.random.default_rng(len(str(dtype))), np.dtype(dtype)
    for shape in (7,), (1, 4), (3, 0):
        x, widths = random_array(shape, dtype, random), random_widths(random, shape, crops=True)
        pairs = random_array((len(shape), 2), dtype, random)
        options = {"constant_values": pairs} if mode == "constant" else {}
        result = tensorfill.pad(da.from_array(x, 3), widths, mode, **options)
        assert result.dtype == dtype
        expected = padded_by_index(as_bytes(x), widths, mode, as_bytes(pairs))
        assert same(as_bytes(computed(result)), expected)


@pytest.mark.parametrize("mode", COPYING_MODES)
def test_objects_and_swapped_bytes(mode):
    for x in np.array([None, "a", 3], object), np.array([1, 2, 3], ">i4"):
        result = tensorfill.pad(da.from_array(x, 2), (4, 1), mode)
        assert result.dtype == x.dtype
        assert computed(result).tolist() == np.pad(x, (4, 1), mode).tolist()


@pytest.mark.parametrize("mode", COPYING_MODES)
def test_a_border_reads_only_the_chunks_that_it_needs(mode):
    read = []

    def chunk(block_id=None):
        read.append(block_id[0])
        return np.arange(10) + 10 * block_id[0]

    x = da.map_blocks(chunk, chunks=((10,) * 50,), meta=np.zeros(0, int))
    assert same(computed(tensorfill.pad(x, 3, mode)[:3]), np.pad(np.arange(500), 3, mode)[:3])
    assert read == [49 if mode == "wrap" else 0]


@pytest.mark.parametrize("mode", COPYING_MODES)
def test_a_wide_border_of_a_small_array_has_few_chunks(mode):
    result = tensorfill.pad(da.from_array(np.arange(3), 2), 20_000, mode)
    assert result.npartitions < 200
    assert same(computed(result), np.pad(np.arange(3), 20_000, mode))


def test_bad_input_is_an_error_before_anything_runs():
    with pytest.raises(tensorfill.ShapeError, match="axis 0 has no element"):
        tensorfill.pad(da.ones((0, 2)), 1, "edge")
    with pytest.raises(tensorfill.UnsupportedError, match="store"):
        tensorfill.pad(da.ones(2), 1, "edge", out=np.ones(4))
    x = da.ones((2, 2))
    for call in (
        lambda: tensorfill.fill_at(x, [0], 1),
        lambda: tensorfill.fill_band(x, 1),
        lambda: tensorfill.fill_padding(x, [1, 1]),
    ):
        with pytest.raises(tensorfill.TargetError, match="no memory to write"):
            call()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": "float16", "keep": -0.0, "pad": "-inf", "window": 2},
        {"dtype": "float8_e4m3fn", "keep": 0, "pad": tensorfill.LOWEST},
    ],
)
def test_causal_mask(options):
    for sizes in (3, 7), (0, 2), (1, 5000):
        mask = tensorfill.causal_mask(*sizes, like="dask", **options)
        assert same(computed(mask), tensorfill.causal_mask(*sizes, **options))


@pytest.mark.filterwarnings("error")
def test_a_causal_mask_may_be_larger_than_memory():
    mask = tensorfill.causal_mask(200_000, like="dask")
    assert same(computed(mask[-3:, -3:]), np.tri(3, dtype=bool))


def test_chunks_with_a_unit_are_refused():
    from astropy.units import m

    x = da.from_array(np.ones(2) * m, asarray=False)
    hidden = da.ones(2).map_blocks(lambda chunk: chunk * m, meta=np.ones(0))
    for call in (
        lambda: tensorfill.pad(x, 1),
        lambda: tensorfill.full_like(x, 1),
        lambda: tensorfill.fill(x, 1, copy=True),
        lambda: tensorfill.fill_at(hidden, 0, 1, copy=True).compute(scheduler="synchronous"),
    ):
        with pytest.raises(tensorfill.UnsupportedError, match="unit"):
            call()
