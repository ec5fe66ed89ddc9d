"""Print a shader that fills or converts textures, or an ES module that runs them."""

import argparse
import json

from tensorfill import texture
from tensorfill._backends.gl.sources import DIALECTS, PROGRAMS
from tensorfill._texture.module import WEB_DIALECTS, module_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "program", nargs="?", choices=PROGRAMS, metavar="PROGRAM", help=", ".join(PROGRAMS)
    )
    parser.add_argument("--dialect", choices=DIALECTS)
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--vertex", action="store_true", help="the vertex shader, not the fragment")
    output.add_argument("--json", action="store_true", help='both, as "vertex" and "fragment"')
    output.add_argument(
        "--module",
        action="store_true",
        help="an ES module for WebGL, with every program and dialect unless one is named",
    )
    parser.set_defaults(usage_error=parser.error)


def run(arguments: argparse.Namespace) -> None:
    program, dialect = arguments.program, arguments.dialect
    if arguments.module:
        if dialect not in (None, *WEB_DIALECTS):
            arguments.usage_error(f"--module is for WebGL, which cannot run --dialect {dialect}")
        names, dialects = [program] if program else PROGRAMS, [dialect] if dialect else WEB_DIALECTS
        print(module_text(names, dialects), end="")
        return
    if program is None or dialect is None:
        arguments.usage_error("give PROGRAM and --dialect, or --module")
    shader = texture.shader(program, dialect=dialect)
    if arguments.json:
        print(json.dumps({"vertex": shader.vertex, "fragment": shader.fragment}, indent=1))
    else:
        print(shader.vertex if arguments.vertex else shader.fragment, end="")
