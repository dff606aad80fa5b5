"""The cache, the device and background jobs, as several visitors use them."""

import os
import threading
import time

from cpviz.core.errors import CpvizError
from cpviz.dashboard.server.jobs import Jobs
from cpviz.scoring.hardware import Turns
from cpviz.scoring.store import Store


def test_the_store_drops_what_was_used_longest_ago(tmp_path):
    store = Store(tmp_path, limit_bytes=45_000)
    for age, key in enumerate(("aa1", "aa2", "aa3")):
        store.put(key, bytes(10_000))
        os.utime(tmp_path / "aa" / key, (age, age))
    assert store.get("aa1") == bytes(10_000)
    store.put("aa4", bytes(10_000))
    assert [key in store for key in ("aa1", "aa2", "aa3", "aa4")] == [True, False, False, True]


def test_the_frame_on_screen_goes_before_background_work():
    turns, order = Turns(), []

    def take(name, urgent):
        with turns.take(urgent=urgent):
            order.append(name)

    callers = [("first", False), ("second", False), ("screen", True)]
    threads = [threading.Thread(target=take, args=caller) for caller in callers]
    with turns.take():
        for waiting, thread in enumerate(threads, 1):
            thread.start()
            while len(turns._waiting) < waiting:
                time.sleep(0.001)
    for thread in threads:
        thread.join()
    assert order == ["screen", "first", "second"]


def until(event):
    def work(job):
        while not event.wait(0.001):
            job.progress("Working", 0, 1)
        job.value = "done"

    return work


def test_a_job_is_shared_and_stops_only_when_nobody_wants_it():
    jobs, finish = Jobs(), threading.Event()
    job = jobs.ensure("ann", "study", "key", until(finish))
    assert jobs.ensure("bob", "study", "key", until(finish)) is job
    jobs.cancel("ann", "study")
    job.wait(0.05)
    assert job.running
    jobs.cancel("bob", "study")
    job.wait()
    assert job.stopped
    assert jobs.ensure("bob", "study", "key", until(finish)) is job, "a rerun must not restart it"
    jobs.release("bob", "study")
    resumed = jobs.ensure("bob", "study", "key", until(finish))
    finish.set()
    resumed.wait()
    assert (resumed.finished, resumed.value) == (True, "done")


def test_choosing_something_else_stops_the_old_job():
    jobs = Jobs()
    old = jobs.ensure("ann", "study", "fog", until(threading.Event()))
    jobs.ensure("ann", "study", "rain", lambda job: None)
    old.wait()
    assert old.stopped


def test_a_failure_becomes_a_message():
    def fail(job):
        raise CpvizError("No such folder.")

    job = Jobs().ensure("ann", "study", "key", fail)
    job.wait()
    assert (job.error, job.running) == ("No such folder.", False)
