"""Real libraries' arrays in every role: the result is the library's own, or the call raises."""

import io
from functools import cache
from importlib import import_module as library
from pathlib import Path

import numpy as np
import pytest
from support import libraries
from support.processes import run_python

import tensorfill as tf
from tensorfill.extend import Backend, register_backend


@cache
def registry():
    return library("pint").UnitRegistry()


def memmap(array):
    mapped = np.memmap(library("tempfile").TemporaryFile(), array.dtype, "w+", shape=array.shape)
    mapped[...] = array
    return mapped


def labelled(array):
    coordinates = {"y": [10, 20], "x": [0.5, 1.5, 2.5]}
    return library("xarray").DataArray(array, coordinates, attrs={"units": "only a label"})


LIGHT = {
    "np.memmap": memmap,
    "np.matrix": lambda array: array.view(np.matrix),
    "np.recarray": lambda array: array.view(np.recarray),
    "np.ma, nothing masked": lambda array: np.ma.array(array, mask=False),
    "np.ma, some masked": lambda array: np.ma.array(array, mask=libraries.MASK),
    "pandas DataFrame": lambda array: library("pandas").DataFrame(array),
    "Pillow Image": lambda array: library("PIL.Image").fromarray(array),
}
SLOW_TO_IMPORT = {
    "astropy Quantity": lambda array: library("astropy.units").Quantity(array, "km", array.dtype),
    "astropy Masked": lambda array: library("astropy.utils.masked").Masked(array, libraries.MASK),
    "astropy Column with a unit": lambda array: library("astropy.table").Column(array, unit="m"),
    "pint Quantity": lambda array: registry().Quantity(array, "km"),
    "xarray DataArray": labelled,
    "zarr Array": lambda array: library("zarr").array(array, chunks=(1, 2)),
    "h5py Dataset": lambda array: (
        library("h5py").File(io.BytesIO(), "w").create_dataset("x", data=array)
    ),
    "SciPy csr_array": lambda array: library("scipy.sparse").csr_array(array),
}
# Each runs a script of this folder, which checks its row and more.
HEAVY = {"MLX array": "with_mlx", "TensorFlow Tensor": "with_tensorflow"}


def test_every_row_of_the_table_is_tested():
    assert {*libraries.documented()} == {*LIGHT, *SLOW_TO_IMPORT, *HEAVY}


@pytest.mark.parametrize(
    "name", [*LIGHT, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_TO_IMPORT)]
)
def test_the_table(name):
    libraries.check_row(name, (LIGHT | SLOW_TO_IMPORT)[name])


@pytest.mark.release
@pytest.mark.slow
@pytest.mark.unsanitized
@pytest.mark.parametrize("script", HEAVY.values())
def test_frameworks(script):
    path = Path(__file__).with_name(f"{script}.py")
    code = f"""
        import os, runpy, sys
        os.dup2(1, 2)  # TensorFlow logs to standard error as it starts.
        runpy.run_path({str(path)!r})
        print("passed")
    """
    assert run_python(code, PYTHONPATH=str(path.parents[1])).endswith("passed")


@pytest.mark.slow
def test_a_unit_is_seen_wherever_it_lies():
    units, bare = library("astropy.units"), np.ones((2, 3))
    for hidden in (
        labelled(registry().Quantity(bare, "m")),
        np.ma.array(bare * units.m),
        library("astropy.table").MaskedColumn(bare, unit="m"),
        library("astropy.nddata").CCDData(bare, unit="adu"),
        library("astropy.table").QTable([bare[0] * units.m]),
        [[1, 2, 5 * units.km]] * 2,
        library("pandas").Series([bare[0] * units.m] * 2),
    ):
        for call in (libraries.INPUTS["pad"], libraries.AS_VALUE["fill"], tf.pad_batch):
            with pytest.raises(tf.UnsupportedError, match=r"unit|own rules"):
                call(hidden)
    with pytest.raises(tf.UnsupportedError, match="unit"):
        tf.full(5 * units.m, 0)
    for scale in (5 * units.m, 5 * registry().m, np.ma.array([5], mask=True)):
        with pytest.raises(tf.FillValueError, match="Quantized's scale"):
            tf.Quantized(1, scale=scale)
    assert tf.full(1, 5 * units.km, object)[0] == 5 * units.km


def test_the_parts_of_a_table_go_by_position():
    frame = library("pandas").DataFrame(libraries.VALUES, index=[1, 0])
    assert [x.tolist() for x in tf.pad_batch([[1], [1, 2, 3]]).unpad(frame)] == [[1], [4, 5, 6]]
    assert tf.Ragged(frame, [0, 1, 2])[1].tolist() == [[4, 5, 6]]


def test_a_field_or_a_time_is_no_unit():
    records = np.rec.array([(1, 2)], [("unit", "i1"), ("mask", "i1")])
    assert tf.pad(tf.fill(records, (3, 4)), (0, 1)).tolist() == [(3, 4), (0, 0)]
    times = library("pandas").Series(["2020-01-01"], dtype="datetime64[s, UTC]")
    assert tf.pad(times, (0, 1), "edge").tolist() == [times[0]] * 2


def test_a_subclass_with_its_own_assignment_is_read_but_not_written():
    class Doubling(np.ndarray):
        def __setitem__(self, key, value):
            super().__setitem__(key, 2 * value)

    x = np.ones(2).view(Doubling)
    with pytest.raises(tf.UnsupportedError, match="own rules for assignment"):
        tf.fill(x, 3)
    assert tf.pad(x, (0, 1)).tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "options", [{}, {"dtype": "f4"}, {"order": "F"}, {"shape": (3, 4)}], ids=str
)
def test_full_like_keeps_what_numpy_keeps(options):
    class Tagged(np.ndarray):
        def __array_finalize__(self, source):
            self.tag = getattr(source, "tag", None)

    tagged = libraries.VALUES.view(Tagged)
    tagged.tag = "kept"
    assert tf.full_like(tagged, 9, **options).tag == "kept"
    masked = np.ma.array(libraries.VALUES, mask=libraries.MASK, fill_value=7, hard_mask=True)
    found, expected = tf.full_like(masked, 9, **options), np.full_like(masked, 9, **options)
    assert (repr(found), found.strides) == (repr(expected), expected.strides)
    assert found.hardmask
    assert not np.shares_memory(found.mask, masked.mask)


def test_a_matrix_has_two_axes():
    with pytest.raises(tf.ShapeError, match="cannot have shape"):
        tf.full_like(libraries.VALUES.view(np.matrix), 0, shape=(2, 2, 2))


@pytest.mark.slow
def test_full_like_reads_no_chunk_and_pad_reads_each_once():
    zarr, keys = library("zarr"), []

    class Store(zarr.storage.MemoryStore):
        async def get(self, key, *arguments, **options):
            keys.append(key)
            return await super().get(key, *arguments, **options)

    x = zarr.create_array(Store(), data=libraries.VALUES, chunks=(1, 3))
    keys.clear()
    assert tf.full_like(x, 9).tolist() == tf.full((2, 3), 9, like=x).tolist() == [[9] * 3] * 2
    assert keys == []
    tf.pad(x, 1)
    assert sorted(keys) == ["c/0/0", "c/1/0"]


def test_vmap_sees_a_like_tensor():
    torch = library("torch")
    x = torch.arange(4.0).reshape(2, 2)
    for new in (
        lambda row: tf.full_like(row, 1),
        lambda row: tf.full_like(row, 1, shape=2),
        lambda row: tf.full(2, [1, 1], row.dtype, like=row),
    ):
        assert torch.equal(torch.vmap(lambda row, new=new: new(row).add_(row))(x), x + 1)


GRADIENT_CUTTERS = {
    "a value for NumPy": lambda x: tf.fill(np.zeros(2), x),
    "a value for full": lambda x: tf.full(2, x),
    "nested in a value": lambda x: tf.full((1, 2), [[x[0], x[1]]], like="torch"),
    "a pad value for lists": lambda x: tf.pad_batch([[1.0, 1.0], []], x).values,
    "items for NumPy": lambda x: tf.pad_batch([x], like="numpy").values,
    "a list to pad": lambda x: tf.pad([x, x], 1),
    "a list for Ragged": lambda x: tf.Ragged([x, x], [0, 2]).values,
}


@pytest.mark.parametrize("name", GRADIENT_CUTTERS)
def test_a_gradient_is_not_cut(name):
    torch, call = library("torch"), GRADIENT_CUTTERS[name]
    x = torch.tensor([2.0, 3.0], requires_grad=True)
    with pytest.raises(tf.UnsupportedError, match="gradient"):
        call(x)
    with torch.no_grad():
        assert call(x).tolist() == call(x.detach()).tolist()


@pytest.mark.slow
@pytest.mark.unsanitized
def test_items_of_two_frameworks_cut_no_gradient():
    code = """
        import jax, pytest, torch, tensorfill as tf

        t = torch.ones(2, requires_grad=True)
        for order in (1, -1):
            with pytest.raises(tf.UnsupportedError, match="gradient|traced"):
                jax.grad(lambda x: tf.pad_batch([x, t][::order]).values.sum())(jax.numpy.ones(1))
    """
    run_python(code)


def test_a_users_back_end_cuts_no_gradient():
    class Variable:
        def __init__(self, data, requires_grad=False):
            self.data, self.requires_grad = data, requires_grad
            self.shape, self.dtype = data.shape, data.dtype

        def __getitem__(self, window):
            return Variable(self.data[window])

    class Variables(Backend):
        name = "variables"

        def owns(self, x):
            return isinstance(x, Variable)

        def to_numpy(self, x):
            return x.data

        def allocate(self, shape, dtype, device):
            return Variable(np.empty(shape, dtype))

        def fill(self, target, value):
            target.data[...] = value

        def copy(self, target, source):
            target.data[...] = source.data

    with register_backend(Variables()):
        calls = libraries.TARGETS | libraries.INPUTS | libraries.AS_VALUE
        for call in calls.values():
            call(Variable(libraries.VALUES.copy()))
            with pytest.raises(tf.UnsupportedError, match="gradient"):
                call(Variable(libraries.VALUES.copy(), requires_grad=True))
