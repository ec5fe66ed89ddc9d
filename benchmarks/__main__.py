"""`python -m benchmarks` is `tensorfill bench` with the groups of this folder added."""

import argparse
from pathlib import Path

from tensorfill._cli import bench

# Each module of this folder has a list ROWS. They take minutes, so they run only by name.
GROUPS = [path.stem for path in sorted(Path(__file__).parent.glob("[!_]*.py"))]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
groups = bench.GROUPS | {name: bench.Group(f"benchmarks.{name}", is_long=True) for name in GROUPS}
bench.configure(parser, groups)
bench.run(parser.parse_args(), groups)
