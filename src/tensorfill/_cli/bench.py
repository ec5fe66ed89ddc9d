"""Time tensorfill beside the installed peers."""

import argparse
import importlib
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from tensorfill._bench import report
from tensorfill._bench.harness import Row, Unavailable, bare_rates, measure
from tensorfill._cli.info import describe_machine
from tensorfill._errors import UnsupportedError, import_optional


class Group(NamedTuple):
    module: str  # It has a list ROWS.
    is_long: bool  # It takes minutes, so it runs only by name.


GROUPS = {
    name: Group(f"tensorfill._bench.{name}", is_long=name in ("sweep", "epoch"))
    for name in (
        *("fill", "pad", "parts", "layers", "planning", "packing", "collating", "models"),
        *("opencl", "cuda", "large", "texture", "sweep", "epoch"),
    )
}


def _rounds(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count of 1 or more")
    return int(text)


def configure(parser: argparse.ArgumentParser, groups: dict[str, Group] = GROUPS) -> None:
    long_groups = [name for name, group in groups.items() if group.is_long]
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="ROWS",
        help=f"a group ({', '.join(groups)}) or part of a row's name; "
        f"by default all but {', '.join(long_groups)}",
    )
    parser.add_argument("--rounds", type=_rounds, default=15, help="samples for each median")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument(
        "--plot",
        nargs="?",
        const=Path("tensorfill-bench.png"),
        type=Path,
        metavar="FILE",
        help="also draw the ratios (needs matplotlib)",
    )


def _select(patterns: list[str], groups: dict[str, Group]) -> list[tuple[str, Row]]:
    """Return the rows that the patterns name, each with its group."""
    parts = [pattern for pattern in patterns if pattern not in groups]
    rows = [
        (group, row)
        for group, (module, is_long) in groups.items()
        if group in patterns or not is_long
        for row in importlib.import_module(module).ROWS
        if group in patterns or not patterns or any(part in row.name for part in parts)
    ]
    if not rows:
        raise UnsupportedError(f"no row matches {patterns}", f"the groups are {', '.join(groups)}")
    return rows


def run(arguments: argparse.Namespace, groups: dict[str, Group] = GROUPS) -> None:
    # Torch at its best. It reads this when it first allocates.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    rows = _select(arguments.patterns, groups)
    if arguments.plot:
        import_optional("matplotlib", "tensorfill[plot]", UnsupportedError)
        arguments.plot.absolute().parent.stat()  # Fail now, not after the measuring.
    rates = {name: f"{rate / 1e9:.1f} GB/s" for name, rate in bare_rates().items()}
    machine = describe_machine() | rates
    table = sys.stderr if arguments.json else sys.stdout
    print(report.header(machine), file=table, flush=True)
    results, unavailable = [], {}
    for group, row in rows:
        try:
            result = measure(row, arguments.rounds)
            results.append(report.as_json(group, result))
            print(report.line(result), file=table, flush=True)
        except Unavailable as reason:
            unavailable[row.name] = str(reason)
            print(report.not_run(row, str(reason)), file=table, flush=True)
    if arguments.json:
        print(json.dumps({"machine": machine, "rows": results, "not_run": unavailable}, indent=1))
    if arguments.plot:
        report.plot(machine, results, arguments.plot)
