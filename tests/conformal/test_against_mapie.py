"""MAPIE as an oracle, where its definitions coincide with ours."""

import numpy as np
import pytest
import torch
from mapie.classification import SplitConformalClassifier
from mapie.risk_control import SemanticSegmentationController
from mapie.risk_control.methods import compute_hoeffding_bentkus_p_value
from sklearn.base import BaseEstimator, ClassifierMixin

import cpviz
from cpviz.conformal.bounds import binomial_bound
from cpviz.conformal.grid import LEVELS, probability_cutoff
from cpviz.conformal.shift.methods import Signals
from cpviz.evaluation.calibration_file import _hoeffding_bentkus
from tests.conformal.simulated import noisy_pixels


class PassThrough(ClassifierMixin, BaseEstimator):
    def fit(self, probabilities, labels):
        self.classes_ = np.arange(probabilities.shape[1])
        return self

    def predict_proba(self, probabilities):
        return probabilities

    def predict(self, probabilities):
        return probabilities.argmax(1)


def our_level(predictor, alpha):
    return predictor.calibration.thresholds.levels([alpha], Signals(torch.zeros(1)))[0][0, 0, 0]


def test_classification_sets_hold_mapies_and_differ_by_one_bin_at_most():
    maps, labels = noisy_pixels(1000, (1, 1), classes=10, signal=3)
    probabilities, labels = maps[..., 0, 0].double().numpy(), labels.flatten().clamp(min=0).numpy()
    probabilities /= probabilities.sum(1, keepdims=True)
    mapie = SplitConformalClassifier(PassThrough().fit(probabilities, labels), 0.9, prefit=True)
    theirs = mapie.conformalize(probabilities[:500], labels[:500]).predict_set(probabilities[500:])
    theirs = theirs[1][..., 0]
    predictor = cpviz.calibrate_probabilities(probabilities[:500], labels[:500])
    level = our_level(predictor, 0.1)
    assert predictor.apply(probabilities[500:]).sets.sum() >= theirs.sum() * 0.97
    # MAPIE's rank can be one above the textbook's, so allow for the gap to the next score.
    scores = np.sort(probabilities[np.arange(500), labels[:500]])
    assert probability_cutoff(level) <= scores[49] < probability_cutoff(level - 1)
    assert scores[48] - 1e-6 <= probabilities[500:][theirs].min() < probability_cutoff(level - 1)


def test_the_segmentation_threshold_is_mapies_on_the_same_grid():
    probabilities, truth = noisy_pixels(30, (8, 8))
    truth = truth.clamp(min=0)
    grid = probability_cutoff(torch.arange(LEVELS)).flip(0).double().numpy()
    mapie = SemanticSegmentationController(
        lambda maps: maps, risk="recall", method="crc", target_level=0.9, predict_params=grid
    )
    one_hot = torch.nn.functional.one_hot(truth, 4).movedim(-1, 1)
    mapie.compute_risks(probabilities.numpy(), one_hot.numpy())
    theirs = float(np.ravel(mapie.compute_best_predict_param().best_predict_param)[0])
    level = our_level(cpviz.calibrate_probabilities(probabilities, truth), 0.1)
    assert theirs < 0.25, "below this, a top class is always in MAPIE's set too"
    assert float(probability_cutoff(level)) == pytest.approx(theirs)


@pytest.mark.parametrize("frames", [40, 100, 1000])
@pytest.mark.parametrize("binary", [False, True])
def test_a_bound_is_where_mapies_p_value_crosses(frames, binary):
    errors, bound = frames // 20, binomial_bound if binary else _hoeffding_bentkus
    upper = float(bound(torch.tensor(errors).double(), torch.tensor(frames).double(), 0.1))
    risk = np.array([errors / frames - 1e-12])
    p_value = compute_hoeffding_bentkus_p_value(risk, frames, upper, binary=binary)
    assert p_value.item() == pytest.approx(0.1, abs=1e-4)
