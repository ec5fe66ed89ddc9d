"""Write a .npy file that holds one value, in constant memory."""

import argparse
import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import numpy as np

from tensorfill._errors import (
    Advice,
    FillValueError,
    ShapeError,
    TargetError,
    TensorfillError,
    Where,
    about,
    advise,
    quote,
)
from tensorfill._fill.full import scalar
from tensorfill._large.file import full_file
from tensorfill._types import Cast, DType, Shape
from tensorfill._values.dtypes import as_dtype
from tensorfill._values.exact import parse
from tensorfill._values.inference import choose_dtype
from tensorfill._values.nested import Elements
from tensorfill._values.symbols import HIGHEST, LOWEST

_BRACKETS = ("()", "[]")
_SEPARATORS = (",", "x", "\N{MULTIPLICATION SIGN}", "*")
_SIZE = re.compile(r"(0|[1-9](?:_?[0-9]){0,30})(?:e([0-9]{1,2}))?")
_LIMITS = {"lowest": LOWEST, "highest": HIGHEST}
# argparse takes -inf and -1e9 for options, and has no public setting for that. Such words get this
# prefix while they are parsed. No real argument can contain it.
ESCAPE = "\0"


def escape_values(parser: argparse.ArgumentParser, words: Sequence[str]) -> Iterator[str]:
    """Yield the command's words, with ESCAPE before each that has a dash but is not an option."""
    remaining = iter(words)
    for word in remaining:
        # argparse would read -overwrite as -o with a file named "verwrite".
        name = word.partition("=")[0]
        if len(name) > 2 and any(each.startswith(name) for each in ("-overwrite", "-output")):
            parser.error(f"{name} needs two dashes, as in -{name}")
        yield ESCAPE + word if re.match(r"-[^-oh]", word) else word
        if word == "--":
            yield from remaining


def _unescape(word: str) -> str:
    return word.removeprefix(ESCAPE)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shape", type=_unescape, metavar="SHAPE", help="100x200, 100,200, '(100, 200)' or 10_000"
    )
    parser.add_argument(
        "value",
        type=_unescape,
        metavar="VALUE",
        help="such as -1, -inf, NaN, lowest, highest or '[255, 128, 0]'",
    )
    parser.add_argument(
        "--dtype", type=_unescape, metavar="D", help="a NumPy dtype; by default the value decides"
    )
    parser.add_argument(
        "-o", "--output", type=_unescape, required=True, metavar="FILE", help="the .npy file"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    parser.add_argument(
        "--cast",
        type=_unescape,
        choices=get_args(Cast),
        default="checked",
        help="what may happen to a value that the dtype cannot hold (default: checked)",
    )
    parser.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show a bar (needs tqdm); by default long runs do on a terminal",
    )


def read_shape(text: str) -> Shape:
    body = text.strip().lower()
    if body[:1] + body[-1:] in _BRACKETS:
        body = body[1:-1].strip()
        if not body:
            return ()
    separator = next((each for each in _SEPARATORS if each in body), None)
    sizes = []
    for part in body.removesuffix(",").split(separator) or [""]:
        if (match := _SIZE.fullmatch(part.strip())) is None:
            # A leading zero is refused so that 1,000 is not read as an empty array.
            raise ShapeError(
                f"shape {quote(text)} has {quote(part.strip())} for a size",
                "write whole numbers of zero or more, as in 100x200, 100,200 or 10_000",
            )
        sizes.append(int(match[1]) * 10 ** int(match[2] or 0))
    return tuple(sizes)


def read_value(text: str, dtype: DType | None) -> tuple[Any, DType]:
    """Return the fill value and its dtype. Numbers stay text, so that they are rounded once."""
    if dtype is not None and issubclass(dtype.base.type, np.flexible) and not dtype.base.names:
        return text, dtype
    body = text.strip()
    is_list = body[:1] + body[-1:] == "[]"
    if not is_list and _is_bare_list(body):
        advice = [f"for several elements write {quote(f'[{body}]')}"]
        if body.count(",") == 1:
            advice.append("write the decimal point as '.'")
        raise FillValueError("has a comma", *advice, where=Where("value", element=quote(text)))
    parts = [part.strip() for part in (body[1:-1].split(",") if is_list else [body])]
    if dtype is None:
        dtype = _chosen_dtype(parts)
    values = [_LIMITS.get(part.lower(), part) for part in parts]
    return values if is_list else values[0], dtype


def _is_bare_list(text: str) -> bool:
    """Whether commas separate words or numbers. A time may have a comma, but it has colons too."""
    return re.fullmatch(r"[\w.+\- ]+(,[\w.+\- ]+)+", text) is not None


def _chosen_dtype(parts: list[str]) -> DType:
    """Return the dtype that the same numbers would choose in Python, which changes no integer."""
    dtypes = [_natural_dtype(part) for part in parts]
    if len(parts) == 1:
        return dtypes[0]
    pairs = zip(parts, dtypes, strict=True)
    numbers = [scalar(part if dtype.kind in "iu" else 0, dtype) for part, dtype in pairs]
    return choose_dtype([Elements((len(parts),), numbers)]) or dtypes[0]


def _natural_dtype(text: str) -> DType:
    """Return the dtype that NumPy would choose for the same number written in Python."""
    word = text.lower()
    if word in _LIMITS:
        raise FillValueError(f"{word} depends on the dtype", "pass --dtype")
    try:
        real, _ = parse(text)
    except FillValueError as error:
        advise(error, *error.advice, "for text give --dtype str")
        about(error, Where("value", element=quote(text)))
        raise
    if word in ("true", "false"):
        return np.dtype(bool)
    if "j" in word:
        return np.dtype(complex)
    if real.special or "." in word or "e" in word:
        return np.dtype(float)
    return np.dtype(np.int64 if real.negative or real.numerator < 2**63 else np.uint64)


def _with_flag(advice: Advice) -> Advice | str:
    """Spell the keyword argument that the advice names as this command's flag."""
    return f"--{advice.option} {advice.setting} {advice.text}" if advice.setting else advice


def run(arguments: argparse.Namespace) -> None:
    try:
        if arguments.output == "-":
            raise TargetError(
                "the output is a file that appears once it is whole, so it cannot be '-'",
                "give a path, or './-' for a file of that name",
            )
        shape = read_shape(arguments.shape)
        named = None if arguments.dtype is None else as_dtype(arguments.dtype)
        value, dtype = read_value(arguments.value, named)
        result = full_file(
            arguments.output,
            shape,
            value,
            dtype,
            overwrite=arguments.overwrite,
            progress=arguments.progress,
            cast=arguments.cast,
        )
    except TensorfillError as error:
        advise(error, *map(_with_flag, error.advice))
        raise
    except FileExistsError:
        raise OSError(f"{arguments.output!r} exists, and --overwrite would replace it") from None
    except OSError as error:
        raise OSError(f"{arguments.output!r}: {error.strerror}") from None
    print(f"{arguments.output!r}: {result.shape} of {result.dtype}, {result.nbytes:,} bytes")
