"""The Python side works without Linux's own names and files. The C++ that runs is still Linux's."""

import os
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support.processes import run_python

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]


def run_as_macos(code, cwd):
    preamble = f"""
        import support.as_macos, os, numpy as np, tensorfill
        os.chdir({str(cwd)!r})
    """
    script = textwrap.dedent(preamble) + textwrap.dedent(code)
    return run_python(script, PYTHONPATH=str(Path(__file__).parents[1]))


def test_every_public_name_loads_and_large_calls_work(tmp_path):
    code = """
        from support.public_api import public_objects

        assert not os.path.exists("/proc/self") and not hasattr(os, "sched_getaffinity")
        assert "gl.Texture.numpy" in public_objects()
        x = tensorfill.full((4096, 4096), 7, "int32")
        tensorfill.fill(x[1:], -1)
        assert tensorfill.pad(x, 1, "edge").tobytes() == np.pad(x, 1, "edge").tobytes()
        lazy = tensorfill.full_lazy(x.shape, -1, "int32")
        lazy[0] = 7
        assert not lazy.flags.owndata and lazy.tobytes() == x.tobytes()
        tensorfill.release_memory()
        print(tensorfill.pack_batch([[1, 2], [3]], -1, length=4).values)
    """
    assert run_as_macos(code, tmp_path) == "[[ 1  2  3 -1]]"


def test_files_are_written_whole_and_leave_no_draft(tmp_path):
    code = """
        tensorfill.full_file("zeros.npy", 9 << 20, 0, "uint8")
        tensorfill.full_file("sevens.npy", 3, 1)
        tensorfill.full_file("sevens.npy", 9 << 20, 7, "uint8", overwrite=True)
    """
    run_as_macos(code, tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["sevens.npy", "zeros.npy"]
    assert np.load(tmp_path / "zeros.npy").tobytes() == bytes(9 << 20)
    assert np.load(tmp_path / "sevens.npy").tobytes() == b"\7" * (9 << 20)


def test_opengl_is_refused_and_the_command_lists_the_rest(tmp_path):
    code = """
        import sys
        from tensorfill._cli.main import main

        sys.modules["pyopencl"] = None  # Its dependencies would look for macOS's own libraries.
        try:
            tensorfill.full(3, 1.0, device="gl")
        except tensorfill.DeviceError as error:
            print(error)
        print([device.name for device in tensorfill.devices()])
        main(["info"])
    """
    refusal, devices, *info = run_as_macos(code, tmp_path).splitlines()
    assert "it needs Linux" in refusal
    assert devices == "['cpu']"
    assert any(line.startswith("instruction set:") for line in info)
