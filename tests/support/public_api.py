"""Everything that a program can reach without a leading underscore."""

import inspect
from functools import cache

import tensorfill

# Results, which only the library constructs.
NOT_CONSTRUCTED = {
    "Batch",
    "FillPlan",
    "PrefixBatch",
    "extend.Backend",
    "extend.Registration",
    "gl.Texture",
    "texture.Shader",
}


def _walk(owner, prefix):
    is_module = inspect.ismodule(owner)
    for name in owner.__all__ if is_module else vars(owner):
        member = getattr(owner, name, None)
        is_data = not (is_module or callable(member) or isinstance(member, property))
        if name.startswith("_") or is_data:
            continue
        if not inspect.ismodule(member):
            yield prefix + name, member
        # The mixin's methods are Trainer's, and transformers describes them.
        if inspect.ismodule(member) or (inspect.isclass(member) and name != "TokenBudgetMixin"):
            yield from _walk(member, f"{prefix}{name}.")


@cache
def public_objects():
    return dict(_walk(tensorfill, ""))
