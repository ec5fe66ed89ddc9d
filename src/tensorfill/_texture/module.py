"""The ES module that runs the shaders in a browser: module.js, followed by its two tables."""

import json
from collections.abc import Collection
from importlib import resources

from tensorfill._backends.gl.sources import DIALECTS, PROGRAMS, emit

WEB_DIALECTS = ("webgl1", "webgl2")


def module_text(names: Collection[str] = PROGRAMS, dialects: Collection[str] = WEB_DIALECTS) -> str:
    """Return the module with the shaders of these programs, in these dialects."""
    any_program = next(iter(PROGRAMS.values()))  # They all have the same vertex shader.
    tables = {
        "DIALECTS": {
            each: {"maxLanes": DIALECTS[each].max_lanes, "vertex": emit(any_program, each)[0]}
            for each in dialects
        },
        "PROGRAMS": {
            name: {"from": PROGRAMS[name].source, "to": PROGRAMS[name].target}
            | {each: emit(PROGRAMS[name], each)[1] for each in dialects}
            for name in names
        },
    }
    code = (resources.files(__package__) / "module.js").read_text("utf-8")
    return code + "".join(
        f"\nconst {name} = {json.dumps(table, indent=2)};\n" for name, table in tables.items()
    )
