"""What an Arrow type says before any value is read: its depth, its leaves and its extension.

`schema` is nanoarrow's CSchema. An extension type is stored as another type and means something
else, so only those whose meaning is known are read.
"""

import json
from typing import Any, NamedTuple

from tensorfill._errors import ShapeError, UnsupportedError, quote
from tensorfill._geometry.limits import MAX_RANK
from tensorfill._sources.arrow.leaves import BUFFER_DTYPES

BOOL8, FIXED_TENSOR = "arrow.bool8", "arrow.fixed_shape_tensor"
VARIABLE_TENSOR = "arrow.variable_shape_tensor"
# These mean what they store: text, bytes, and the nested lists of the `datasets` library.
_AS_STORED = (
    "arrow.json",
    "arrow.uuid",
    *(f"datasets.features.features.Array{rank}DExtensionType" for rank in range(2, 6)),
)
_KNOWN = (BOOL8, FIXED_TENSOR, VARIABLE_TENSOR, *_AS_STORED)


class Extension(NamedTuple):
    name: str
    metadata: bytes

    def parameters(self) -> dict[str, Any]:
        found: dict[str, Any] = json.loads(self.metadata or b"{}")
        return found


def extension_of(schema: Any) -> Extension | None:
    entries = {} if (metadata := schema.metadata) is None else dict(metadata.items())
    if (name := entries.get(b"ARROW:extension:name")) is None:
        return None
    return Extension(name.decode(errors="replace"), entries.get(b"ARROW:extension:metadata", b""))


def _parts(schema: Any) -> list[Any]:
    """Return the type and all that it encloses. This has no recursion, so any depth is safe."""
    found, level = [], [schema]
    for _ in range(MAX_RANK):
        found += level
        level = [
            inner
            for each in level
            for inner in (each.children if each.dictionary is None else [each.dictionary])
        ]
        if not level:
            return found
    raise ShapeError(f"an Arrow type is nested more than {MAX_RANK} deep")


def _unknown_extension(parts: list[Any]) -> str | None:
    extensions = filter(None, map(extension_of, parts))
    return next((each.name for each in extensions if each.name not in _KNOWN), None)


def check_type(schema: Any) -> None:
    """Raise for a type that is nested too deep, or whose meaning is unknown."""
    if (name := _unknown_extension(_parts(schema))) is not None:
        raise UnsupportedError(
            f"the Arrow extension type {quote(name)} may mean something else than it stores",
            "convert the column with its own library",
            "pass its storage",
        )


def holds_only_numbers(schema: Any) -> bool:
    """Return whether the type is numbers or times, or lists of them, and has a known meaning."""
    parts = _parts(schema)
    formats = (each.format.partition(":")[0] for each in parts)
    return _unknown_extension(parts) is None and all(
        each in BUFFER_DTYPES or each in ("b", "+l", "+L", "+vl", "+vL", "+w", "+r")
        for each in formats
    )
