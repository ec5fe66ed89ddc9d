"""Rows for lazy arrays, files and Dask."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tensorfill
from tensorfill._bench.harness import Contest, Row, Unavailable, needed
from tensorfill._large.draft import sync_folder
from tensorfill._runtime.limits import memory_limit
from tensorfill._types import Array

MIB, GIB = 1 << 20, 1 << 30
_SIDE = 100_000


def _kib_field(path: str, name: str) -> int | None:
    with contextlib.suppress(OSError):
        for line in Path(path).read_text().splitlines():
            if line.startswith(f"{name}:"):
                return int(line.split()[1]) << 10
    return None


def _need_memory(size: int) -> None:
    limits = (memory_limit(), _kib_field("/proc/meminfo", "MemAvailable"))
    if min(filter(None, limits), default=0) < size * 3 // 2:
        raise Unavailable(f"needs {size * 1.5 / GIB:.2g} GiB of free memory")


def _raster() -> Array:
    return tensorfill.full_lazy((_SIDE, _SIDE), np.nan, np.float32)


def _raster_footprint() -> str:
    tensorfill.release_memory()
    proportional_size = partial(_kib_field, "/proc/self/smaps_rollup", "Pss")
    before = proportional_size()
    try:
        raster = _raster()
    except MemoryError as error:
        raise Unavailable(str(error)) from None
    raster[: GIB // raster[0].nbytes].max()  # The tile counts only once it has been read.
    after = proportional_size()
    if before is None or after is None:
        return ""
    return f"holds {(after - before) / MIB:.0f} MiB (PSS) after 1 GiB is read"


def _huge() -> Iterator[Contest]:
    _need_memory(4 * GIB)
    yield Contest(
        _raster,
        {"np.full of 4 GiB": lambda: np.full(GIB, np.nan, np.float32)},
        outcome=lambda result: [result.reshape(-1)[-MIB:]],  # The sizes differ.
        note=_raster_footprint(),
    )


def _read_all(array: Array) -> Any:
    return array.max(keepdims=True)


def _write_few(array: Array) -> Array:
    array[:: array.size // 1000] = 2
    return array


def _write_all(array: Array) -> Array:
    array.fill(2)
    return array


def _used(size: int, use: Callable[[Array], Array]) -> Iterator[Contest]:
    _need_memory(2 * size)
    arguments = size // 4, 1.5, np.float32
    yield Contest(
        lambda: use(tensorfill.full_lazy(*arguments)),
        {"np.full": lambda: use(np.full(*arguments))},
        yardsticks={"tensorfill.full": lambda: use(tensorfill.full(*arguments))},
    )


def _file(size: int) -> Iterator[Contest]:
    _need_memory(size)
    # The temporary folder is often in memory, and the working folder on a disk.
    try:
        folder = tempfile.TemporaryDirectory(prefix="tensorfill-bench-", dir=".")
    except OSError as error:
        raise Unavailable(f"needs to write in the working folder: {error.strerror}") from None
    with folder as name:
        if shutil.disk_usage(name).free < 4 * size:
            raise Unavailable(f"needs {4 * size // MIB} MiB of free disk in the working folder")
        path, shape = Path(name, "array.npy"), (size // 4,)

        def through_memmap() -> Any:
            array = np.lib.format.open_memmap(path, "w+", np.float32, shape)
            array.fill(1.5)
            array.flush()
            return array

        def remove() -> None:
            path.unlink(missing_ok=True)
            sync_folder(name)  # Or the next contender would pay for freeing the blocks.

        yield Contest(
            lambda: tensorfill.full_file(path, shape, 1.5, np.float32, progress=False),
            {"open_memmap, fill, flush": through_memmap},
            outcome=lambda _: [np.fromfile(path, np.uint8)],
            reset=remove,
            before_each=remove,
            bytes_written=size,
        )


def _dask_pad() -> Iterator[Contest]:
    da = needed("dask.array")
    _need_memory(GIB)
    x = da.from_array(np.ones((4096, 4096), np.float32), chunks=2048, name=False)
    yield Contest(
        lambda: tensorfill.pad(x, 1024, fill_value=2).sum(axis=0).compute(),
        {"da.pad": lambda: da.pad(x, 1024, constant_values=2).sum(axis=0).compute()},
    )


ROWS = [
    Row("full_lazy, 100,000 by 100,000 of NaN", _huge, 10, max_rounds=3),
    Row("full_lazy, 256 MiB, then read it all", partial(_used, 256 * MIB, _read_all)),
    Row("full_lazy, 256 MiB, then 1,000 writes", partial(_used, 256 * MIB, _write_few)),
    Row("full_lazy, 256 MiB, then write it all", partial(_used, 256 * MIB, _write_all)),
    Row("full_file, 256 MiB", partial(_file, 256 * MIB), 1.0, max_rounds=9),
    Row("Dask pad to 144 MiB, then a sum", _dask_pad),
]
