"""Fetching files from the Hugging Face hub, so that any thread can show how far it is."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cpviz.core.errors import DownloadError


@dataclass
class Download:
    name: str
    done: int = 0
    total: int = 0
    """In bytes. 0 until the hub has told."""

    def __str__(self) -> str:
        size = f": {self.done / 1e6:,.0f} of {self.total / 1e6:,.0f} MB" if self.total else ""
        return f"Downloading {self.name}{size}"


_under_way: list[Download] = []
_ONE_AT_A_TIME = threading.Lock()


def under_way() -> Download | None:
    return next(iter(_under_way), None)


def download(name: str, commit: str | None, small: Sequence[str], large: Sequence[str]) -> Path:
    """The folder with the files that match these patterns."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    state = Download(name)

    class Bar(tqdm):
        counted = 0

        def __init__(self, *given: Any, **named: Any) -> None:
            self.in_bytes = named.get("unit") == "B"
            super().__init__(*given, **named)

        def update(self, n: float | None = 1) -> Any:
            if self.in_bytes:
                self.counted += int(n or 0)
                state.total = max(state.total, int(self.total or 0))
                state.done = min(max(state.done, self.counted), state.total)
            return super().update(n)

    with _ONE_AT_A_TIME:
        _under_way.append(state)
        try:
            # Weights come last, so that their presence vouches for the small files.
            snapshot_download(name, revision=commit, allow_patterns=[*small])
            patterns = [*small, *large]
            found = snapshot_download(
                name, revision=commit, allow_patterns=patterns, tqdm_class=Bar
            )
            return Path(found)
        except Exception as error:  # The hub client passes on its HTTP library's errors.
            cause = (
                str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
                or type(error).__name__
            )
            check = ". Check" if commit else ", and no folder has that name. Check the name and"
            raise DownloadError(
                f"Cannot download the model {name}{check} the connection, or give a folder that "
                f"holds the model. The hub said: {cause}."
            ) from error
        finally:
            _under_way.clear()
