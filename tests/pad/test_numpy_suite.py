"""NumPy's own tests of `np.pad`, run from where they are installed with ours in its place."""

import importlib
import inspect
import itertools
import types

import numpy as np
import pytest

import tensorfill

SUITE = importlib.import_module("numpy.lib.tests.test_arraypad")
MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
OTHER_MODES = set(SUITE._all_modes) - set(MODES)
# These test NumPy's internals, or modes that `pad` does not have.
NOT_OURS = (
    *("TestAsPairs", "TestStatistic", "TestLinearRamp", "TestEmpty."),
    "test_legacy_vector_functionality",
)


class OddReflection(Exception):
    """`pad` has no `reflect_type`."""


# The deliberate differences, as docs/pad.md lists them, and what each makes NumPy's test raise.
# Where NumPy's test expects other words, the message shows that ours was raised.
DIFFERENCES = {
    "TestConstant.test_check_constant_float": (tensorfill.FillValueError, "has a fraction"),
    "TestReflect.test_check_odd_method": (OddReflection, None),
    "TestSymmetric.test_check_odd_method": (OddReflection, None),
    "TestSymmetric.test_check_large_pad_odd": (OddReflection, None),
    "TestEmptyArray.test_pad_empty_dimension": (AssertionError, "axis 0 has no element"),
    "TestPadWidth.test_bad_type": (tensorfill.ShapeError, "pad_width"),
    "TestPadWidth.test_misshaped_pad_width": (AssertionError, "pad_width has shape"),
    "TestPadWidth.test_misshaped_pad_width_2": (AssertionError, "pad_width has shape"),
    # A negative width crops, so the only error is for cropping more than there is.
    "TestPadWidth.test_negative_pad_width": (
        (pytest.fail.Exception, AssertionError),
        "DID NOT RAISE|pad_width crops",
    ),
    "test_kwargs": (
        (TypeError, AssertionError, tensorfill.UnsupportedError),
        "unexpected keyword argument|constant_values is for",
    ),
    "test_unsupported_mode": (tensorfill.UnsupportedError, "give one of constant"),
}


def shim(array, pad_width, mode="constant", *, reflect_type="even", **options):
    if reflect_type != "even":
        raise OddReflection
    return tensorfill.pad(array, pad_width, mode, **options)


def with_parameters(function):
    """Yield the keyword arguments of each case that the function's marks describe."""
    choices = []
    for mark in getattr(function, "pytestmark", ()):
        assert mark.name == "parametrize"
        names = [name.strip() for name in mark.args[0].split(",")]
        rows = mark.args[1] if len(names) > 1 else [(each,) for each in mark.args[1]]
        choices.append([dict(zip(names, row, strict=True)) for row in rows])
    for parts in itertools.product(*choices):
        arguments = {name: value for part in parts for name, value in part.items()}
        if arguments.get("mode") not in OTHER_MODES:
            yield arguments


def suite_functions():
    for name, member in vars(SUITE).items():
        if name.startswith("test_"):
            yield name, member
        elif name.startswith("Test"):
            for method, function in inspect.getmembers(member(), inspect.ismethod):
                if method.startswith("test_"):
                    yield f"{name}.{method}", function


TESTS = {
    name: (function, cases)
    for name, function in suite_functions()
    if not name.startswith(NOT_OURS) and (cases := list(with_parameters(function)))
}


def test_the_suite_is_found():
    assert len(TESTS) >= 50
    assert set(DIFFERENCES) <= set(TESTS)


@pytest.mark.parametrize("name", TESTS)
def test_numpy_suite(name, monkeypatch):
    numpy_with_our_pad = types.ModuleType("numpy")
    vars(numpy_with_our_pad).update(vars(np), pad=shim)
    monkeypatch.setattr(SUITE, "np", numpy_with_our_pad)
    function, cases = TESTS[name]
    for arguments in cases:
        if name in DIFFERENCES:
            error, message = DIFFERENCES[name]
            with pytest.raises(error, match=message):
                function(**arguments)
        else:
            function(**arguments)
