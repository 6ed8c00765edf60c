"""The pool and Tune on a real private Ray, which the tests share, with workers that need no PyTorch."""

import os
import signal
import time
from types import SimpleNamespace

import psutil
import pytest

from benchmark.errors import BenchError
from benchmark.execution.allocation import Allocation, Placement
from benchmark.execution.loggers import make_loggers
from benchmark.execution.runtime import Runtime
from tests.execution.fakes import FakeActor, FakeJob, ListQueue, trial_job

TWO = Allocation(2, 1, 0, None, 2)


@pytest.fixture(scope="module")
def runtime():
    with pytest.MonkeyPatch.context() as patch, Runtime(Placement()) as runtime:
        patch.setattr("benchmark.execution.workers.WorkerActor", FakeActor)
        runtime.start(TWO)
        yield runtime


@pytest.fixture
def workers(runtime):
    """Two workers that are ready."""
    import ray

    workers = runtime._start(TWO).result().resize(TWO)
    answers = [worker.starting for worker in workers.all]
    ray.get(answers)
    workers.note_started(answers)
    return workers


def run(runtime, queue, allocation=TWO, stall_timeout=0, snapshot_interval=0, callbacks=()):
    runtime.run(queue, allocation, stall_timeout, snapshot_interval, callbacks)
    return queue


def pids(queue):
    return {queue.seen(key).pid for key in queue.results}


def test_a_search_trial_is_a_tune_trial_and_no_other_job_is(runtime, workers, tmp_path):
    from mlflow import MlflowClient
    from ray import tune
    from tensorboardX.proto.event_pb2 import Event

    class Collect(tune.Callback):
        def __init__(self):
            self.results, self.failed, self.ended = [], [], []

        def on_trial_result(self, iteration, trials, trial, result, **info):
            self.results.append((trial.config["trial"], result["epoch"], result["train_loss"]))

        def on_trial_error(self, iteration, trials, trial, **info):
            self.failed.append(trial.config["trial"])

        def on_experiment_end(self, trials, **info):
            self.ended.append({trial.config["trial"]: (trial.config, trial.last_result) for trial in trials})

    collect = Collect()
    jobs = [FakeJob("first"), trial_job(1), trial_job(2), FakeJob("other"), trial_job(3, action="fail")]
    callbacks = [collect, *make_loggers(["tensorboard", "mlflow"], tmp_path)]
    queue = run(runtime, ListQueue(*jobs, FakeJob("last")), callbacks=callbacks)
    assert len(queue.results) == 6
    assert len(pids(queue)) <= 2, "both kinds of job share the workers"
    assert sorted(collect.results) == [(trial, epoch, 1 / epoch) for trial in (1, 2) for epoch in (1, 2, 3)]
    assert (collect.failed, queue.results["trial 3"].error) == ([3], "no good")
    [trials] = collect.ended
    assert trials[2][0] == {"entry": "photos/tiny", "trial": 2, "epochs": 3, "lr": 0.02, "policy.rotate": 5}
    assert (trials[2][1]["accuracy"], len(trials)) == (0.02, 3)

    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("bench").experiment_id])
    by_rate = {run.data.params["lr"]: run for run in runs}
    assert (by_rate["0.02"].data.metrics["accuracy"], by_rate["0.03"].info.status) == (0.02, "FAILED")
    history = client.get_metric_history(by_rate["0.01"].info.run_id, "train_loss")
    assert [(point.step, point.value) for point in history] == [(1, 1), (2, 1 / 2), (3, 1 / 3)]

    [path] = tmp_path.glob("tensorboard/photos-tiny-trial-2-*/events*")
    data, points = path.read_bytes(), []
    assert b"policy.rotate" in data
    while data:  # Each record has 8 bytes of length, and a checksum of 4 before and after its content.
        end = 12 + int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12:end]), data[end + 4 :]
        points += [(event.step, v.simple_value) for v in event.summary.value if v.tag == "train_loss"]
    assert points == [(1, 1), (2, 0.5), (3, pytest.approx(1 / 3))]


def test_tune_keeps_its_actors_and_a_trial_survives_the_death_of_its_worker(runtime, workers):
    from ray import tune

    class Actors(tune.Callback):
        def __init__(self):
            self.pids, self.environments = set(), set()

        def on_trial_result(self, iteration, trials, trial, result, **info):
            if trial.config["trial"] < 9:
                self.pids.add(result["pid"])
                self.environments.add(psutil.Process(result["pid"]).environ().get("PL_DISABLE_FORK"))

    pause = FakeJob("pause", seconds=0.3, exclusive=True)  # Tune would end its idle actors meanwhile.
    jobs = [*map(trial_job, range(1, 5)), pause, *map(trial_job, range(5, 9)), FakeJob("end", exclusive=True)]
    actors = Actors()
    queue = run(runtime, ListQueue(*jobs, trial_job(9, action="die once")), callbacks=[actors])
    assert (len(actors.pids), actors.environments) == (2, {None})
    assert queue.seen("trial 9").job.resumed


def test_an_exclusive_job_runs_alone_with_the_threads_that_it_asks_for(runtime, workers):
    jobs = [FakeJob(name, seconds=0.2) for name in "abcd"]
    queue = run(
        runtime, ListQueue(jobs[0], FakeJob("alone", seconds=0.2, exclusive=True, threads=3), *jobs[1:])
    )
    alone = queue.seen("alone")
    assert queue.seen("a").ended <= alone.began
    assert alone.ended <= min(queue.seen(name).began for name in "bcd")
    assert alone.threads == 3


def test_a_cancelled_job_stops_and_keeps_its_worker(runtime, workers, tmp_path):
    one = Allocation(1, 1, 0, None, 1)
    jobs = FakeJob("before"), FakeJob("endless", until=tmp_path / "never"), FakeJob("after")

    def cancel_once_it_has_a_snapshot(queue, job):
        queue.cancelled |= queue.snapshots.keys()

    queue = run(runtime, ListQueue(*jobs, watch=cancel_once_it_has_a_snapshot), one, snapshot_interval=0.05)
    assert (list(queue.results), queue.snapshots) == (["before", "after"], {"endless": b"snapshot"})
    assert len(pids(queue)) == 1


def test_stalls_and_deaths_are_transient_and_a_broken_worker_is_replaced(runtime, workers):
    jobs = [FakeJob(action, action) for action in ("break", "hang", "die")]
    queue = run(runtime, ListQueue(*jobs), stall_timeout=1)
    hang, die = queue.results["hang"], queue.results["die"]
    assert (hang.error, hang.transient) == ("It made no progress for 1 s, and was stopped.", True)
    assert (die.error, die.transient) == ("Its worker died 3 times.", True)
    assert not psutil.pid_exists(queue.seen("break").pid)


def test_workers_that_died_while_idle_cost_a_job_one_attempt(runtime, workers, monkeypatch):
    monkeypatch.setattr("benchmark.execution.pool.ATTEMPTS", 2)
    for pid in pids(run(runtime, ListQueue(FakeJob("a"), FakeJob("b")))):
        os.kill(pid, signal.SIGKILL)
    assert run(runtime, ListQueue(FakeJob("job"))).results["job"].error is None


def test_time_in_which_everything_was_paused_is_no_stall(runtime, workers, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmark.execution.pool.LONGEST_STEP_SECONDS", 0.1)
    pid = run(runtime, ListQueue(FakeJob("probe"))).seen("probe").pid

    def pause_with_the_worker(queue, job):
        if not job.until.exists():
            os.kill(pid, signal.SIGSTOP)
            time.sleep(2)
            job.until.touch()
            os.kill(pid, signal.SIGCONT)

    queue = ListQueue(FakeJob("paused", until=tmp_path / "resumed"), watch=pause_with_the_worker)
    assert run(runtime, queue, stall_timeout=1.5).seen("paused").pid == pid


def test_a_job_killed_for_memory_starts_again_in_smaller_batches(runtime, workers, monkeypatch):
    import ray

    real = ray.get

    def blaming_memory(*arguments, **more):
        try:
            return real(*arguments, **more)
        except ray.exceptions.RayActorError:
            raise ray.exceptions.OutOfMemoryError("The node is running low on memory.") from None

    monkeypatch.setattr(ray, "get", blaming_memory)
    job = run(runtime, ListQueue(FakeJob("large", "die once"))).seen("large").job
    assert (job.micro_batch, job.resumed) == (16, True)


def test_jobs_spread_over_the_cards_and_a_smaller_pool_keeps_a_worker_on_each(runtime, workers, monkeypatch):
    import ray

    machine = SimpleNamespace(cards=["4", "7"], free_cores=lambda: 1)
    monkeypatch.setattr(workers, "machine", machine)
    three, two = Allocation(3, 1, 0.5, None, 3, 2), Allocation(2, 1, 1, None, 3, 2)
    workers.resize(three).all.sort(key=lambda worker: worker.card)
    ray.get([worker.starting for worker in workers.all])

    def cards(allocation):
        queue = run(runtime, ListQueue(FakeJob("a", seconds=0.1), FakeJob("b", seconds=0.1)), allocation)
        return sorted(queue.seen(key).card for key in "ab")

    before = set(workers.all)
    assert cards(three) == cards(two) == ["4", "7"]
    assert len(workers.all) == 2
    assert set(workers.all) < before


def test_a_cluster_with_no_room_stops_the_run(runtime, workers, monkeypatch):
    from benchmark.execution.pool import Pool
    from benchmark.execution.workers import Workers

    monkeypatch.setattr("benchmark.execution.pool.STARVED_SECONDS", 0.3)
    pool = Pool(ListQueue(FakeJob("waits")), Workers(None).resize(Allocation(1, 64, 0, None)), 0, 0)
    with pytest.raises(BenchError, match=r"No worker could start .* 1 worker with 64 CPU cores"):
        all(iter(pool.step, False))
