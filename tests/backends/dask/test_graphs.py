import pickle
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.footprint import check_python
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
from tensorfill._runtime.limits import default_cache_limit

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def chunks_of(x):
    """As tasks return them: compute() would copy them."""
    return dask.get(dict(x.dask), list(dask.core.flatten(x.__dask_keys__())))


def assert_holds(x, expected):
    assert isinstance(x, da.Array)
    assert (x.shape, x.dtype) == (expected.shape, expected.dtype)
    for chunk, window in zip(chunks_of(x), da.core.slices_from_chunks(x.chunks), strict=True):
        assert same(chunk, expected[(*window, ...)])
        assert chunk.flags.writeable


@st.composite
def chunked(draw):
    shape = draw(shapes(max_rank=3, max_elements=200))
    source = random_array(shape, draw(st.sampled_from(FIXED_SIZE_DTYPES)), draw(seeds))
    cuts = [sorted(draw(st.lists(st.integers(0, size), max_size=2))) for size in shape]
    chunks = [np.diff([0, *at, size]).tolist() for at, size in zip(cuts, shape, strict=True)]
    return source, da.from_array(source, tuple(map(tuple, chunks)), name=False)


def exploding(shape, chunks):
    def explode(_):
        raise AssertionError("computed")

    return da.zeros(shape, chunks=chunks).map_blocks(explode, meta=np.zeros(0, "uint8"))


@settings(max_examples=60)
@given(chunked(), st.sampled_from("KF"), seeds, st.data())
def test_full_like(pair, order, seed, data):
    source, x = pair
    value = random_array(data.draw(broadcastable(x.shape)), x.dtype, seed)
    result = tensorfill.full_like(x, value, order=order)
    assert result.chunks == x.chunks
    assert_holds(result, tensorfill.full_like(source, value))
    assert all(chunk.flags["F" if order == "F" else "C"] for chunk in chunks_of(result))


@settings(max_examples=60)
@given(chunked(), seeds, st.data())
def test_pad(pair, seed, data):
    source, x = pair
    widths = [data.draw(st.tuples(*[st.integers(-(size // 2), 3)] * 2)) for size in x.shape]
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True))
    value = random_array(data.draw(broadcastable(shape)), x.dtype, seed)
    result = tensorfill.pad(x, widths, fill_value=value)
    assert_holds(result, tensorfill.pad(source, widths, fill_value=value))


@pytest.mark.parametrize(
    ("shape", "value", "dtype"),
    [
        ((), 2**63 - 1, None),
        ((0, 5), 1, "int8"),
        ((3, 2), "text", None),
        (3, "text " * 9, "T"),
        (3, {"a": 1}, object),
        (4, (1, 2), np.dtype("u1, f4", align=True)),
        ((5, 2000), np.arange(2000), ">i4"),
        (4, tensorfill.LOWEST, "bfloat16"),
    ],
)
def test_full_and_pad_survive_pickling(shape, value, dtype):
    x = tensorfill.full(shape, value, dtype, like="dask")
    expected = tensorfill.full(shape, value, dtype)
    widths = {0: 1} if x.ndim else 1
    padded = tensorfill.pad(x, widths, fill_value=value)
    for lazy, eager in (x, expected), (padded, tensorfill.pad(expected, widths, fill_value=value)):
        copy = pickle.loads(pickle.dumps(lazy, protocol=4))
        assert {chunk.dtype for chunk in chunks_of(copy)} == {eager.dtype}
        assert copy.compute().tolist() == eager.tolist()


@pytest.mark.parametrize(
    "key", [(1, 2), np.s_[::-2, 1:], np.s_[None, 3], np.s_[:, [2, 0]], np.s_[4:4], np.s_[..., -1]]
)
def test_slices_of_a_constant(key):
    x = tensorfill.full((6, 3), [1, 2, 3], like=da.ones((6, 3), chunks=2))
    assert same(np.asarray(x[key].compute()), np.full((6, 3), [1, 2, 3])[key])


def test_nothing_is_computed_and_the_value_is_checked_when_the_graph_is_built():
    x = exploding((10**5, 10**5), 2000)
    builders = (
        lambda value: tensorfill.full(x.shape, value, "uint8", like=x),
        lambda value: tensorfill.full_like(x, value),
        lambda value: tensorfill.pad(x, 3, fill_value=value),
    )
    for build in builders:
        assert build(255)[:2, 0].compute().tolist() == [255, 255]
        with pytest.raises(tensorfill.FillValueError, match="256 is outside uint8"):
            build(256)
        with pytest.raises(tensorfill.ShapeError, match="broadcast"):
            build([1, 2])


def test_chunks_come_from_the_cpu_kernel():
    made = []

    def kernel(shape, value, axes, device):
        made.append(shape)
        return np.full(shape, value)

    with tensorfill.extend.register_kernel("full", "cpu", kernel):
        x = tensorfill.pad(da.ones(5, chunks=3), (1, 0))
        assert not made
        x.compute()
    assert sorted(made) == [(1,), (2,), (3,)]


def test_like_gives_chunks_to_axes_of_the_same_size_and_never_its_dtype():
    x = da.ones((10, 4), chunks=((3, 7), 2), dtype="int8")
    result = tensorfill.full((10, 1000), 1.5, like=x)
    assert (result.chunks, result.dtype) == (((3, 7), (1000,)), np.float64)
    assert tensorfill.full_like(x, 1, shape=7).chunks == ((7,),)
    huge = tensorfill.full((10**5, 10**5), 1.5, like="dask")
    assert huge.chunks == da.full((10**5, 10**5), 1.5).chunks


def test_padding_is_chunked_as_by_dask_unless_that_takes_very_many():
    x = da.ones((10, 4), chunks=((3, 7), 2))
    assert tensorfill.pad(x, ((20, 0), (1, 5))).chunks == da.pad(x, ((20, 0), (1, 5))).chunks
    wide = tensorfill.pad(x, ((0, 10**8), (0, 0)))
    assert wide.chunks[0][:2] == (3, 7)
    assert wide.npartitions < 200
    assert np.prod(wide.chunksize) * 8 <= 128 << 20


def test_chunks_share_memory_with_nothing():
    source, value = np.zeros((4, 2)), np.array([1.0, 2.0])
    x = tensorfill.pad(da.from_array(source, 2), ((4, 0), (0, 0)), fill_value=value)
    value[:] = 9
    first, *others = chunks_of(x)
    first[...] = others[-1][...] = -1
    assert others[0].tolist() == [[1, 2]] * 2
    assert x.compute().tolist() == [[1, 2]] * 4 + [[0, 0]] * 4


def test_keys_are_equal_only_for_equal_bits():
    x = da.ones(4, chunks=2)
    values = [(0.0, "f8"), (-0.0, "f8"), (0, "i8"), (0, "bfloat16"), (0, "V2"), (0.0, "f8")]
    assert len({tensorfill.full_like(x, *value).name for value in values}) == 5
    assert len({tensorfill.pad(x, widths).name for widths in [(2, 0), (0, 2), (0, 2)]}) == 2


def test_a_chunk_of_another_dtype_than_declared_is_converted_or_refused():
    def declared_uint8(value):
        return da.full(2, value).map_blocks(lambda chunk: chunk, meta=np.zeros(0, "uint8"))

    assert same(tensorfill.pad(declared_uint8(3.0), 1).compute(), np.array([0, 3, 3, 0], "uint8"))
    with pytest.raises(tensorfill.FillValueError, match="300"):
        tensorfill.pad(declared_uint8(300), 1).compute()


def test_one_element_is_computed_for_a_size_or_a_value():
    x = da.arange(4, chunks=2)
    assert tensorfill.full((x.max(), 1), x.sum()).tolist() == [[6]] * 3


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        (lambda x: tensorfill.fill(x, 1), tensorfill.TargetError, "copy=True"),
        (lambda x: tensorfill.prepare_fill(x, 1), tensorfill.TargetError, "compute it first"),
        (lambda x: tensorfill.pad(np.ones(2, "u1"), 1, out=x), tensorfill.TargetError, "no memory"),
        (lambda x: tensorfill.pad_batch([[1]], out=x), tensorfill.TensorfillError, "Dask"),
        (lambda x: tensorfill.pad(x, 0, out=np.ones(4, "u1")), TypeError, r"\.store\(out\)"),
        (lambda x: tensorfill.fill(np.ones(4), 1, where=x > 0), TypeError, r"\.compute\(\)"),
        (lambda x: tensorfill.full(4, x), TypeError, r"\.compute\(\)"),
        (lambda x: tensorfill.pad_batch([x]), TypeError, r"\.compute\(\)"),
        (tensorfill.sequence_mask, TypeError, r"\.compute\(\)"),
        (lambda x: tensorfill.pad_batch([[1]], like=x), TypeError, "from_array"),
        (lambda x: tensorfill.pad_batch([[1]], like="dask"), TypeError, "from_array"),
        (lambda x: tensorfill.full_like(x[x > 0], 1), tensorfill.ShapeError, "compute_chunk_sizes"),
        (lambda x: tensorfill.pad(x[x > 0], 1), tensorfill.ShapeError, "compute_chunk_sizes"),
        (lambda x: tensorfill.pad(da.ma.masked_equal(x, 0), 1), TypeError, "filled"),
    ],
)
def test_what_cannot_be_lazy_is_refused_without_computing(call, error, advice):
    with pytest.raises(error, match=advice) as caught:
        call(exploding(4, 2))
    assert isinstance(caught.value, tensorfill.TensorfillError)


def test_dask_is_imported_only_when_asked_for():
    check_python("""
        import pytest

        tensorfill.kernels(), tensorfill.pad([1], 1)
        assert not {"dask", "tqdm"} & sys.modules.keys()
        sys.modules["dask"] = None
        with pytest.raises(tensorfill.UnsupportedError, match=r"tensorfill\\[dask\\]"):
            tensorfill.full(3, 1, like="dask")
    """)


def test_on_a_cluster_of_two_processes():
    from distributed import Client, LocalCluster

    def describe(chunk):
        import os

        return os.getpid(), chunk.flags.writeable, "tensorfill" in sys.modules

    def cached_after_freeing(sizes):
        blocks = [tensorfill.full(size, 1, "uint8") for size in sizes]
        del blocks
        return _native.cached_bytes()

    limit = 512 << 20
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": limit}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    source = random_array((60, 50), np.dtype("bfloat16"), 0)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        padded = tensorfill.pad(da.from_array(source, 20), 7, fill_value=-0.0)
        expected = tensorfill.pad(source, 7, fill_value=-0.0)
        assert same(as_bytes(client.compute(padded).result()), as_bytes(expected))

        x = tensorfill.full_like(da.empty((4096, 4096), chunks=1024), 2**53 + 1, "int64")
        assert client.compute(tensorfill.pad(x, 1, fill_value=-1).max()).result() == 2**53 + 1
        chunks = client.compute(list(x.to_delayed().ravel()[:2]))
        seen = [
            client.submit(describe, chunk, workers=[worker]).result()
            for chunk, worker in zip(chunks, client.nthreads(), strict=True)
        ]
        assert len({pid for pid, *_ in seen}) == 2
        assert all(all(facts) for facts in seen)
        cached = client.run(cached_after_freeing, [40 << 20] * 3).values()
        assert max(cached) <= min(limit // 8, default_cache_limit())
