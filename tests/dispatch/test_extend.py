"""Kernels and back ends from outside. The conformance suite runs on the example back end."""

import inspect
import re

import numpy as np
import pytest
import torch
from support.processes import run_python

import tensorfill
from tensorfill import UnsupportedError, fill
from tensorfill.extend import Backend, register_backend, register_kernel


def adding(offset):
    def kernel(target, value):
        assert (type(target), type(value), target.dtype) == (np.ndarray, np.ndarray, value.dtype)
        target[...] = value + offset

    return kernel


def filled(dtype="i4"):
    return fill(np.zeros(1, dtype), 1).item()


def test_the_newest_kernel_that_takes_the_dtype_wins():
    assert filled() == 1
    older = register_kernel("fill", "cpu", adding(10))
    with register_kernel("fill", "cpu", adding(20), dtypes=["int32", torch.float64]):
        assert [filled(each) for each in ("i4", "f8", "i2", ">i2")] == [21, 21, 11, 11]
        older.remove()
        assert [filled(each) for each in ("i4", "i2")] == [21, 1]
    older.remove()
    assert filled() == 1


def test_a_cpu_kernel_writes_all_host_memory():
    plan = tensorfill.prepare_fill(planned := np.zeros(1), 1)
    with register_kernel("fill", "cpu", adding(10)):
        plan.run()
        assert planned.item() == fill(torch.zeros(1), 1).item() == fill(bytearray(1), 1)[0] == 11
        with pytest.raises(tensorfill.FillValueError):
            fill(np.zeros(1, "u1"), 300)


def test_a_dtype_without_a_size_stands_for_all_sizes():
    with register_kernel("fill", "cpu", lambda x, _: x.__setitem__(..., "seen"), dtypes="U"):
        assert (fill(np.zeros(1, "U4"), "a").item(), filled()) == ("seen", 1)


def test_kernels_lists_primitives_and_registrations():
    before = tensorfill.kernels()
    assert all(hasattr(Backend, each.primitive) and each.dtypes for each in before)
    with register_kernel("pad", "cpu", print, dtypes=["bfloat16"]):
        assert tensorfill.kernels() == [*before, ("cpu", "pad", ("bfloat16",), ("strided",))]
    assert tensorfill.kernels() == before


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("fill_number", "cpu", print), {}, "primitive is 'fill_number'; give one of .*fill"),
        (("fill", "tpu", print), {}, "backend is 'tpu'; give one of .*cpu"),
        (("fill", "cpu", 3), {}, "an int, which cannot be called"),
        (("fill", "cpu", print), {"dtypes": ["float33"]}, "not a dtype"),
    ],
)
def test_a_bad_kernel_changes_nothing(arguments, options, message):
    with pytest.raises(UnsupportedError, match=message):
        register_kernel(*arguments, **options)
    assert filled() == 1


class Box:
    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __array__(self, dtype=None, copy=None):
        return self.array


class Boxes(Backend):
    name = "box"
    dtypes = ("int64", "bool")

    def owns(self, x):
        return isinstance(x, Box)

    def to_numpy(self, x):
        return x.array

    def view(self, x, window):
        return Box(x.array[window])

    def allocate(self, shape, dtype, device):
        return Box(np.empty(shape, dtype))

    def fill(self, target, value):
        target.array[...] = value

    def copy(self, target, source):
        target.array[...] = source.array


def test_a_back_end_takes_over_its_type_while_it_is_registered():
    box = Box(np.array([1, 2]))
    assert type(tensorfill.pad(box, 1)) is np.ndarray
    with register_backend(Boxes()):
        assert tensorfill.pad(box, 1).array.tolist() == [0, 1, 2, 0]
        assert tensorfill.full(1, 5, like="box").array.tolist() == [5]
        assert [row.array.tolist() for row in tensorfill.pad_batch([box, [3]]).unpad()] == [
            [1, 2],
            [3],
        ]
        assert {each.dtypes for each in tensorfill.kernels() if each.backend == "box"} == {
            Boxes.dtypes
        }
        with pytest.raises(UnsupportedError, match="box does not take float64; it takes int64"):
            tensorfill.full(1, 0.5, like=box)
        with pytest.raises(UnsupportedError, match="named 'box' already"):
            register_backend(Boxes())
        with register_kernel("fill", "box", lambda x, value: x.array.fill(9)):
            assert tensorfill.pad(box, 1).array.tolist() == [9, 1, 2, 9]
    assert type(tensorfill.pad(box, 1)) is np.ndarray
    with pytest.raises(UnsupportedError, match="like is 'box'"):
        tensorfill.full(1, 5, like="box")


def test_what_is_not_a_back_end():
    for given in (Boxes, Backend(), "box"):
        with pytest.raises(UnsupportedError, match="not an instance"):
            register_backend(given)


def test_a_missing_kernel_lists_what_exists():
    with pytest.raises(UnsupportedError, match=r"no pad kernel for numpy\.ma.*runs on .*cpu"):
        tensorfill._dispatch.registry.load_kind("numpy.ma").backend.pad(
            None, (), np.zeros(()), None
        )


@pytest.mark.slow
def test_entry_points(tmp_path):
    (tmp_path / "boxes.py").write_text(
        f"import numpy as np\nfrom tensorfill.extend import Backend\n"
        f"{inspect.getsource(Box)}\n{inspect.getsource(Boxes)}"
    )
    (record := tmp_path / "boxes-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: boxes\nVersion: 1\n")
    (record / "entry_points.txt").write_text(
        "[tensorfill.backends]\nbroken = no_such_module:Thing\nbox = boxes:Boxes\n"
    )
    output = run_python(
        """
        import sys, warnings, numpy as np, tensorfill

        tensorfill.pad_batch([np.ones(1), [2]])
        print("boxes" in sys.modules)
        from boxes import Box
        with warnings.catch_warnings(record=True, action="always") as caught:
            print(tensorfill.pad(Box(np.array([1])), 1).array, caught[0].message)
        """,
        PYTHONPATH=str(tmp_path),
    )
    assert output.startswith("False\n[0 1 0] the back end no_such_module:Thing cannot be loaded")


def test_a_subclass_may_name_its_helpers_freely():
    assert [name for name in dir(Backend) if re.match("_[a-z]", name)] == []

    class Box:
        def __init__(self, array):
            self.array, self.shape, self.dtype = array, array.shape, array.dtype

    methods = {
        "name": "box",
        "owns": lambda self, x: isinstance(x, Box),
        "to_numpy": lambda self, x: x.array,
        "view": lambda self, x, window: Box(x.array[window]),
        "allocate": lambda self, shape, dtype, device: Box(np.empty(shape, dtype)),
        "fill": lambda self, target, value: np.copyto(target.array, value),
        "copy": lambda self, target, source: np.copyto(target.array, source.array),
    }
    helpers = dict.fromkeys(["_convert", "_split", "_move", "_rows", "stage", "tracing", "rows"])
    with register_backend(type("Boxes", (Backend,), methods | helpers)()):
        ragged = tensorfill.Ragged(Box(np.arange(3)), [0, 2, 3])
        batch = tensorfill.pad_batch(ragged, 9, "int8")
        assert batch.values.array.tolist() == [[0, 1], [2, 9]]
        assert [each.array.tolist() for each in (*batch.unpad(), *ragged)] == [[0, 1], [2]] * 2
