"""The errors that users see."""


class CpvizError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy.

    >>> import cpviz
    >>> try:
    ...     cpviz.calibrate_probabilities([], [])
    ... except cpviz.CpvizError as error:
    ...     print(error)
    Pass one label for each frame's output; only 0 pair up.
    """


class FrameError(CpvizError):
    """One frame cannot be read. A run skips the frame and counts it."""


class DownloadError(CpvizError):
    """A model cannot be fetched."""


def quoted(value: object, longest: int = 60) -> str:
    """A user's value for a message, cut if it is long.

    >>> quoted("abcdefgh", 4)
    "'abcd…'"
    """
    text = str(value)
    return f"'{text[:longest]}{'…' * (len(text) > longest)}'"


OUT_OF_MEMORY = "There is not enough memory. Use fewer frames, splits or classes, or free some."


def is_out_of_memory(error: BaseException) -> bool:
    """Torch raises a RuntimeError for it, on a CPU and on a GPU."""
    words = ("can't allocate memory", "out of memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(each in str(error) for each in words)
