"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (stage, done, total). It may raise to stop the work."""


def no_progress(stage: str, done: int, total: int) -> None:
    """For callers that do not watch."""
