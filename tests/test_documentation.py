"""Every example, every snippet in the README and docs/, and every docstring example runs."""

import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.public_api import NOT_CONSTRUCTED, public_objects

import tensorfill

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The reference's examples are the docstrings'. Paddle's page runs in Paddle's own process, and the
# recipes for training run beside their oracle.
RUN_ELSEWHERE = ("reference.md", "paddle.md", "training.md")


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
    if page.name in RUN_ELSEWHERE:
        return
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


def test_the_docstrings_of_modules():
    modules = filter(inspect.ismodule, (getattr(tensorfill, name) for name in tensorfill.__all__))
    text = "\n\n".join(module.__doc__ for module in (tensorfill, *modules))
    run_session(text, "modules", {"tensorfill": tensorfill})


@pytest.mark.parametrize("name", CALLED)
def test_docstrings_have_numpy_sections(name):
    member = public_objects()[name]
    text = inspect.getdoc(member)
    assert "\nExamples\n--------\n" in text
    is_error = inspect.isclass(member) and issubclass(member, Exception)
    if not callable(member) or name in NOT_CONSTRUCTED or is_error:
        return
    signature = inspect.signature(member)
    if parameters := [each for each in signature.parameters if each != "self"]:
        section = text.partition("\nParameters\n----------\n")[2].partition("\n\n")[0]
        headings = " ".join(re.findall(r"^\S[^:\n]*", section, re.MULTILINE))
        assert set(parameters) <= set(re.findall(r"\w+", headings))
        assert "\nRaises\n------\n" in text
    if inspect.isfunction(member) and signature.return_annotation is not None:
        assert "\nReturns\n-------\n" in text
