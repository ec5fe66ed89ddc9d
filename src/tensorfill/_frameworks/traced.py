"""By qualified name, the functions that may enter a compiled graph, and the classes of results."""

from collections.abc import Callable
from typing import Any

FUNCTIONS: dict[str, Callable[..., Any]] = {}
RECORDS: dict[str, Any] = {}
