"""The errors that users see."""


class CpvizError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy."""


class FrameError(CpvizError):
    """One frame cannot be read. A run skips the frame and counts it."""
