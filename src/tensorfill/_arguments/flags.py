"""Options that are true or false."""

from typing import Any

import numpy as np

from tensorfill._errors import UnsupportedError, quote


def check_flag(flag: Any, name: str) -> None:
    """Raise unless it is a boolean, an integer or None. The text "no" would count as true."""
    if not (flag is None or isinstance(flag, int | np.bool)):
        raise UnsupportedError(f"{name} is {quote(flag)}", "give True or False")
