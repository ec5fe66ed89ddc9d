"""Imports that happen after `import tensorfill`: frameworks, and parts that few programs use."""

import importlib
import os
import sys
import threading
from functools import cache
from types import ModuleType
from typing import Any

# A child that is forked in the middle of another thread's import inherits the module's lock, and
# hangs when it imports that module. Holding this lock makes the fork wait for the import.
_importing = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire,
        after_in_parent=_importing.release,
        after_in_child=_importing.release,
    )


def import_module(name: str) -> ModuleType:
    """importlib.import_module, safe against a fork in another thread."""
    with _importing:
        return importlib.import_module(name)


@cache
def load(path: str) -> Any:
    """The module that "module" names, or the object that "module:name" does."""
    module, _, name = path.partition(":")
    return getattr(import_module(module), name) if name else import_module(module)


def is_instance(value: object, path: str) -> bool:
    """isinstance for the type that "module:name" names, without importing that module."""
    module, _, name = path.partition(":")
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)
