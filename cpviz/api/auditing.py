"""Looking for wrong labels."""

from typing import Any

from cpviz.analysis.audit import Audit, audit_labels
from cpviz.api.datasets import Data, experiment
from cpviz.conformal.bounds import check_share
from cpviz.core.errors import CpvizError
from cpviz.core.progress import Progress, no_progress
from cpviz.scoring.cluster import dask_executor

_UNUSED = {"weather", "calibration_weather", "shift", "test_data", "splits", "split_seed"}


def audit(
    data: Data,
    task: str,
    *,
    alpha: float = 0.1,
    cluster: str | int | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Audit:
    """Rank the labels that a model disputes. Options are those of `evaluate`.

    >>> for suspect in audit("kitti_object", "detection").suspects[:5]:  # doctest: +SKIP
    ...     print(suspect.entry.name, suspect)
    """
    check_share("α", alpha)
    if unused := options.keys() & _UNUSED:
        raise CpvizError(f"`audit` takes all frames as they are, so leave out {min(unused)}.")
    with dask_executor(cluster) as workers:
        found = audit_labels(experiment(data, task, **options), progress, workers)
    return found.priced(alpha, progress)
