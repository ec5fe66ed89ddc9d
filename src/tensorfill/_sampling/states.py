"""The envelope of a saved state: what wrote it, in which version, and a checksum.

States are stored in checkpoints, so every version that was released must still be read.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorfill._errors import ShapeError, a_type, quote
from tensorfill._types import Array

_VERSION = 1


def _hash(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def fingerprint(lengths: Array) -> str:
    """Return a short hash of a vector of lengths, which is the same on every platform."""
    return _hash(np.ascontiguousarray(lengths, "<i8").data)


def checksum(fields: Any) -> str:
    """Return a short hash of what JSON can hold. A trip through JSON does not change it."""
    return _hash(json.dumps(fields, sort_keys=True).encode())


def seal(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the state that holds these fields."""
    return {"kind": kind, "version": _VERSION, **fields, "checksum": checksum(fields)}


def unseal(kind: str, state: Any, unchecked: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return the fields that were sealed, or raise. `unchecked` names those added afterwards."""
    advice = f"give what {kind}.state_dict returned"
    if not isinstance(state, Mapping):
        raise ShapeError(f"the state is {a_type(state)}", advice)
    if state.get("kind") != kind:
        raise ShapeError(f"the state is not a {kind}'s: it has {quote(list(state))}", advice)
    if state.get("version") != _VERSION:
        raise ShapeError(
            f"the state has version {quote(state.get('version'))}, and this release reads "
            f"version {_VERSION}",
            "load it with the release of tensorfill that saved it",
        )
    envelope = ("kind", "version", "checksum", *unchecked)
    fields = {name: value for name, value in state.items() if name not in envelope}
    try:
        is_whole = checksum(fields) == state.get("checksum")
    except (TypeError, ValueError):
        is_whole = False
    if not is_whole or not all(name in state for name in unchecked):
        raise damaged()
    return fields


def damaged() -> ShapeError:
    return ShapeError(
        "the state is damaged: it is not as it was saved", "resume from another checkpoint"
    )
