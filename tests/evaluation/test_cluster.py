import pytest
from distributed import Client

from cpviz.core.choices import Task
from cpviz.data.layouts import open_dataset
from cpviz.evaluation.experiment import Experiment
from cpviz.evaluation.study import Study
from cpviz.scoring.cluster import local_cluster
from cpviz.scoring.setups import Setup
from cpviz.weather import Weather
from tests.streets import tiny_model, write_streets


def test_a_cluster_gives_the_single_process_results_even_if_a_worker_is_killed(
    tmp_path, model_runs, monkeypatch
):
    setup = Setup(Task.SEGMENTATION, tiny_model(Task.SEGMENTATION))
    data = open_dataset(write_streets(tmp_path / "streets", 60))
    experiment = Experiment(data, setup, weather=Weather("rain", 2))
    with local_cluster(2) as cluster, Client(cluster) as client:
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
        victim = cluster.workers[0].process.process

        def kill_one(stage, done, total):
            if done == 1:
                victim._process.kill()

        on_cluster = Study(experiment).run(kill_one, cluster=client.get_executor(pure=False))
        assert not victim.is_alive()
    assert not model_runs
    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "another cache"))
    [alone], [shared] = (each.results([0.2]) for each in (Study(experiment).run(), on_cluster))
    assert len(model_runs) == 30 * 6 + 30
    for name, figure in alone.figures.items():
        assert shared[name] == pytest.approx(figure.value, abs=1e-6)
