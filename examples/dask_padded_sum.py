"""Pad an array that is larger than all the workers' memory, and sum it.

Needs `dask[array,distributed]`.
"""

import dask.array as da
from distributed import Client, LocalCluster

import tensorfill

WORKERS, WORKER_BYTES = 2, 400 << 20
SIDE, BORDER = 28_000, 2_000


def main():
    image = tensorfill.full_like(da.empty((SIDE, SIDE), chunks=2_000), 3, "int16")
    padded = tensorfill.pad(image, BORDER, fill_value=-1)  # Nothing is allocated yet.
    assert padded.nbytes > 2 * WORKERS * WORKER_BYTES

    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_BYTES,
        host="127.0.0.1",
        dashboard_address=None,
        # The scheduler serves HTTP even without a dashboard; keep that on loopback too.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster):
        total = padded.sum().compute()

    assert total == 3 * image.size - (padded.size - image.size)
    print(
        f"summed {padded.nbytes >> 20} MiB in {padded.npartitions} chunks on {WORKERS} workers "
        f"of {WORKER_BYTES >> 20} MiB: {total}"
    )


if __name__ == "__main__":
    main()
