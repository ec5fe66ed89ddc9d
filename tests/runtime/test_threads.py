import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from support.processes import run_python

import tensorfill
from tensorfill._runtime import limits

WORKERS = """
    import contextlib, os, time, numpy as np, tensorfill
    from pathlib import Path

    def workers():
        found = []
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):  # The thread has just ended.
                found += [task] * ((task / "comm").read_text() == "tensorfill\\n")
        return found

    def wait_until(condition):
        for _ in range(6000):
            if condition():
                return
            time.sleep(0.01)
        raise TimeoutError
"""


@pytest.mark.slow
def test_workers_start_on_demand_and_sleep_when_idle():
    run_python(
        WORKERS
        + """
    tensorfill.set_num_threads(3)
    tensorfill.full(1000, 1)
    assert workers() == []
    tensorfill.full(10_000_000, 1)
    wait_until(lambda: [(task / "stat").read_text().split()[2] for task in workers()] == ["S", "S"])
    """
    )


@pytest.mark.slow
def test_fills_after_fork():
    run_python(
        WORKERS
        + """
    import warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    tensorfill.set_num_threads(2)
    tensorfill.full(4_000_000, 1)
    recycled = tensorfill.full(4_000_000, 2)
    tensorfill.full(4_000_000, 3)  # Its block waits in the cache, which a child does not inherit.
    if (child := os.fork()) == 0:
        inherited = (recycled == 2).all()
        filled = (tensorfill.fill(recycled, 4) == 4).all()
        filled &= (tensorfill.full(4_000_000, 5) == 5).all()
        wait_until(lambda: len(workers()) == 1)
        os._exit(0 if inherited and filled else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert (recycled == 2).all() and (tensorfill.full(4_000_000, 6) == 6).all()
    """
    )


@pytest.mark.slow
def test_workers_end_at_a_fork_and_start_again():
    # CPython 3.12 and later count the parent's threads just after a fork, and warn of any others.
    run_python(
        WORKERS
        + """
    import warnings
    warnings.simplefilter("ignore", DeprecationWarning)  # NumPy's BLAS may have threads too.
    tensorfill.set_num_threads(3)
    x = np.empty(2_000_000, "i8")
    for value in range(20):
        tensorfill.fill(x, value)
        if value % 2:  # Otherwise the fork finds the workers starting or spinning.
            wait_until(lambda: len(workers()) == 2)
        if (child := os.fork()) == 0:
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        wait_until(lambda: not workers())
        assert x.tobytes() == np.full(x.shape, value, "i8").tobytes()
    """
    )


def test_fills_from_many_threads():
    def work(value):
        x = tensorfill.full(700_000 + value, value)
        tensorfill.fill(x[1:], -value)
        padded = tensorfill.pad_batch([x, [1, 2]], value).values
        return int(padded.sum()) == value + 3 - value

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(1, 100)))


@pytest.mark.slow
def test_the_gil_is_released():
    # Without forced switches, the other thread runs only if the fill lets go of the GIL.
    run_python(
        """
        import sys, threading, time, numpy as np, tensorfill

        x, seen = np.ones(20_000_000), []
        def watch():
            while not seen:
                time.sleep(0.0001)
                if x[0] != x[-1]:
                    seen.append(True)
        sys.setswitchinterval(1000)
        threading.Thread(target=watch, daemon=True).start()
        for value in range(2000):
            if not seen:
                tensorfill.fill(x, value)
        assert seen
        """
    )


@pytest.mark.slow
def test_the_interpreter_exits_with_work_in_flight():
    for _ in range(3):
        run_python(
            """
            import threading, tensorfill

            started = threading.Barrier(4)
            def work(size):
                tensorfill.full(size, 1)
                started.wait()
                while True:
                    tensorfill.pad_batch([tensorfill.full(size, 1), [2]])
            for size in (20_000, 200_000, 2_000_000):
                threading.Thread(target=work, args=[size], daemon=True).start()
            started.wait()
            """
        )


@pytest.mark.slow
def test_the_default_follows_the_environment_and_the_affinity():
    code = """
        import os, tensorfill
        before = tensorfill.get_num_threads()
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(before, tensorfill.get_num_threads())
    """
    usable = min(len(os.sched_getaffinity(0)), limits.cpu_quota() or 256)
    assert run_python(code, OMP_NUM_THREADS="1,4") == "1 1"
    assert run_python(code, OMP_NUM_THREADS="many") == f"{usable} 1"


def test_threadpoolctl():
    before = tensorfill.get_num_threads()
    [found] = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "tensorfill"]
    assert found["num_threads"] == before
    with threadpoolctl.threadpool_limits(1):
        assert tensorfill.get_num_threads() == 1
    assert tensorfill.get_num_threads() == before


@pytest.mark.parametrize("count", [0, -1, 1.5, None, np.True_])
def test_bad_thread_counts(count):
    with pytest.raises(tensorfill.ShapeError, match="thread count"):
        tensorfill.set_num_threads(count)


@pytest.mark.parametrize(
    ("membership", "files", "cpus", "memory"),
    [
        (
            "0::/a/b",
            {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000", "memory.max": "4096"},
            3,
            4096,
        ),
        ("0::/outside/the/container", {"cpu.max": "50000 100000", "memory.max": "512"}, 1, 512),
        (
            "4:cpu,cpuacct:/a\n3:memory:/a",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/a/cpu.cfs_quota_us": "400000",
                "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
                "memory/a/memory.limit_in_bytes": "8192",
            },
            4,
            8192,
        ),
        *(
            (
                "4:cpuacct,cpu:/a b\n3:memory:/",
                {
                    f"{mount}/a b/cpu.cfs_quota_us": "200000",
                    f"{mount}/a b/cpu.cfs_period_us": "100000",
                    "memory/memory.limit_in_bytes": "64",
                },
                2,
                64,
            )
            for mount in ("cpu,cpuacct", "cpuacct,cpu", "cpu")
        ),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "99"}, None, 99),
    ],
)
def test_cgroup_limits(tmp_path, membership, files, cpus, memory):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **contents}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (limits.cpu_quota(str(tmp_path)), limits.memory_limit(str(tmp_path))) == (cpus, memory)
