import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from support.processes import run_python

import tensorfill
from tensorfill import _native, full
from tensorfill._runtime import limits

MIB = 1 << 20


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_a_large_result_is_an_ordinary_array():
    x = full(MIB, 7)
    assert (x.flags.owndata, x.base) == (True, None)
    x.resize(3 * MIB, refcheck=False)
    assert (x[:MIB] == 7).all()
    assert not x[MIB:].any()
    x.resize(2, refcheck=False)
    assert pickle.loads(pickle.dumps(x)).tolist() == [7, 7]
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_freed_blocks_are_recycled_until_released():
    tensorfill.release_memory()
    address = full(8 * MIB, 1, "u1").ctypes.data
    assert _native.cached_bytes() == 8 * MIB
    again = full(8 * MIB - 99, 2, "u1")
    assert (again.ctypes.data, _native.cached_bytes()) == (address, 0)
    assert (again == 2).all()
    del again
    assert not full(8 * MIB, 0, "u1").any()
    assert full(MIB, None, object)[-1] is None
    tensorfill.release_memory()
    assert _native.cached_bytes() == 0


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0, 20 * MIB])
def test_the_cache_is_bounded(limit):
    code = """
        import tensorfill
        arrays = [tensorfill.full(8 << 20, 1, "u1") for _ in range(5)]
        del arrays
        print(tensorfill._native.cached_bytes() >> 20)
    """
    assert run_python(code, TENSORFILL_CACHE_BYTES=str(limit)) == ("16" if limit else "0")


@pytest.mark.parametrize("workers", [1, 3, 8, 2000])
def test_workers_share_one_cache_limit(monkeypatch, workers):
    monkeypatch.setenv("TENSORFILL_CACHE_BYTES", "1000")
    assert 1000 - workers < workers * limits.share_cache_limit(workers) <= 1000


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["0", "1"])
def test_numpys_switch_for_huge_pages_applies(setting):
    code = """
        import re, tensorfill

        x = tensorfill.full(8 << 20, 1, "u1")
        mapping = re.compile(r"^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", re.MULTILINE | re.DOTALL)
        for start, stop, flags in mapping.findall(open("/proc/self/smaps").read()):
            if int(start, 16) <= x.ctypes.data < int(stop, 16):
                print("hg" in flags.split())
    """
    is_advised = setting == "1" and Path("/sys/kernel/mm/transparent_hugepage").exists()
    assert run_python(code, NUMPY_MADVISE_HUGEPAGE=setting) == str(is_advised)


@pytest.mark.parametrize("order", "CF")
def test_large_zeros_touch_no_page(order):
    tensorfill.release_memory()
    before = resident_bytes()
    zeros = full((50_000, 1000), 0, "float32", order=order)
    assert resident_bytes() - before < zeros.nbytes / 4
    assert np.signbit(full(2 * MIB, -0.0)).all()


@pytest.mark.slow
@pytest.mark.unsanitized
def test_a_failed_allocation_under_a_cap_leaves_the_library_usable():
    run_python(
        """
        import resource, pytest, tensorfill

        tensorfill.full(100 << 20, 1, "u1")  # Now in the cache, and counted in the cap.
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (80 << 20),) * 2)
        for call in (
            lambda: tensorfill.full(1 << 30, 1, "u1"),
            lambda: tensorfill.pad([1], 1 << 27),
            lambda: tensorfill.pad_batch([[1]], length=1 << 27),
            lambda: tensorfill.sequence_mask([1 << 30]),
        ):
            with pytest.raises(MemoryError):
                call()
        tensorfill.full(100 << 20, 1, "u1")
        assert not tensorfill.full(150 << 20, 0, "u1").any()
        tensorfill.set_num_threads(200)  # More stacks than the cap has room for.
        assert tensorfill.full(150 << 20, 2, "u1").min() == 2
        """
    )
