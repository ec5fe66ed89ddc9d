"""The page that imports Paddle, which test_documentation.py leaves to this process."""

import test_documentation


def test_the_page(tmp_path, monkeypatch):
    page = test_documentation.ROOT / "docs/paddle.md"
    test_documentation.test_pages(page, tmp_path, monkeypatch)
