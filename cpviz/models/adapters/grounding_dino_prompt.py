"""Grounding DINO reads all the classes as one sentence, and scores each of its tokens."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cpviz.core.errors import CpvizError, quoted


def build_sentence(tokenizer: Any, prompts: Sequence[str], most: int) -> tuple[Tensor, Tensor]:
    """The (tokens,) ids of "car. traffic light.", and (classes, tokens) whose each token is.

    Decoding tokens back into labels gives fragments and merged names, so it is never done.
    """
    stop = tokenizer.convert_tokens_to_ids(".")
    ids, owners = [tokenizer.cls_token_id], [-1]
    for index, prompt in enumerate(prompts):
        # The model takes either mark for the end of a class.
        phrase = prompt.lower().replace(".", " ").replace("?", " ")
        tokens = tokenizer(phrase, add_special_tokens=False).input_ids
        if set(tokens) <= {tokenizer.unk_token_id}:
            raise CpvizError(
                f"Grounding DINO cannot read the prompt {quoted(prompt)}. Use English words."
            )
        ids += [*tokens, stop]
        owners += [*[index] * len(tokens), -1]
    ids.append(tokenizer.sep_token_id)
    if len(ids) > most:
        raise CpvizError(
            f"The prompts come to {len(ids)} tokens, and Grounding DINO reads {most}. "
            "Give fewer or shorter ones."
        )
    return torch.tensor(ids), torch.tensor([*owners, -1]) == torch.arange(len(prompts))[:, None]
