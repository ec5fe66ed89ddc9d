"""Running code in another process, for what would harm this one or needs a fresh one."""

import os
import subprocess
import sys
import textwrap

from support import markers


def run_python(code, **environment):
    """The output of a script that must succeed and write nothing to stderr."""
    markers.require("slow")
    finished = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stderr
    return finished.stdout.strip()
