"""Bad input and missing pieces: each error says what to change, and nothing is written."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from support.opencl import DEVICE, foreign_queue

import tensorfill
from tensorfill import DeviceError, ShapeError, TargetError, UnsupportedError
from tensorfill._backends.opencl import programs
from tensorfill.opencl import CompileContext

pytestmark = [pytest.mark.drivers, pytest.mark.slow]


@pytest.fixture
def x(queue):
    array = tensorfill.full(4, 9, "int32", device=queue)
    yield array
    assert array.get().tolist() == [9] * 4


@pytest.fixture(scope="module")
def stranger():
    return cla.to_device(foreign_queue(), np.ones(4, bool))


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


TRY_A_FILL = """
import tensorfill
print([device for device in tensorfill.devices() if device.backend == "opencl"])
try:
    tensorfill.full(1, 1, device="opencl")
except tensorfill.DeviceError as error:
    print(error)
"""


def test_without_pyopencl():
    output = run_python("import sys; sys.modules['pyopencl'] = None" + TRY_A_FILL)
    assert output.startswith("[]\n")
    assert "install tensorfill[opencl]" in output


def test_without_a_platform(tmp_path):
    output = run_python(TRY_A_FILL, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert output.startswith("[]\n")
    assert "pocl-opencl-icd" in output


def test_the_public_module_does_not_import_pyopencl():
    code = "import sys, tensorfill; print(tensorfill.opencl.__all__, 'pyopencl' in sys.modules)"
    assert run_python(code) == "['CompileContext'] False\n"


FORK = """
import os, signal, pyopencl as cl, tensorfill
from tensorfill._backends.opencl import forks
device = {device!r}
{before}
if os.fork() == 0:
    signal.alarm(60)
    try:
        print({call}.get(), flush=True)
    except tensorfill.DeviceError as error:
        print(error, flush=True)
    os._exit(0)
assert os.wait()[1] == 0
"""
FULL = "tensorfill.full(2, 7, device=device)"
OWN_QUEUE = "device = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))"


@pytest.mark.parametrize(
    ("before", "call", "expected"),
    [
        ("", FULL, "[7 7]"),
        (f"plan = tensorfill.prepare_fill({FULL}, 1); plan.run().wait()", "plan.run()", "'spawn'"),
        (f"forks._PROBE_SECONDS = 0.2; {OWN_QUEUE}", FULL, "'spawn'"),
    ],
    ids=["only imported", "started by tensorfill", "started by the caller"],
)
def test_a_fork_works_or_raises(before, call, expected):
    assert expected in run_python(FORK.format(device=DEVICE, before=before, call=call))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("opencl:99", "the OpenCL devices are 'opencl:0'"),
        *((name, "give 'opencl' or") for name in ("opencl:", "opencl:-1", "opencl:gpu")),
    ],
)
def test_a_wrong_index(name, message):
    with pytest.raises(DeviceError, match=message):
        tensorfill.full(1, 1, device=name)


def test_parts_of_another_context(x, stranger):
    with pytest.raises(DeviceError, match=r"CompileContext\(x.context\)"):
        tensorfill.prepare_fill(x, 1, compile_context=CompileContext(stranger.context))
    with pytest.raises(DeviceError, match="target belongs to another OpenCL context"):
        tensorfill.fill(cla.Array(stranger.queue, 4, "i4", data=x.data), 1)
    with pytest.raises(DeviceError, match="where belongs to another OpenCL context"):
        tensorfill.fill(x, 1, where=stranger)
    with pytest.raises(DeviceError, match="x belongs to another OpenCL context"):
        tensorfill.pad(stranger.view(np.int32), (3, 0), out=x)
    with pytest.raises(DeviceError, match="event of another OpenCL context"):
        tensorfill.prepare_fill(x, 1).run(wait_for=[cl.enqueue_marker(stranger.queue)])


def test_a_failed_build(x):
    compiled = CompileContext(x.context, options=["-Dfill_runs=7"])
    with pytest.raises(DeviceError, match=r"failed to build .* options \['-Dfill_runs=7'\]"):
        tensorfill.prepare_fill(x, 1, compile_context=compiled)
    assert compiled.builds == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"endian_little": False}, "big-endian"),
        ({"extensions": "cl_khr_fp16"}, "no 64-bit integers"),
        ({"max_parameter_size": 256}, "256 bytes of kernel arguments"),
    ],
)
def test_an_embedded_device_that_cannot_run_the_kernels(change, message):
    capable = {
        "name": "Tiny",
        "profile": "EMBEDDED_PROFILE",
        "endian_little": True,
        "extensions": "cl_khr_fp16 cles_khr_int64",
        "max_parameter_size": 1024,
    }
    programs._check_capable(SimpleNamespace(**capable))
    with pytest.raises(DeviceError, match=f"Tiny .*{message}"):
        programs._build(None, SimpleNamespace(**capable | change), ())


def test_a_size_past_the_limit(queue):
    limit = queue.device.max_mem_alloc_size
    with pytest.raises(MemoryError, match=f"limit of {limit} .* split the array"):
        tensorfill.full(limit + 1, 1, "uint8", device=queue)
    with pytest.raises(DeviceError, match=f"limit of {limit}"):
        tensorfill.pad_batch([[1]], length=limit, device=queue)


@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType()])
def test_items_that_are_not_bytes(queue, dtype):
    with pytest.raises(UnsupportedError, match="on opencl does not take"):
        tensorfill.full(2, "a", dtype, device=queue)
    with pytest.raises(UnsupportedError, match="on opencl does not take"):
        tensorfill.pad_batch([["a"]], "", dtype, device=queue)


def test_targets_that_cannot_be_written(x):
    with pytest.raises(DeviceError, match="with_queue"):
        tensorfill.fill(x.with_queue(None), 1)
    for offset, stride in [(4, 4), (8, -4)]:
        with pytest.raises(TargetError, match="of a buffer of 16"):
            tensorfill.fill(
                cla.Array(x.queue, 4, "i4", data=x.data, offset=offset, strides=[stride]), 1
            )
    with pytest.raises(TargetError, match="share memory"):
        tensorfill.fill(cla.Array(x.queue, 2, "i4", data=x.data, strides=[0]), [1, 2])
    constant = cl.Buffer(x.context, cl.mem_flags.READ_ONLY, 16)
    with pytest.raises(TargetError, match="READ_ONLY"):
        tensorfill.fill(cla.Array(x.queue, 4, "i4", data=constant), 1)


def test_arguments_of_the_wrong_kind(x):
    with pytest.raises(UnsupportedError, match="other than 0 and 1"):
        tensorfill.fill(x, 1, where=x)
    with pytest.raises(ShapeError, match="does not broadcast"):
        tensorfill.fill(x, 1, where=x.view(np.uint8))
    with pytest.raises(UnsupportedError, match="give an out of the same kind"):
        tensorfill.pad(x, 0, out=np.empty(4, np.int32))
    with pytest.raises(UnsupportedError, match=r"pyopencl\.Event"):
        tensorfill.prepare_fill(x, 1).run(wait_for=[1])
    with pytest.raises(UnsupportedError, match=r"give a tensorfill\.opencl\.CompileContext"):
        tensorfill.prepare_fill(x, 1, compile_context=x.context)
    with pytest.raises(UnsupportedError, match=r"queue\.context"):
        CompileContext(x.queue)
    with pytest.raises(UnsupportedError, match="give strings"):
        CompileContext(x.context, options=[3])
