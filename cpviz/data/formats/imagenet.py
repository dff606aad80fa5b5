"""ImageNet's WordNet ids, in the order of a classifier's outputs."""

from functools import cache

from cpviz.core.storage import ASSETS


@cache
def _index_of_wnid() -> dict[str, int]:
    wnids = (ASSETS / "classes" / "imagenet_wnids.txt").read_text(encoding="utf-8").split()
    return {wnid: index for index, wnid in enumerate(wnids)}


def imagenet_index(wnid: str) -> int | None:
    """The output of an ImageNet-1k classifier for this class folder, if it is one of the 1,000.

    >>> imagenet_index("n01440764"), imagenet_index("n15075141"), imagenet_index("cat")
    (0, 999, None)
    """
    return _index_of_wnid().get(wnid)
