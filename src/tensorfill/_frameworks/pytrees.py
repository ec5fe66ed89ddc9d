"""Making a class a JAX pytree, whether the program imports JAX before tensorfill or after it.

JAX knows a pytree only by its registered type, and an instance may be older than JAX's import.
"""

from functools import cache
from typing import Any, TypeVar

from tensorfill._frameworks.import_hooks import when_imported
from tensorfill._imports import import_module

Record = TypeVar("Record", bound=type)


def jax_pytree(kind: Record) -> Record:
    """Let instances enter and leave JAX's transforms, through `_flatten` and `_unflatten`."""
    record: Any = kind

    @cache  # JAX refuses a second registration, which reloading it would ask for.
    def register() -> None:
        trees = import_module("jax.tree_util")
        trees.register_pytree_node(kind, record._flatten, record._unflatten)

    when_imported("jax", register)
    return kind
