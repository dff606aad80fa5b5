"""Finding a model's files, on disk or on the Hugging Face hub. Only safetensors are accepted."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from cpviz.core.errors import CpvizError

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
_LARGEST_READ = 32 << 20


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    revision: str
    """The hub's commit, or for a folder a hash that changes with its files."""


def on_disk(name: str | Path) -> Path | None:
    """The file or folder of this name, if there is one."""
    try:
        path = Path(name).expanduser()
        return path if name and path.exists() else None
    except RuntimeError:  # "~name", where there is no such user
        return None
    except OSError as error:
        raise CpvizError(f"Cannot read {name}: {error.strerror}.") from error


def locate(name: str) -> Checkpoint:
    """A folder as it is; a hub model from the hub's cache, downloaded only if it is not there."""
    if folder := on_disk(name):
        _check_files(folder, name)
        return Checkpoint(folder.resolve(), fingerprint(*_model_files(folder)))
    if not _is_hub_name(name):
        raise CpvizError(
            f"The model '{name}' is neither a folder nor a hub name such as "
            "facebook/detr-resnet-50."
        )
    snapshot = _cached_snapshot(name) or _download(name)
    _check_files(snapshot, name)
    return Checkpoint(snapshot, snapshot.name)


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


def fingerprint(*files: Path) -> str:
    """A hash that changes with the files. Small ones are read; large ones go by size and date."""
    digest = xxhash.xxh3_128()
    for path in files:
        try:
            status = path.stat()
            if status.st_size <= _LARGEST_READ:
                digest.update(path.read_bytes())
            else:
                digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
        except OSError as error:
            raise CpvizError(f"Cannot read {path}: {error.strerror}.") from error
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
    """The cached files, unless a download was cut short or another program fetched only some."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, _CONFIG)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    complete = (
        all(path.is_file() for path in weight_files(folder))
        and has_any(folder, PROCESSOR_FILES)
        and ("text_config" not in read_config(folder) or has_any(folder, VOCABULARIES))
    )
    return folder if complete else None


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        # Weights come last, so that their presence vouches for the small files.
        snapshot_download(name, allow_patterns=list(_SETTINGS))
        return Path(snapshot_download(name, allow_patterns=[*_SETTINGS, *_WEIGHT_PATTERNS]))
    except Exception as error:  # The hub client passes on its HTTP library's errors as they are.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise CpvizError(
            f"Cannot download the model {name}, and no folder has that name. Check the name and "
            f"the connection, or give a folder that holds the model. The hub said: {cause}."
        ) from error
