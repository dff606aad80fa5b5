"""Loading transformers models and tokenizers from a folder, with no hub code and no network."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from cpviz.core.errors import CpvizError
from cpviz.models.checkpoints import VOCABULARIES, explaining_failure, has_any


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Silence transformers' progress bars and reports, and turn its errors into a CpvizError."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with explaining_failure(folder):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def load_pretrained(model_class: Any, folder: Path, device: torch.device, **options: Any) -> Any:
    """The model, frozen."""
    with loading(folder):
        model, report = model_class.from_pretrained(
            folder,
            # transformers makes this torch's default, in every thread, while it loads.
            dtype=torch.float32,
            use_safetensors=True,
            local_files_only=True,
            trust_remote_code=False,
            # Both of these can otherwise fetch compiled kernels from the hub and run them.
            use_kernels=False,
            attn_implementation=None,
            output_loading_info=True,
            **options,
        )
        if missing := sorted(report["missing_keys"]):
            raise CpvizError(
                f"The model in {folder} lacks {len(missing)} weights, such as {missing[0]}, so its "
                "output would be random. Give a checkpoint that was trained for this task."
            )
        return model.to(device).eval().requires_grad_(False)


def load_tokenizer(tokenizer_class: Any, folder: Path) -> Any:
    # Without a vocabulary, transformers makes a tokenizer that reads every word as unknown.
    if not has_any(folder, VOCABULARIES):
        raise CpvizError(f"{folder} has no tokenizer. Save the model's processor into it too.")
    with loading(folder):
        return tokenizer_class.from_pretrained(folder, local_files_only=True)
