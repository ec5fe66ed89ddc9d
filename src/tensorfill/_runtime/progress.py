"""The progress bar of a long call. It is tqdm's, where that is installed."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any

from tensorfill._errors import UnsupportedError, import_optional

# A run that is over sooner shows no bar unless one was asked for.
_QUIET_SECONDS = 1.0


def _find_tqdm(progress: bool | None) -> Any:
    if progress or (progress is None and _is_terminal(sys.stderr) and find_spec("tqdm")):
        return import_optional("tqdm", "tensorfill[progress]", UnsupportedError).tqdm
    return None


def _is_terminal(stream: Any) -> bool:
    try:
        return bool(stream.isatty())
    except (AttributeError, ValueError):  # It is None, or closed.
        return False


@contextlib.contextmanager
def progress_bar(
    progress: bool | None, total: int, unit: str, *, is_scaled: bool = False
) -> Iterator[Callable[[int], object]]:
    """Yield a function that adds to the work done. `is_scaled` shows 3,000,000 as 3.00M.

    If `progress` is None, only a long run on a terminal shows the bar.
    """
    if (tqdm := _find_tqdm(progress)) is None:
        yield lambda _: None
        return
    delay = 0 if progress else _QUIET_SECONDS
    with contextlib.ExitStack() as stack:
        # Opened at the first step, so that a refusal prints no bar.
        @cache
        def bar() -> Any:
            return stack.enter_context(
                tqdm(
                    total=total, unit=unit, unit_scale=is_scaled, delay=delay, leave=bool(progress)
                )
            )

        yield lambda size: bar().update(size)
