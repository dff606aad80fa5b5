"""Background work that outlives a page's rerun, and is shared by visitors who want the same."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cpviz.core.errors import OUT_OF_MEMORY, CpvizError, is_out_of_memory

Value = TypeVar("Value")

_IDLE_JOBS_KEPT = 6
_VISITOR_PATIENCE_S = 600


class _Stopped(Exception):
    """Unwinds a job that nobody wants any more."""


class Job(Generic[Value]):
    """`work` gets the job, calls `progress` often, and sets `value` as soon as it has something."""

    def __init__(self, work: Callable[["Job[Value]"], object], wanted: Callable[[], bool]) -> None:
        self.value: Value | None = None
        self.stage, self.done, self.total = "Starting", 0, 1
        self.error: str | None = None
        self.finished = False
        self.stopped = False
        self._wanted = wanted
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)

    @property
    def running(self) -> bool:
        return not (self.finished or self.stopped or self.error)

    def progress(self, stage: str, done: int, total: int) -> None:
        self.stage, self.done, self.total = stage, done, total
        if not self._wanted():
            self.stopped = True
            raise _Stopped

    def start(self) -> None:
        self._thread.start()

    def wait(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)

    def _run(self, work: Callable[["Job[Value]"], object]) -> None:
        try:
            work(self)
            self.finished = True
        except _Stopped:
            pass
        except CpvizError as error:
            self.error = str(error)
        except Exception as error:
            logging.getLogger("cpviz").exception("A background job failed")
            self.error = f"Unexpected {type(error).__name__}. The server's log has the details."
            if is_out_of_memory(error):
                self.error = OUT_OF_MEMORY


@dataclass
class _Claim:
    key: Hashable
    last_seen: float
    cancelled: bool = False


class Jobs:
    """Each visitor has named slots. A job runs while some slot asks for its key."""

    def __init__(self) -> None:
        self._jobs: OrderedDict[Hashable, Job[Any]] = OrderedDict()
        self._claims: dict[tuple[str, str], _Claim] = {}
        self._lock = threading.RLock()

    def ensure(
        self, visitor: str, slot: str, key: Hashable, work: Callable[[Job[Value]], object]
    ) -> Job[Value]:
        """The job for `key`, started if need be. It replaces what the slot asked for before."""
        with self._lock:
            claim = self._claims.get((visitor, slot))
            renewed = claim is None or claim.key != key
            cancelled = claim is not None and not renewed and claim.cancelled
            self._claims[visitor, slot] = _Claim(key, time.monotonic(), cancelled)
            job = self._jobs.get(key)
            if job is None or (job.stopped and not cancelled) or (job.error and renewed):
                job = self._jobs[key] = Job(work, lambda: self._wanted(key))
                job.start()
            self._jobs.move_to_end(key)
            self._forget_idle()
            return job

    def result(self, key: Hashable) -> Any:
        """The value of the job for `key`, if there is one that has finished."""
        job = self._jobs.get(key)
        return job.value if job and job.finished else None

    def cancel(self, visitor: str, slot: str) -> None:
        """Stop asking. The job ends unless another visitor wants it; its results stay cached."""
        with self._lock:
            if claim := self._claims.get((visitor, slot)):
                claim.cancelled = True

    def is_cancelled(self, visitor: str, slot: str) -> bool:
        claim = self._claims.get((visitor, slot))
        return claim is not None and claim.cancelled

    def release(self, visitor: str, slot: str) -> None:
        """Empty the slot, so that the next `ensure` resumes or retries its job."""
        with self._lock:
            self._claims.pop((visitor, slot), None)

    def _wanted(self, key: Hashable) -> bool:
        with self._lock:
            oldest = time.monotonic() - _VISITOR_PATIENCE_S
            self._claims = {
                at: each for at, each in self._claims.items() if each.last_seen > oldest
            }
            return any(each.key == key and not each.cancelled for each in self._claims.values())

    def _forget_idle(self) -> None:
        claimed = {claim.key for claim in self._claims.values()}
        idle = [key for key, job in self._jobs.items() if key not in claimed and not job.running]
        for key in idle[:-_IDLE_JOBS_KEPT]:
            del self._jobs[key]


JOBS = Jobs()
