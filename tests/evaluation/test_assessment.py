import pytest

from cpviz.analysis.failures import Ranking, hunt_failures
from cpviz.core.choices import Task
from cpviz.core.progress import no_progress
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.assessment import Assessment, watch_study
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.pacing import Pace
from cpviz.evaluation.study import Study
from cpviz.scoring.setups import Setup
from tests.streets import tiny_model, write_streets


@pytest.fixture
def experiment(tmp_path):
    setup = Setup(Task.SEGMENTATION, tiny_model(Task.SEGMENTATION))
    return Experiment(open_dataset(write_streets(tmp_path, 6)), setup, splits=3)


def test_figures_grow_to_those_of_the_whole_study(experiment, monkeypatch):
    monkeypatch.setattr(Pace, "due", True)
    seen = []
    watch_study(experiment, no_progress, lambda findings: seen.append(Assessment(findings, [0.4])))
    assert [each.findings.scored for each in seen] == [2, 3, 4, 5, 6]
    whole = Study(experiment).run(every_frame=True).results([0.4, 0.3])
    assert [seen[-1].at(each.alpha).row() for each in whole] == [each.row() for each in whole]


def test_interim_reports_do_not_change_a_hunt(experiment, monkeypatch):
    findings = Study(experiment).run()

    def hunt(due):
        monkeypatch.setattr(Pace, "due", due)
        scorer, entries = findings.plan.scorer, experiment.data.entries
        return list(hunt_failures(scorer, entries, None, findings.stored(), 0.4))

    [at_once], growing = hunt(False), hunt(True)
    assert [each.scored for each in growing] == [1, 2, 3, 4, 5, 6]
    assert growing[-1].ranked(Ranking.MISSED) == at_once.ranked(Ranking.MISSED) != []
