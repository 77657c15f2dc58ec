import threading

from deixis.serving.server.workers import Workers
from tests.serving.harness import eventually


def test_jobs_that_give_way_take_turns_and_leave_no_thread_behind():
    before, workers, ran, go = set(threading.enumerate()), Workers(1), [], threading.Event()

    def slices(name):
        for _ in range(3):
            ran.append(name)
            workers.give_way()

    workers.submit(lambda _: go.wait())
    jobs = [workers.submit(lambda _, name=name: slices(name)) for name in "abc"]
    jobs.pop(1).cancel()
    go.set()
    assert ([job.result(120) for job in jobs], "".join(ran)) == ([None, None], "acacac")
    eventually(lambda: [each.name for each in set(threading.enumerate()) - before].count("predict") == 1)


def test_one_job_runs_at_a_time_only_for_as_long_as_that_is_asked():
    workers, both, order = Workers(2), threading.Barrier(2), []

    def first(_):
        queued.wait()
        order.append("first")
        workers.give_way()
        order.append("first again")

    with workers.one_at_a_time():
        queued = threading.Event()
        jobs = [workers.submit(first), workers.submit(lambda _: order.append("second"))]
        queued.set()
        assert ([job.result(120) for job in jobs], order) == ([None, None], ["first", "second", "first again"])
    jobs = [workers.submit(lambda _: both.wait(120)) for _ in range(2)]
    assert sorted(job.result(120) for job in jobs) == [0, 1]


def test_an_error_reaches_the_caller_and_the_worker_goes_on():
    workers = Workers(1)
    assert isinstance(workers.submit(lambda _: 1 / 0).exception(120), ZeroDivisionError)
    assert workers.submit(lambda job: job.is_abandoned).result(120) is False
