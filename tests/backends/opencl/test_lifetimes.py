"""Builds, and what is kept for how long."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from support.opencl import foreign_queue

import tensorfill
from tensorfill._backends.opencl import programs
from tensorfill.opencl import CompileContext

pytestmark = [pytest.mark.drivers, pytest.mark.slow]


def test_a_thousand_values_from_many_threads_need_one_build(queue):
    compiled = CompileContext(queue.context, options=["-cl-mad-enable"])
    x = tensorfill.full(1000, -1, "int64", device=queue)

    def store(value):
        tensorfill.prepare_fill(x[value], value, compile_context=compiled).run()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(store, range(1000)))
    for dtype in ("bfloat16", "S3", "complex128"):
        other = tensorfill.full(99, "0", dtype, device=queue)
        tensorfill.prepare_fill(other, "1", compile_context=compiled).run()
    assert x.get().tolist() == list(range(1000))
    assert compiled.builds == 1


def test_the_queues_of_a_context_share_its_default(queue, monkeypatch):
    tensorfill.full(1, 0, device=queue)
    monkeypatch.delattr(programs, "_build")
    assert tensorfill.full(1, 5, device=cl.CommandQueue(queue.context)).get() == 5


def test_a_queue_that_takes_no_attributes_needs_one_build(monkeypatch):
    class SealedQueue(cl.CommandQueue):
        def __setattr__(self, name, value):
            if name == "_tensorfill":  # PyOpenCL caches its own queries in attributes.
                raise AttributeError(name)
            super().__setattr__(name, value)

    queue = SealedQueue(foreign_queue().context)
    x = tensorfill.full(2, 4, device=queue)
    gc.collect()
    monkeypatch.delattr(programs, "_build")
    assert tensorfill.fill(x[1:], 5).queue is queue
    assert x.get().tolist() == [4, 5]


def test_a_dead_context_is_let_go():
    queue = foreign_queue()
    context = queue.context
    plan = tensorfill.prepare_fill(tensorfill.full(100, 1, device=queue), 2)
    plan.run().wait()
    default = weakref.ref(programs._defaults[context.int_ptr])
    held = context.reference_count
    del queue, plan
    assert default() is None
    assert context.reference_count < max(held, 2)  # Some drivers count only our own references.


def test_a_plan_keeps_its_array_alive(queue):
    x = tensorfill.full(10, 1, device=queue)
    plan, seen = tensorfill.prepare_fill(x, np.arange(10)), weakref.ref(x)
    del x
    gc.collect()
    plan.run()
    assert seen().get().tolist() == list(range(10))


def test_a_plan_keeps_a_released_buffer_alive(queue):
    x = tensorfill.full(10, 1, device=queue)
    x.finish()
    plan, handle = tensorfill.prepare_fill(x, 2), cl.Buffer.from_int_ptr(x.data.int_ptr)
    x.data.release()
    assert handle.reference_count >= 2
    plan.run().wait()
    assert cla.Array(queue, 10, x.dtype, data=handle).get().tolist() == [2] * 10


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def test_memory_stays_level(queue):
    x = tensorfill.full((4, 16_384), 0, "float32", device=queue)
    row = np.arange(16_384, dtype=np.float32)
    plan, where = tensorfill.prepare_fill(x, row), row > 9

    def work(rounds):
        for value in range(rounds):
            tensorfill.fill(x[:, value:], row[value:], where=where[value:])
            tensorfill.pad(x, 1)
            plan.run().wait()

    work(100)
    before = resident_bytes()
    work(500)  # It allocates 160 MiB on the device.
    assert resident_bytes() - before == pytest.approx(0, abs=16 << 20)
    assert len(x.events) < 12
