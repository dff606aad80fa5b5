"""Finding a model's files, on disk or on the Hugging Face hub. Only safetensors are accepted."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from cpviz.core.errors import CpvizError, quoted
from cpviz.core.file_hashes import file_hash
from cpviz.models.downloads import download

_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt")
_SETTINGS = (
    _CONFIG, _SHARD_INDEX, *PROCESSOR_FILES, *VOCABULARIES,
    "merges.txt", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
)  # fmt: skip
_WEIGHT_PATTERNS = (_WEIGHTS, "model-*-of-*.safetensors")
_LARGEST_READ_BY_VERSION_1 = 32 << 20
_PINNED_COMMITS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "CIDAS/clipseg-rd64-refined": "999e0328d9e10b484360c477313983f9afdd7050",
    "IDEA-Research/grounding-dino-tiny": "a2bb814dd30d776dcf7e30523b00659f4f141c71",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
}
_CONTENT_OF_COMMITS = {
    "ed25f3a31f01632728cabb09d1542f84ab7b0056": "b62ccb7eb3433ae31a80f0483800e1f9",
    "cbc355fb364588351c5d51c7f74465e8e7ec6f72": "051cd2fef17ca9b52598758447657c1d",
    "34c2154c194f829b11125337b98c8f5f9965ff19": "330a04976213451ff6ed1b91609c9bc4",
    "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3": "92b1d15f7fbc468af280bc00457b8974",
}
"""Lets a copy of a built-in model serve a calibration that names only the commit."""


@dataclass(frozen=True)
class Checkpoint:
    place: Path | str = field(compare=False)
    """Its folder, or the hub name of one that was not on disk."""
    revision: str
    """A hash of the files' content, wherever they lie."""

    @staticmethod
    def of(folder: Path) -> "Checkpoint":
        hashes = "".join(map(weights_hash, _model_files(folder)))
        return Checkpoint(folder, xxhash.xxh3_128_hexdigest(hashes.encode()))

    @property
    def folder(self) -> Path:
        """Downloads it if need be."""
        return self.place if isinstance(self.place, Path) else locate(self.place).folder

    @property
    def is_fetched(self) -> bool:
        return isinstance(self.place, Path) or _cached_snapshot(self.place) is not None

    def require_unchanged(self) -> None:
        if Checkpoint.of(self.folder) != self:
            raise CpvizError(f"The files in {self.folder} have changed meanwhile. Run again.")

    def has_revision(self, recorded: str) -> bool:
        """Calibrations of format version 1 record a hub's commit, or a folder's sizes and dates."""
        if self.revision in (recorded, _CONTENT_OF_COMMITS.get(recorded)):
            return True
        if not self.is_fetched:
            return False
        if not re.fullmatch("[0-9a-f]{40}", recorded):
            return recorded == _hash_by_date(_model_files(self.folder))
        snapshot = self.folder.with_name(recorded)
        return _is_complete(snapshot) and Checkpoint.of(snapshot) == self


def on_disk(name: str | Path) -> Path | None:
    """The file or folder of this name, if there is one."""
    try:
        path = Path(name).expanduser()
        return path if name and path.exists() else None
    except RuntimeError:  # "~name", where there is no such user
        return None
    except OSError as error:
        raise CpvizError(f"Cannot read {quoted(name, 200)}: {error.strerror}.") from error


def locate(name: str) -> Checkpoint:
    """A folder as it is; a hub model from the hub's cache, downloaded only if it is not there."""
    if folder := on_disk(name):
        _check_files(folder, name)
        return Checkpoint.of(folder.resolve())
    if not _is_hub_name(name):
        raise CpvizError(
            f"The model {quoted(name, 200)} is neither a folder nor a hub name such as "
            "facebook/detr-resnet-50."
        )
    commit = _PINNED_COMMITS.get(name)
    snapshot = _cached_snapshot(name) or download(name, commit, _SETTINGS, _WEIGHT_PATTERNS)
    _check_files(snapshot, name)
    return Checkpoint.of(snapshot)


def awaited(name: str) -> Checkpoint | None:
    """For a hub model that is not on disk, but whose content is known. It is fetched when used."""
    content = _CONTENT_OF_COMMITS.get(_PINNED_COMMITS.get(name, ""))
    if content is None or on_disk(name) or _cached_snapshot(name):
        return None
    return Checkpoint(name, content)


@contextmanager
def explaining_failure(folder: Path) -> Iterator[None]:
    """Turn whatever goes wrong while a model is built from `folder` into a CpvizError."""
    try:
        yield
    except CpvizError:
        raise
    except Exception as error:  # A damaged or foreign file can fail in any way.
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        missing = "it lacks " if isinstance(error, KeyError) else ""
        raise CpvizError(f"Cannot load the model in {folder}: {missing}{cause}") from error


def read_settings(path: Path) -> dict[str, Any]:
    """One of a checkpoint's JSON files."""
    try:
        settings = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise CpvizError(f"Cannot read {path}: {error}. Save or download it again.") from error
    if not isinstance(settings, dict):
        raise CpvizError(f"{path} holds no JSON object. Save or download the model again.")
    return settings


def read_config(folder: Path) -> dict[str, Any]:
    return read_settings(folder / _CONFIG)


def read_processor(folder: Path) -> dict[str, Any]:
    """The image processor's settings, from whichever file holds them. Empty if neither does."""
    own, joint = (folder / name for name in PROCESSOR_FILES)
    nested = read_settings(joint).get("image_processor") if joint.is_file() else None
    return nested or (read_settings(own) if own.is_file() else {})


def weight_files(folder: Path) -> list[Path]:
    if (folder / _WEIGHTS).is_file() or not (folder / _SHARD_INDEX).is_file():
        return [folder / _WEIGHTS]
    shards = read_settings(folder / _SHARD_INDEX).get("weight_map", {}).values()
    return [folder / shard for shard in sorted(set(shards))] or [folder / _WEIGHTS]


def weights_hash(path: Path) -> str:
    try:
        return file_hash(path)
    except OSError as error:
        raise CpvizError(f"Cannot read {path}: {error.strerror}.") from error


def _hash_by_date(files: list[Path]) -> str:
    digest = xxhash.xxh3_128()
    for path in files:
        if (status := path.stat()).st_size <= _LARGEST_READ_BY_VERSION_1:
            digest.update(path.read_bytes())
        else:
            digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()


def _model_files(folder: Path) -> list[Path]:
    return [folder / name for name in _SETTINGS if (folder / name).is_file()] + weight_files(folder)


def has_any(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / name).is_file() for name in names)


def _check_files(folder: Path, name: str) -> None:
    if not on_disk(folder / _CONFIG):
        raise CpvizError(f"{name} has no {_CONFIG}. Give a folder written by save_pretrained.")
    for path in weight_files(folder):
        if path.suffix != ".safetensors" or not path.is_file():
            raise CpvizError(
                f"{name} has no {path.stem}.safetensors. cpviz loads no pickled weights (.bin, "
                ".pt), as they can run code: save the model again with save_pretrained."
            )


def _is_hub_name(name: str) -> bool:
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(name)
    except ValueError:
        return False
    return "/" in name


def _cached_snapshot(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, _CONFIG, revision=_PINNED_COMMITS.get(name))
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and _is_complete(folder) else None


def _is_complete(folder: Path) -> bool:
    """Not so if a download was cut short, or another program fetched only some of the files."""
    return (
        all(path.is_file() for path in (folder / _CONFIG, *weight_files(folder)))
        and has_any(folder, PROCESSOR_FILES)
        and ("text_config" not in read_config(folder) or has_any(folder, VOCABULARIES))
    )
