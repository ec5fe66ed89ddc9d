import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

rewrite = runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmark_page.py"))["rewrite"]


def measured(group, name, ours, target=None, **others):
    return {
        "group": group,
        "name": name,
        "ratio": 1e-3 / ours,
        "target": target,
        "fastest_peer": "fill_",
        "seconds": {"tensorfill": ours, "fill_": 1e-3, **others},
    }


ROWS = [
    measured("fill", "under its target", 5e-4, 3, **{"bare a": 4e-4, "bare b": 3e-4, "c": 1e-4}),
    measured("sweep", "wins", 5e-5),
    measured("sweep", "loses", 2e-3),
]


def test_only_marked_tables_are_rewritten():
    page = "<!-- rows: fill -->\n\n| old |\n\n| kept |\n\n<!-- rows: sweep losses -->\n\n| old |\n"
    assert rewrite(page, ROWS).splitlines() == [
        "<!-- rows: fill -->",
        "",
        "| work | tensorfill | fastest peer | ratio | target | bare loop |",
        "|---|--:|---|--:|--:|--:|",
        "| under its target | 500 µs | `fill_`, 1 ms | **2.00** | 3 | 300 µs |",
        "",
        "| kept |",
        "",
        "<!-- rows: sweep losses -->",
        "",
        "| work | tensorfill | fastest peer | ratio |",
        "|---|--:|---|--:|",
        "| loses | 2 ms | `fill_`, 1 ms | **0.50** |",
    ]


def test_a_run_that_lacks_a_group_is_refused():
    with pytest.raises(SystemExit, match="no row of pad"):
        rewrite("<!-- rows: fill pad -->\n\n", ROWS)
