from types import SimpleNamespace

import pytest

from cpviz import CpvizError
from cpviz.scoring.sources.outside.pairing import pair_by_name


def paired(keys, names):
    return pair_by_name(keys, [SimpleNamespace(name=name) for name in names], "results")


@pytest.mark.parametrize(
    ("keys", "names", "wanted"),
    [
        (["7", "0"], ["000000", "000007"], ["0", "7"]),
        (["C:\\val\\a.JPG"], ["a", "b"], ["C:\\val\\a.JPG", None]),
        (["b"], ["cat/a", "dog/b"], [None, "b"]),
        (["01/5"], ["00/000005", "01/000005"], [None, "01/5"]),
        (["139"], ["COCO_val2014_000139", "COCO_val2014_000285"], ["139", None]),
        (["0", "1", "2"], ["img_1", "img_2", "img_3"], [None] * 3),
        (["5"], ["a_5", "b_5"], [None] * 2),
    ],
)
def test_predictions_find_their_frames(keys, names, wanted):
    assert list(map(paired(keys, names).get, names)) == wanted


@pytest.mark.parametrize(
    ("keys", "names"), [(["5"], ["00/000005", "01/000005"]), (["fog/a", "rain/a"], ["a"])]
)
def test_an_ambiguous_name_is_refused(keys, names):
    with pytest.raises(CpvizError, match=r"may be the frame|has both"):
        paired(keys, names)
