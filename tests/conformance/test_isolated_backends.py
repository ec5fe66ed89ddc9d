"""The conformance suite on the back ends whose threads would make a later fork unsafe."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.backends import ISOLATED

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]


def test_conformance():
    suite = Path(__file__).parents[1] / "conformance/test_primitives.py"
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-rp", suite],
        env={**os.environ, "TENSORFILL_TEST_SUBJECTS": ",".join(ISOLATED), "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stdout
    assert all(f"[{name}-pad_batch-general]" in finished.stdout for name in ISOLATED)
