"""Every example, every snippet in the README and docs/, and every docstring example runs."""

import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.public_api import public_objects

import tensorfill

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_session(text, name, namespace, first_line=0):
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, first_line)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    results = runner.run(test, clear_globs=False)
    namespace.update(test.globs)
    assert results.attempted, f"{name} has no example"
    assert not results.failed


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples_pass_their_own_checks(script, tmp_path):
    finished = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "page"}
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for block in re.finditer(r"^```(python|pycon)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        line = text.count("\n", 0, block.start(2))
        if ">>>" in block[2]:
            run_session(block[2], page.name, namespace, line)
        else:
            exec(compile("\n" * line + block[2], page, "exec"), namespace)


# Backend's methods are overridden, not called, and its own docstring has their example.
CALLED = [name for name in public_objects() if not name.startswith("extend.Backend.")]


@pytest.mark.parametrize("name", CALLED)
def test_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_session(
        inspect.getdoc(public_objects()[name]) or "", name, {"np": np, "tensorfill": tensorfill}
    )
