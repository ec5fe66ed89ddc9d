"""TokenBudgetMixin in two and three real processes on gloo."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface.ranks import SAMPLES, STEPS, WAYS

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

HERE = Path(__file__).parent
EPOCH = sorted(each["input_ids"][0] for each in SAMPLES)
every_way = pytest.mark.parametrize("way", WAYS)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """For each number of ranks, what each rank did. The ranks check gradients and predictions."""
    folder = tmp_path_factory.mktemp("ranks")
    finished = subprocess.run(
        [sys.executable, HERE / "ranks.py", folder],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr[-5000:]
    return {
        count: [json.loads((folder / f"{count}-{rank}.json").read_text()) for rank in range(count)]
        for count in STEPS
    }


def in_order(ranks, name, steps=None):
    """Return the samples of all ranks, batch after batch."""
    batches = [each[name]["seen"][: steps and each[name]["ends"][steps - 1]] for each in ranks]
    return [first for step in zip(*batches, strict=True) for batch in step for first in batch]


def assert_whole_epochs(firsts, way):
    epochs = [firsts[at : at + len(EPOCH)] for at in range(0, len(firsts), len(EPOCH))]
    if way == "stream":  # It stops after a number of steps, in the middle of a pass.
        assert len(set(epochs[-1])) == len(epochs[-1])
    else:
        assert len(firsts) == 3 * len(EPOCH)
    assert len(epochs) >= 3
    assert all(sorted(each) == EPOCH for each in epochs if len(each) == len(EPOCH))
    assert epochs[0] != epochs[1]


@every_way
@pytest.mark.parametrize("count", STEPS)
def test_each_epoch_holds_each_sample_once(runs, way, count):
    assert_whole_epochs(in_order(runs[count], f"{way}, whole"), way)


@every_way
@pytest.mark.parametrize("count", STEPS)
def test_a_resume_inside_a_later_epoch_is_exact(runs, way, count):
    assert len(in_order(runs[count], f"{way}, whole", STEPS[count])) % len(EPOCH)
    assert len(in_order(runs[count], f"{way}, whole", STEPS[count])) > len(EPOCH)
    for rank in runs[count]:
        whole, resumed = rank[f"{way}, whole"], rank[f"{way}, from {count}"]
        assert resumed["seen"] == whole["seen"][whole["ends"][STEPS[count] - 1] :]
        assert resumed["weights"] == pytest.approx(whole["weights"], rel=1e-9)


@every_way
def test_a_resume_on_more_ranks_holds_each_sample_once(runs, way):
    before = in_order(runs[2], f"{way}, whole", STEPS[2])
    assert_whole_epochs(before + in_order(runs[3], f"{way}, from 2"), way)
