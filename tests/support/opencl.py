"""The OpenCL device under test: TENSORFILL_TEST_OPENCL is its index, and 0 by default."""

import os
from contextlib import contextmanager
from functools import cache, partial
from unittest import mock

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import tensorfill
from support import markers
from support.targets import forced_stores
from tensorfill._backends.opencl import programs

DEVICE = f"opencl:{os.environ.get('TENSORFILL_TEST_OPENCL', '0')}"


def default_queue():
    """Raises where there is no such device, which fails the test."""
    markers.require("drivers")
    return tensorfill.full(0, 0, device=DEVICE).queue


def foreign_queue():
    """On the same device, in a context of its own."""
    return cl.CommandQueue(cl.Context([default_queue().device]))


@cache
def styled_queue(style):
    queue = foreign_queue()
    with mock.patch.object(programs, "style_for", return_value=style):
        programs.program_for(queue)
    return queue


class OpenCLTarget:
    """Moves data with PyOpenCL alone."""

    def __init__(self, queue):
        self.device = queue

    def upload(self, memory):
        return cla.to_device(self.device, memory)

    def view(self, memory, layout):
        return cla.Array(
            self.device,
            layout.shape,
            layout.dtype,
            data=memory.base_data,
            offset=layout.offset,
            strides=layout.strides,
            events=memory.events,
        )

    def download(self, tensor):
        assert type(tensor) is cla.Array
        assert tensor.queue is self.device
        memory = np.empty(tensor.nbytes, np.uint8)
        if not tensor.nbytes:
            return np.empty(tensor.shape, tensor.dtype)
        cl.enqueue_copy(
            self.device, memory, tensor.base_data, src_offset=tensor.offset, wait_for=tensor.events
        )
        return np.ndarray(tensor.shape, tensor.dtype, memory, strides=tensor.strides)


@contextmanager
def on_device(style, streams):
    with forced_stores("streaming" if streams else None):
        yield OpenCLTarget(styled_queue(style))


# Any device runs both styles. Tiny tiles put their seams inside small arrays.
_TINY = {"tile_bytes": 64, "tile_cells": 16}
OPENCL_TARGETS = {
    "opencl-cpu-style": partial(on_device, programs.CPU_STYLE, streams=True),
    "opencl-gpu-style": partial(on_device, programs.GPU_STYLE, streams=False),
}
TINY_TILE_STYLES = {
    "cpu": programs.CPU_STYLE._replace(**_TINY),
    "gpu": programs.GPU_STYLE._replace(**_TINY, min_run=16),
}
