"""`tensorfill COMMAND`. Each command is a module with `configure(parser)` and `run(arguments)`."""

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from tensorfill import __version__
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
        # The message may quote an argument, which can be escaped or have line breaks.
        line = " ".join(message.replace(full.ESCAPE, "").splitlines())
        self.exit(2, f"{self.prog}: {line} (see {self.prog} --help)\n")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="tensorfill",
        description="Exact constant fills and padding for tensors.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tensorfill {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        if module is full and words and words[0] == name:
            words = [name, *full.escape_values(command, words[1:])]
    return parser.parse_args(words)


def _flush_or_drop_output() -> None:
    """Drop output that cannot be written, or Python would report it again when it exits."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    try:
        if sys.stdout is None:
            raise OSError("standard output is closed; redirect it to /dev/null instead")
        _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has gone, as `head` does, and that needs no message.
        return 141
    except (TensorfillError, OSError, MemoryError) as error:
        with contextlib.suppress(AttributeError, OSError):  # Standard error may be closed too.
            line = " ".join(str(error).splitlines())
            sys.stderr.write(f"tensorfill {arguments.command}: {line}\n")
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        _flush_or_drop_output()
    return 0
