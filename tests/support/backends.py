"""One subject of the conformance suite for each back end, and for each route through torch."""

import contextlib
import os
import runpy
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import tensorfill
from support.strategies import FIXED_SIZE_DTYPES
from support.torch_devices import DEVICES

NUMBERS = ["bool", "uint8", "int16", "int32", "float32", "complex64"]
WIDE_AND_NARROW = [*NUMBERS, "int64", "uint64", "float64", "float16", "bfloat16", "float8_e4m3fn"]


class Subject:
    """Moves data to and from a back end without tensorfill. This base class is the CPU's."""

    backend = "cpu"  # Whose kernels must do the work.
    dtypes = (*FIXED_SIZE_DTYPES, "bool", "object")
    place = {}  # noqa: RUF012  (the keywords that ask for its kind of result)
    cases = 25
    has_views = True

    def tensor(self, array):
        return array.copy()

    def array(self, tensor):
        assert type(tensor) is np.ndarray
        return tensor

    def call(self, function, *tensors):
        return function(*tensors)


class Masked(Subject):
    backend = "numpy.ma"
    dtypes = NUMBERS

    def tensor(self, array):
        return np.ma.array(array.copy(), mask=np.zeros(array.shape, bool))

    def array(self, tensor):
        return tensor.data


class Torch(Subject):
    dtypes = WIDE_AND_NARROW

    def __init__(self, device, is_watched):
        import torch
        from torch.utils.flop_counter import FlopCounterMode

        self.torch, self.place = torch, {"like": "torch", "device": device}
        # Under any dispatch mode, CPU tensors go through torch's operators as a device's do.
        self.mode = (
            partial(FlopCounterMode, display=False) if is_watched else contextlib.nullcontext
        )
        self.backend = "torch" if is_watched or device != "cpu" else None

    def tensor(self, array):
        data = self.torch.from_numpy(np.frombuffer(bytearray(array.tobytes() + bytes(16)), "u1"))
        flat = data.view(getattr(self.torch, array.dtype.name))[: array.size]
        return flat.reshape(array.shape).to(self.place["device"])

    def array(self, tensor):
        assert tensor.device.type == self.place["device"]
        flat = self.torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.flatten())
        dtype = str(tensor.dtype).removeprefix("torch.")
        data = flat.view(self.torch.uint8).numpy().tobytes() if tensor.numel() else b""
        return np.frombuffer(data, dtype).reshape(tensor.shape)

    def call(self, function, *tensors):
        with self.mode():
            return function(*tensors)


class ArrayApi(Subject):
    backend = "array_api"
    dtypes = (*NUMBERS, "int64", "uint64", "float64")

    def __init__(self):
        import array_api_strict

        self.xp, self.device = array_api_strict, array_api_strict.Device("device1")
        self.place = {"like": self.tensor(np.zeros(1, "f4"))}

    def tensor(self, array):
        return self.xp.asarray(array.copy(), device=self.device)

    def array(self, tensor):
        assert tensor.device == self.device
        return np.from_dlpack(tensor.to_device(self.xp.Device("CPU_DEVICE")))


class Dask(Subject):
    backend = "dask"
    dtypes = (*NUMBERS, "bfloat16", "U3", "object")
    place = {"like": "dask"}  # noqa: RUF012
    cases = 8

    def tensor(self, array):
        import dask.array

        return dask.array.from_array(array.copy(), chunks=3)

    def array(self, tensor):
        return np.asarray(tensor.compute(scheduler="synchronous"), tensor.dtype)


class Jax(Subject):
    backend = "jax"
    dtypes = (*NUMBERS, "float16", "bfloat16")
    place = {"like": "jax"}  # noqa: RUF012
    cases = 6

    def tensor(self, array):
        import jax

        return jax.device_put(array.copy())

    def array(self, tensor):
        import jax

        assert isinstance(tensor, jax.Array)
        return np.asarray(tensor)

    def call(self, function, *tensors):
        import jax

        return jax.jit(function)(*tensors)


class Paddle(Subject):
    dtypes = (*(name for name in WIDE_AND_NARROW if name != "uint64"), "int8")
    place = {"like": "paddle"}  # noqa: RUF012
    cases = len(dtypes)

    def __init__(self, is_device):
        import paddle

        self.paddle, self.is_device = paddle, is_device
        self.backend = "paddle" if is_device else None

    def tensor(self, array):
        dtype = getattr(self.paddle, array.dtype.name)
        if not array.size:
            return self.paddle.empty(array.shape, dtype)
        if array.dtype.isbuiltin == 1:
            return self.paddle.to_tensor(array.copy())
        return self.paddle.to_tensor(array.view(f"i{array.itemsize}").copy()).view(dtype)

    def array(self, tensor):
        assert isinstance(tensor, self.paddle.Tensor)
        dtype = np.dtype(tensor.dtype.name.lower())
        if dtype.isbuiltin != 1 and tensor.size:
            return tensor.view(f"int{8 * dtype.itemsize}").numpy().view(dtype)
        return tensor.numpy() if tensor.size else np.empty(tensor.shape, dtype)

    def call(self, function, *tensors):
        """With the CPU taken for a device, its tensors go through Paddle's operators."""
        patch = mock.patch("tensorfill._backends.paddle.tensors.is_host", return_value=False)
        with patch if self.is_device else contextlib.nullcontext():
            return function(*tensors)


class OpenCL(Subject):
    backend = "opencl"
    dtypes = (*FIXED_SIZE_DTYPES, "bool")

    def __init__(self):
        from support.opencl import default_queue

        self.queue = default_queue()
        self.place = {"device": self.queue}

    def tensor(self, array):
        import pyopencl.array

        data = pyopencl.array.to_device(self.queue, np.frombuffer(array.tobytes() + b"\0", "u1"))
        return pyopencl.array.Array(self.queue, array.shape, array.dtype, data=data.base_data)

    def array(self, tensor):
        from support.opencl import OpenCLTarget

        return OpenCLTarget(self.queue).download(tensor)


class Gl(Subject):
    backend = "gl"
    dtypes = ("float32", "float16", "int32", "uint8", "bool")
    place = {"device": "gl"}  # noqa: RUF012
    cases = 10
    has_views = False

    def tensor(self, array):
        return tensorfill.gl.upload(array)

    def array(self, tensor):
        return tensor.numpy()


class TensorStore(Subject):
    """The example of a back end outside the package."""

    backend = "tensorstore"
    dtypes = WIDE_AND_NARROW
    place = {"like": "tensorstore"}  # noqa: RUF012

    def __init__(self):
        example = runpy.run_path(str(Path(__file__).parents[2] / "examples/tensorstore_backend.py"))
        self.registration = tensorfill.extend.register_backend(example["TensorStoreBackend"]())
        self.ts = example["ts"]

    def tensor(self, array):
        return self.ts.array(array.copy(), copy=False, write=True)

    def array(self, tensor):
        assert isinstance(tensor, self.ts.TensorStore)
        return tensor.read().result()


# name: the back end that declares its primitives, and the subject
SUBJECTS = {
    "cpu": ("cpu", Subject),
    "masked": ("numpy.ma", Masked),
    "torch": ("torch", partial(Torch, "cpu", is_watched=False)),
    "torch-operators": ("torch", partial(Torch, "cpu", is_watched=True)),
    **{
        f"torch-{name}": ("torch", partial(Torch, name, False)) for name in DEVICES if name != "cpu"
    },
    "array-api": ("array_api", ArrayApi),
    "dask": ("dask", Dask),
    "opencl": ("opencl", OpenCL),
    "opengl": ("gl", Gl),
    "jax": ("jax", Jax),
    "paddle": ("paddle", partial(Paddle, is_device=False)),
    "paddle-operators": ("paddle", partial(Paddle, is_device=True)),
    "tensorstore": ("cpu", TensorStore),
}
# Their threads would make every later fork unsafe, so tests/slow gives them a process of their own.
ISOLATED = ("jax", "paddle", "paddle-operators", "tensorstore")


def chosen_subjects():
    """Those that TENSORFILL_TEST_SUBJECTS lists. An unknown name is an error."""
    default = ",".join(name for name in SUBJECTS if name not in ISOLATED)
    names = os.environ.get("TENSORFILL_TEST_SUBJECTS", default).split(",")
    return {name: SUBJECTS[name] for name in names}
