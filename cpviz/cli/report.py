"""`cpviz report`"""


def report() -> None:
    """Write one HTML file that works offline."""
