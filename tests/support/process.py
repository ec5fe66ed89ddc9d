"""What this process holds, and fresh processes for tests that set limits or get killed."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def proportional_bytes():
    """PSS. RSS would count a page once for each place where it is mapped."""
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("Pss:"))


def mappings(naming=""):
    return sum(naming in line for line in Path("/proc/self/maps").read_text().splitlines())


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def run_python(code, *, cwd=None, wrapper=()):
    """The code has np, tensorfill and this module's functions."""
    preamble = "import numpy as np, tensorfill\nfrom support.process import *\n"
    return subprocess.run(
        [*wrapper, sys.executable, "-c", preamble + textwrap.dedent(code)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def check_python(code, **options):
    done = run_python(code, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
