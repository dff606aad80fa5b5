from cpviz.analysis.failures import Ranking, hunt_failures
from cpviz.core.progress import Pace
from cpviz.evaluation import running as module
from cpviz.evaluation.running import evaluate, growing
from tests.evaluation.experiments import experiment
from tests.streets import write_streets


def test_figures_grow_to_those_of_all_frames(tmp_path, monkeypatch):
    asked = experiment(write_streets(tmp_path, 6), splits=3)
    monkeypatch.setattr(Pace, "due", True)
    seen = list(growing(asked))
    assert [each.scored for each in seen] == [2, 3, 4, 5, 6]
    assert [each.settled for each in seen] == [None] * 4 + [seen[-1]]
    assert (seen[0].at(0.4).n_calibration, seen[0].at(0.4).n_test) == (1, 1)
    assert seen[-1].at(0.4).row() == evaluate(asked).at(0.4).row()


def test_a_calibration_is_offered_with_the_very_frame_that_completes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(Pace, "due", False)
    monkeypatch.setattr(module, "USEFUL_FRAMES", 2)
    monkeypatch.setattr(module, "_SECONDS_OF_A_CACHED_RUN", -1)
    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "cache"))
    seen = growing(experiment(write_streets(tmp_path / "data", 12)))
    found = [(each.scored, each.settled.calibration.origin.frames) for each in seen]
    assert found == [(4, 2), (8, 4), (12, 6)]


def test_interim_reports_do_not_change_a_hunt(tmp_path, monkeypatch):
    evaluation = evaluate(asked := experiment(write_streets(tmp_path, 6)))

    def hunt(due):
        monkeypatch.setattr(Pace, "due", due)
        scorer = evaluation.sample.scorers[0]
        return list(hunt_failures(scorer, asked.data, None, None, evaluation.calibration, 0.4))

    [at_once], interim = hunt(False), hunt(True)
    assert [each.scored for each in interim] == [1, 2, 3, 4, 5, 6]
    assert interim[-1].ranked(Ranking.MISSED) == at_once.ranked(Ranking.MISSED) != []
