"""Print a shader that fills or converts textures."""

import argparse
import json

from tensorfill import texture
from tensorfill._backends.gl.sources import DIALECTS, PROGRAMS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", choices=PROGRAMS, metavar="PROGRAM", help=", ".join(PROGRAMS))
    parser.add_argument("--dialect", choices=DIALECTS, required=True)
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--vertex", action="store_true", help="the vertex shader, not the fragment")
    output.add_argument("--json", action="store_true", help='both, as "vertex" and "fragment"')


def run(arguments: argparse.Namespace) -> None:
    shader = texture.shader(arguments.program, dialect=arguments.dialect)
    if arguments.json:
        print(json.dumps({"vertex": shader.vertex, "fragment": shader.fragment}, indent=1))
    else:
        print(shader.vertex if arguments.vertex else shader.fragment, end="")
