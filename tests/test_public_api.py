import inspect
from importlib import metadata
from pathlib import Path

import pytest
from support.processes import run_python
from support.public_api import NOT_CONSTRUCTED, public_objects

import tensorfill


def describe(name, member):
    if inspect.isclass(member) and issubclass(member, Exception):
        return f"{name}: {', '.join(base.__name__ for base in member.__bases__)}"
    if not callable(member) or name in NOT_CONSTRUCTED:
        return name
    parameters = inspect.signature(member).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters]
    return f"{name}{inspect.Signature(bare)}"


def test_names_and_signatures_are_pinned():
    pinned = (Path(__file__).parent / "data/public_api.txt").read_text().splitlines()
    assert sorted(describe(*pair) for pair in public_objects().items()) == pinned


def test_the_version_is_the_packages():
    assert tensorfill.__version__ == metadata.version("tensorfill")


def test_nothing_else_is_public():
    folder = Path(tensorfill.__file__).parent
    modules = {path.stem for path in folder.iterdir() if path.name[0] != "_"} - {"py"}
    assert modules == {"extend", "gl", "huggingface", "opencl", "paddle", "texture"}
    for module in (tensorfill, *(getattr(tensorfill, name) for name in modules)):
        assert {name for name in vars(module) if name[0] != "_"} <= set(module.__all__)


@pytest.mark.slow
def test_importing_starts_no_thread_and_loads_no_framework():
    output = run_python(
        """
        import os, sys, numpy, ml_dtypes

        threads, before = os.listdir("/proc/self/task"), set(sys.modules)
        import tensorfill
        tensorfill.kernels(), tensorfill.pad_batch([[1], []]).mask()
        assert os.listdir("/proc/self/task") == threads
        added = {name.partition(".")[0] for name in set(sys.modules) - before}
        assert not added & {"decimal", "fractions"}, "these are slow to import"
        assert set(tensorfill.__all__) <= set(dir(tensorfill))
        print(*sorted(added - sys.stdlib_module_names))
        """
    )
    assert output == "tensorfill threadpoolctl"
