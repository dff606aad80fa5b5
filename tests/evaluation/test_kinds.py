from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from cpviz.analysis.facets import Facet
from cpviz.analysis.kinds import Looks, group_failures, look_of, nearest_failures
from cpviz.analysis.shortfalls import search_slices


def objects(seed, frames=150, each=3, coverage=lambda facets: 0.9):
    """The objects of a frame share their luck, which a count of objects would take for evidence."""
    random = np.random.default_rng(seed)
    frame = np.arange(frames).repeat(each)
    facets = pd.DataFrame(
        {
            Facet.CLASS: random.choice(["car", "bus", "person"], frames)[frame],
            Facet.SIZE: random.choice(["small", "middling", "large"], len(frame)),
            Facet.CONDITION: random.choice(["sun", "rain"], frames)[frame],
        }
    )
    covered = random.random(frames)[frame] < coverage(facets)
    return facets, pd.DataFrame({"frame": frame, "covered": covered}), np.arange(frames)


@pytest.mark.parametrize("level", [0.9, 0.6, 1])
def test_pure_noise_names_no_slice(level):
    noise = (objects(seed, each=20, coverage=lambda _: level) for seed in range(20))
    assert [search_slices(*each, 0.9).named for each in noise] == [[]] * 20


def wet_people(facets):
    return np.where((facets["class"] == "person") & (facets["condition"] == "rain"), 0.2, 0.97)


def test_a_weak_pair_is_named_once():
    facets, items, blocks = objects(0, coverage=wet_people)
    search = search_slices(facets, items, blocks, 0.9)
    [named] = search.named
    own = items[wet_people(facets) < 0.5]
    assert (search.tried, named.filter) == (8 + 9 + 6 + 6, {"class": "person", "condition": "rain"})
    assert named.sentence("objects").startswith(
        f"“person, in rain” is {own['covered'].mean():.0%} covered, over {len(own)} objects in "
        f"{len(own) // 3} frames"
    )


def test_related_frames_count_once():
    facets, items, blocks = objects(0, coverage=wet_people)
    assert search_slices(facets, items, blocks // 30, 0.9).tried == 0


@pytest.fixture
def scenes():
    """Frames 0 to 17 look one way, and 18 to 23 another."""
    noise = torch.randn(24, 8, generator=torch.Generator().manual_seed(0)) / 50
    return Looks(dict(enumerate(torch.eye(8)[(torch.arange(24) >= 18).long()] + noise)), True)


def test_no_kind_mixes_scenes_and_the_shares_add_up(scenes):
    rows = pd.DataFrame({"frame": range(24)})
    kinds = group_failures(rows, pd.DataFrame({Facet.CLASS: ["car"] * 24}), scenes)
    assert all((kind.rows["frame"] >= 18).nunique() == 1 for kind in kinds)
    assert sorted(pd.concat(kind.rows for kind in kinds)["frame"]) == [*range(24)]
    assert [kind.share for kind in kinds] == [len(kind.rows) / 24 for kind in kinds]


def test_failures_of_one_frame_are_grouped_by_what_they_are(scenes):
    facets = pd.DataFrame({Facet.OUTCOME: ["No box"] * 9 + ["Wrong class"] * 3})
    kinds = group_failures(pd.DataFrame({"frame": [0] * 12}), facets, scenes)
    assert [(kind.share, kind.traits) for kind in kinds] == [
        (0.75, {"outcome": "No box"}),
        (0.25, {"outcome": "Wrong class"}),
    ]


def test_more_like_this(scenes):
    assert sorted(scenes.like(scenes.by_frame[20]).index[:6]) == [*range(18, 24)]
    rows = pd.DataFrame({"frame": [20, 1, 21, 22]})
    facets = pd.DataFrame({Facet.CLASS: ["bus", "bus", "car", "bus"]})
    assert nearest_failures(rows, facets, scenes)["frame"].tolist() == [20, 22, 21, 1]


def test_without_embeddings_frames_are_compared_by_their_colours():
    pictures = (torch.full((1, 3, 64, 64), grey, dtype=torch.uint8) for grey in (10, 240, 30, 200))
    found = [look_of(SimpleNamespace(embedding=torch.zeros(1, 0), thumbnail=p)) for p in pictures]
    looks, embedded = zip(*found, strict=True)
    assert not any(embedded)
    assert sorted(Looks(dict(enumerate(looks)), False).like(looks[0]).index[:2]) == [0, 2]
