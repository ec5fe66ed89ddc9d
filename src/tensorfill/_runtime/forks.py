"""Tracking whether a device driver was started before this process was forked.

A driver's threads and device handles do not survive a fork, so in the child its calls hang.
"""

import os
from collections.abc import Callable


class Driver:
    """What this process knows of one driver's history.

    `may_be_in_use` says whether the application may have started the driver without tensorfill.
    It is asked just before each fork, and must not start the driver.
    """

    def __init__(self, may_be_in_use: Callable[[], bool]) -> None:
        self._may_be_in_use = may_be_in_use
        self._was_in_use_at_fork = False
        # tensorfill has called the driver, in this process or an ancestor.
        self.is_started = False
        # tensorfill called the driver in an ancestor, so this process must not.
        self.is_lost = False
        # The application may have started the driver in an ancestor.
        self.is_suspect = False

    def watch(self) -> None:
        """Follow every fork from now on, on systems that can fork."""
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork, after_in_child=self._enter_child)

    def _before_fork(self) -> None:
        self._was_in_use_at_fork = self.is_suspect or self.is_started or self._may_be_in_use()

    def _enter_child(self) -> None:
        self.is_lost = self.is_started
        self.is_suspect = self._was_in_use_at_fork
