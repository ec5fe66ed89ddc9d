"""A soak of every kind of call. For a long one: `python -m support.soak ROUNDS` from tests/."""

import gc
import os
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorfill
from support.footprint import descriptors, mappings, proportional_bytes
from support.opengl import live_objects, own_context

THREADS = 3
COLLATE = tensorfill.Collator({"ids": -1}, masks={"mask": "ids"})


def host_calls(value, folder):
    x = tensorfill.full((1200 + value % 7 * 300, 1000), value, "int32")
    tensorfill.fill(x[::2], [value + 1] * 1000, where=np.arange(1000) % 2 == 0)
    assert tensorfill.pad(x, 1, fill_value="-1")[1, :3].tolist() == [-1, value + 1, value]
    for _ in range(50):
        batch = COLLATE([{"ids": [value] * size, "label": size} for size in (900, 0, 5)])
        assert batch["mask"].sum() == 905
    assert tensorfill.full_lazy(20_000_000, value, "int32")[-1] == value
    path = os.path.join(folder, f"{os.getpid()}-{threading.get_ident()}.npy")
    assert tensorfill.full_file(path, 1000, value)[-1] == value
    for failing in (
        lambda: tensorfill.full_file(path, 1000, value),
        lambda: tensorfill.full(2**59, value),
        lambda: tensorfill.fill(x, 0.5),
        lambda: tensorfill.pad_batch([x, [[0.5] * 1000]], dtype="int32"),
    ):
        with pytest.raises((tensorfill.TensorfillError, MemoryError, FileExistsError)):
            failing()
    os.remove(path)


def opencl_calls(value):
    x = tensorfill.full((300, 1000), value, "int32", device="opencl")
    with pytest.raises(tensorfill.FillValueError):
        tensorfill.fill(x, 0.5)
    assert tensorfill.pad(x, 1).get()[1, :2].tolist() == [0, value]


def gl_calls(value, context):
    x = tensorfill.full((33, 65), value, "int32", device=context)
    with pytest.raises(tensorfill.FillValueError):
        tensorfill.fill(x, 0.5)
    assert x.to("dense").numpy()[-1, -1] == value


def in_a_child(value, folder):
    if (child := os.fork()) == 0:
        status = 1
        try:
            host_calls(value, folder)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def run_rounds(pool, context, folder, values):
    for value in values:
        jobs = [pool.submit(host_calls, value + index, folder) for index in range(THREADS)]
        jobs.append(pool.submit(opencl_calls, value))
        if value % 5 == 0:
            in_a_child(value, folder)  # While the other threads are inside calls.
        gl_calls(value, context)
        for job in jobs:
            job.result()
    del jobs, job
    gc.collect()
    tensorfill.release_memory()
    gl_calls(0, context)  # Collected textures are freed by the next call on their context.
    objects = sum(live_objects().values())
    return np.array([proportional_bytes() >> 20, mappings(), descriptors(), objects])


def soak(folder, rounds):
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    with ThreadPoolExecutor(THREADS) as pool, own_context() as context:
        before = run_rounds(pool, context, folder, range(1, 11))
        after = run_rounds(pool, context, folder, range(11, 11 + rounds))
    print(f"MiB, mappings, descriptors and GL objects: {before} before and {after} after")
    # A leak of one array, mapping or object a round would be past each of these.
    assert (after - before <= [16, 12, 0, 0]).all(), (before, after)
    print("level")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        soak(temporary, int(sys.argv[1]))
