"""Mixed calls from several threads, with forks and failures among them, leave nothing behind."""

from pathlib import Path

import pytest
from support.processes import run_python

pytestmark = pytest.mark.slow


@pytest.mark.unsanitized
def test_resources_stay_level(tmp_path):
    # glibc would otherwise give threads new arenas, and move its mmap threshold, as it sees fit.
    output = run_python(
        f"from support.soak import soak; soak({str(tmp_path)!r}, rounds=30)",
        PYTHONPATH=str(Path(__file__).parents[1]),
        MALLOC_ARENA_MAX="1",
        MALLOC_MMAP_THRESHOLD_="131072",
    )
    assert output.endswith("level")
