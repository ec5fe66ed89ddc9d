"""The page that imports Paddle, which test_documentation.py leaves to this process."""

import doctest
from pathlib import Path


def test_the_page():
    text = (Path(__file__).parents[3] / "docs/paddle.md").read_text().replace("```\n", "\n")
    session = doctest.DocTestParser().get_doctest(text, {}, "paddle.md", None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(session)
    assert (results.attempted, results.failed) == (text.count(">>> "), 0)
