"""JAX starts threads that make a later fork unsafe, so its tests get a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

ROOT = Path(__file__).parents[3]


def test_jax():
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "tests/backends/jax/in_own_process.py"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
