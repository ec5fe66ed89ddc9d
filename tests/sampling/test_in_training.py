"""The sampler under torch.distributed."""

import json
import os
import subprocess
import sys
from itertools import chain

import pytest
from support.packing import token_lengths

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

# Every step waits for the other rank, so a rank with one batch more would time out.
RANK_SCRIPT = """
import datetime, json, pathlib, sys
import torch, torch.distributed as distributed
import tensorfill

folder, rank, skip = pathlib.Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
distributed.init_process_group(
    "gloo", (folder / f"store-{skip}").as_uri(), datetime.timedelta(seconds=120), 2, rank
)
lengths = json.loads((folder / "lengths.json").read_text())
steps = {}
for name, packed in (("padded", False), ("packed", True)):
    sampler = tensorfill.BatchSampler(lengths, 4096, packed=packed, rank=rank, world_size=2)
    sampler.set_epoch(3, skip=skip)
    steps[name] = []
    for batch in torch.utils.data.DataLoader(range(len(lengths)), batch_sampler=sampler):
        both = [None, None]
        distributed.all_gather_object(both, batch.tolist())
        steps[name].append(both)
distributed.destroy_process_group()
print(json.dumps(steps))
"""


def run_two_ranks(folder, skip):
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", RANK_SCRIPT, folder, str(rank), str(skip)],
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    assert outputs[0] == outputs[1]
    return json.loads(outputs[0])


def test_two_ranks_finish_in_step_and_resume(tmp_path):
    (tmp_path / "lengths.json").write_text(json.dumps(token_lengths(501).tolist()))
    whole, resumed = run_two_ranks(tmp_path, 0), run_two_ranks(tmp_path, 7)
    for name in ("padded", "packed"):
        assert sorted(chain(*chain(*whole[name]))) == list(range(501))
        assert resumed[name] == whole[name][7:] != []
