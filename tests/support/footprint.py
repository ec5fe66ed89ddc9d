"""What a process holds: memory, mappings and descriptors."""

import os
import textwrap
from pathlib import Path

from support.processes import run_python


def proportional_bytes():
    """PSS. RSS would count a page once for each place where it is mapped."""
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("Pss:"))


def mappings(naming=""):
    return sum(naming in line for line in Path("/proc/self/maps").read_text().splitlines())


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def check_python(code, cwd=os.curdir):
    """In a fresh process, where the code has os, sys, np, tensorfill and this module's names."""
    preamble = f"""
        import os, sys, numpy as np, tensorfill
        from support.footprint import descriptors, mappings
        os.chdir({str(cwd)!r})
    """
    script = textwrap.dedent(preamble) + textwrap.dedent(code)
    return run_python(script, PYTHONPATH=str(Path(__file__).parents[1]))
