"""Scoring on a Dask cluster. Workers run the same engine code, and must see the same files."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from cpviz.core.errors import CpvizError, quoted

_CONNECT_SECONDS = 10


@contextmanager
def dask_executor(cluster: str | int | None) -> Iterator[Executor | None]:
    """`cluster` is a scheduler's address, a number of local workers, "local", or None."""
    if cluster is None:
        yield None
        return
    cluster = str(cluster)
    try:
        from distributed import Client
    except ImportError:
        raise CpvizError("A cluster needs Dask. Install cpviz with its [cluster] extra.") from None
    with ExitStack() as stack:
        if cluster == "local" or cluster.isdecimal():
            workers = torch.cuda.device_count() or 2 if cluster == "local" else int(cluster)
            target = stack.enter_context(local_cluster(max(workers, 1)))
        else:
            target = cluster
        try:
            client = stack.enter_context(Client(target, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise CpvizError(
                f"Cannot reach the Dask scheduler at {quoted(cluster)}: {str(error)[:200]}"
            ) from error
        yield client.get_executor(pure=False)


def local_cluster(workers: int) -> Any:
    """Processes on this machine, reachable on loopback only, with one GPU each if there are any."""
    from distributed import Nanny, Scheduler, SpecCluster

    gpus, threads = torch.cuda.device_count(), max(1, (os.cpu_count() or 1) // workers)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}

    def worker(index: int) -> dict[str, Any]:
        device = {"CPVIZ_DEVICE": f"cuda:{index % gpus}"} if gpus else {}
        env = {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads), **device}
        return {"cls": Nanny, "options": {**loopback, "nthreads": 1, "env": env, "memory_limit": 0}}

    return SpecCluster(
        scheduler={"cls": Scheduler, "options": {**loopback, "port": 0}},
        workers={index: worker(index) for index in range(workers)},
        silence_logs=40,
    )
