import sys
from types import ModuleType

import pytest
from distributed import Client

from cpviz.evaluation.running import evaluate
from cpviz.scoring.cluster import local_cluster
from cpviz.weather import Weather
from tests.evaluation.experiments import experiment
from tests.streets import write_streets


def test_a_cluster_gives_the_single_process_results_even_if_a_worker_is_killed(
    tmp_path, model_runs, monkeypatch
):
    # Workers import the main module, and a page's test may have left the dashboard there.
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    asked = experiment(write_streets(tmp_path / "streets", 40), weather=Weather("rain", 2))
    with local_cluster(2) as cluster, Client(cluster) as client:
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
        victim = cluster.workers[0].process.process

        def kill_one(stage, done, total):
            if (stage, done) == ("Scoring frames", 1):
                victim._process.kill()

        on_cluster = evaluate(asked, kill_one, client.get_executor(pure=False))
        assert not victim.is_alive()
    assert not model_runs
    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "another cache"))
    [alone], [shared] = (each.results([0.2]) for each in (evaluate(asked), on_cluster))
    assert len(model_runs) == 20 * 6 + 20
    for name, figure in alone.figures.items():
        assert shared[name] == pytest.approx(figure.value, abs=1e-6)
