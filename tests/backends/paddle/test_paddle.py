"""Paddle starts threads that make a later fork unsafe, so its tests get a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

HERE = Path(__file__).parent


def test_paddle():
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *sorted(HERE.glob("own_*.py"))],
        cwd=HERE.parents[2],
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
