"""Usage: reference.py PAGE. Writes the API reference, which is made from the docstrings."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString

import tensorfill

INTRODUCTION = """\
# Reference

Every public name, from its docstring. `make reference` writes this page, so make changes there.

- The examples assume `import numpy as np` and `import tensorfill`.
- A *tensor* is an array of NumPy, torch, JAX or any other supported library, which is its *kind*.
- [Values](values.md) has the forms that a value and a dtype may take, and what each `cast` allows.
"""
# Each topic's guide, and its names in reading order.
TOPICS = {
    "Filling": ("filling.md", "full full_like fill prepare_fill FillPlan"),
    "Filling a part": ("parts.md", "fill_at fill_band fill_padding causal_mask"),
    "Padding one tensor": ("pad.md", "pad"),
    "Padded batches": ("padding.md", "pad_batch Batch Ragged sequence_mask"),
    "Packing": ("packing.md", "pack_batch plan_packs"),
    "Sampling": ("sampling.md", "BatchSampler"),
    "Streams": ("streams.md", "BatchStream"),
    "Inference": ("inference.md", "map_batches merge_prefixes PrefixBatch"),
    "Collating": ("collating.md", "Collator Field"),
    "Larger than memory": ("large.md", "full_lazy full_file"),
    "Values": ("values.md", "scalar LOWEST HIGHEST Quantized"),
    "The machine": (
        "filling.md#threads",
        "devices kernels get_num_threads set_num_threads release_memory",
    ),
    "Errors": (
        "values.md#errors",
        "TensorfillError FillValueError ShapeError TargetError UnsupportedError DeviceError",
    ),
}
MODULE_GUIDES = {
    "huggingface": "transformers.md",
    "paddle": "paddle.md#paddles-functions-and-operators",
    "texture": "textures.md",
    "gl": "textures.md",
    "opencl": "opencl.md",
    "extend": "extending.md",
}
TABLE_HEADS = {"Parameters": "parameter", "Attributes": "attribute"}


def find(name: str) -> Any:
    return reduce(getattr, name.split("."), tensorfill)


def members(name: str) -> list[str]:
    """Return the full names of a module's public names, or of a class's methods and properties."""
    owner = find(name)
    if inspect.ismodule(owner):
        return [f"{name}.{each}" for each in owner.__all__]
    if name.endswith("TokenBudgetMixin"):  # Its methods are Trainer's.
        return []
    return [
        f"{name}.{each}"
        for each, member in (vars(owner) if inspect.isclass(owner) else {}).items()
        if each[0] != "_" and (inspect.isroutine(member) or isinstance(member, property))
    ]


SECTIONS = {title: (guide, names.split()) for title, (guide, names) in TOPICS.items()} | {
    f"tensorfill.{module}": (guide, members(module)) for module, guide in MODULE_GUIDES.items()
}
NAMES = {
    each for _, names in SECTIONS.values() for name in names for each in (name, *members(name))
}


def heading(name: str) -> str:
    # The word also keeps the anchors of texture.Shader and texture.shader apart.
    return f"class `{name}`" if inspect.isclass(find(name)) else f"`{name}`"


def link(label: str, title: str) -> str:
    """Return a link to the heading `title`, by the rule with which Git hosts make anchors."""
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{label}](#{anchor})"


def links(names: list[str]) -> str:
    return ", ".join(link(f"`{name.rpartition('.')[2]}`", heading(name)) for name in names)


def signature(name: str) -> inspect.Signature | None:
    """Return how `name` is called, without annotations, or None if a user does not call it."""
    found = find(name)
    is_constructed = inspect.isclass(found) and NumpyDocString(docstring(name))["Parameters"]
    if not (is_constructed or inspect.isroutine(found)):
        return None
    parameters = inspect.signature(found).parameters.values()
    return inspect.Signature(
        [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    )


def docstring(name: str) -> str:
    # inspect.getdoc would fall back on a base class's text, and so hide a missing one.
    if not (text := find(name).__doc__):
        raise SystemExit(f"{name} has no docstring")
    return inspect.cleandoc(text)


def prose(text: str, name: str) -> str:
    """Return text from the docstring of `name` as Markdown, with links to other public names."""
    call = signature(name)

    def convert(match: re.Match[str]) -> str:
        if not (code := match["code"]):
            return f"\\{match[0]}"
        word = code.removesuffix("()")
        scopes = (f"{name}.", f"{name.rpartition('.')[0]}.", "")
        target = next((scope + word for scope in scopes if scope + word in NAMES), name)
        is_plain = target == name or (call is not None and word in call.parameters)
        return f"`{code}`" if is_plain else link(f"`{code}`", heading(target))

    return re.sub(r"``?(?P<code>[^`]+)``?|[*<]|\b_", convert, text)


def with_classes(text: str) -> str:
    """Mark the names of classes as code, which `prose` then links."""
    return re.sub(r"[\w.]*[A-Z.]\w+", r"`\g<0>`", text)


def example(lines: list[str]) -> str:
    return "\n".join(["```pycon", *lines, "```"])


def paragraphs(text: str, name: str) -> Iterator[str]:
    for each in filter(None, text.strip().split("\n\n")):
        yield example([each]) if each.startswith(">>>") else prose(each, name)


def describe(name: str) -> Iterator[str]:
    """Yield the blocks of Markdown for one name, below its heading."""
    found, parts = find(name), NumpyDocString(docstring(name))

    def line(lines: list[str]) -> str:
        return prose(" ".join(lines), name)

    if (call := signature(name)) is not None:
        text = re.sub(r"<class '(\w+)'>", r"\1", f"{name}{call}").replace("'", '"')
        yield f"```python\n{textwrap.fill(text, 88, subsequent_indent='    ')}\n```"
    yield from paragraphs("\n".join([*parts["Summary"], "", *parts["Extended Summary"]]), name)
    if inspect.isclass(found) and issubclass(found, Exception):
        yield line(["Bases:", ", ".join(f"`{base.__name__}`" for base in found.__bases__) + "."])
    for section, head in TABLE_HEADS.items():
        rows = [
            f"| `{each.name}` | {line([each.type])} | {line(each.desc)} |"
            for each in parts[section]
        ]
        if rows:
            yield "\n".join([f"| {head} | type | meaning |", "|---|---|---|", *rows])
    label = "Property" if isinstance(found, property) else "Returns"
    for each in parts["Returns"]:
        if each.desc:
            kind = f"`{each.name}`, {each.type}" if each.name else with_classes(each.type)
            yield f"**{label}** ({line([kind])}): {line(each.desc)}"
    if errors := [[f"{with_classes(each.type)}:", *each.desc] for each in parts["Raises"]]:
        yield "**Raises**"
        yield "\n".join(f"- {line(each)}" for each in errors)
    if parts["Examples"]:
        yield example(parts["Examples"])
    if others := members(name):
        yield f"Members: {links(others)}."


def blocks() -> Iterator[str]:
    yield INTRODUCTION.strip()
    rows = [f"| {link(title, title)} | {links(names)} |" for title, (_, names) in SECTIONS.items()]
    yield "\n".join(["| topic | names |", "|---|---|", *rows])
    for title, (guide, names) in SECTIONS.items():
        yield f"## {title}"
        if (module := title.removeprefix("tensorfill.")) in MODULE_GUIDES:
            yield from paragraphs(docstring(module), module)
        yield f"The guide is [{guide.partition('#')[0]}]({guide})."
        for name in names:
            yield f"### {heading(name)}"
            yield from describe(name)
            for member in members(name):
                yield f"#### {heading(member)}"
                yield from describe(member)


def render() -> str:
    return "\n\n".join(blocks()) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(render(), encoding="utf-8")
