"""`tensorfill COMMAND`. Each command is a module with `configure(parser)` and `run(arguments)`."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from tensorfill._cli import bench, full, info, shader
from tensorfill._errors import TensorfillError

_COMMANDS = {
    "info": info,
    "bench": bench,
    "full": full,
    "shader": shader,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        line = " ".join(message.splitlines())  # It may quote an argument.
        self.exit(2, f"{self.prog}: {line} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="tensorfill", description="Exact constant fills and padding for tensors.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    arguments = parser.parse_args(argv)
    try:
        _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Keep the exit's own flush from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (TensorfillError, OSError, MemoryError) as error:
        print(f"tensorfill {arguments.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
