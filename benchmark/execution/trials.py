"""Running search trials as Tune trials.

A trial's config holds its settings, and its results hold its metrics. As with Ray Train, the trainable is a
light actor that has a worker do the training, so that workers keep their imports and data between jobs.
"""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from benchmark.errors import BenchError
from benchmark.execution import ray_private
from benchmark.execution.pool import JobHandle, Pool
from benchmark.store.records import Training


def run_with_tune(pool: Pool, folder: Path, callbacks: Sequence[Any]) -> None:
    """Run the pool to its end inside Tune's loop. `folder` is temporary."""
    searcher, experiment = PoolSearcher(pool, folder), _Experiment()
    # A result for every epoch takes time, so it is only sent if a callback can see it.
    trainable = tune.with_parameters(SearchTrainable, folder=folder, curves=bool(callbacks))
    tuner = tune.Tuner(
        tune.with_resources(trainable, {f"node:{ray.util.get_node_ip_address()}": 0.001}),
        tune_config=tune.TuneConfig(
            search_alg=searcher,
            scheduler=_InOrder(),
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=_trial_name,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="bench",
            storage_path=str(folder / "tune"),
            verbose=0,
            callbacks=[*callbacks, experiment],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    try:
        with ray_private.tuning_fast():
            tuner.fit()
    except _Stop as stop:
        if stop.__cause__:
            raise stop.__cause__ from None
    except (tune.TuneError, OSError) as error:
        raise BenchError(f"Tune or one of its callbacks failed, and finished work is kept. {error}") from None
    finally:
        for callback in callbacks if experiment.trials and not experiment.ended else ():
            callback.on_experiment_end(trials=experiment.trials)


class PoolSearcher(Searcher):  # type: ignore[misc]
    """Hands Tune the pool's search trials. Tune asks at each turn of its loop, which drives the pool."""

    def __init__(self, pool: Pool, folder: Path) -> None:
        super().__init__(metric="done", mode="max")
        self.pool, self.folder = pool, folder
        self.live: dict[str, JobHandle] = {}
        self.working = True

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        pool = self.pool
        with _leaving_tune_on_error():
            self.working = self.working and pool.step(0)
            while self.working and not (self.live or pool.new_trials):  # Tune has nothing to do meanwhile.
                self.working = pool.step()
            if not self.working and all(handle.cancelled for handle in self.live.values()):
                raise _Stop
            if not pool.new_trials or len(self.live) >= pool.workers.allocation.workers:
                return None
            handle = self.live[trial_id] = pool.new_trials.pop(0)
        assert handle.worker
        assert handle.job.trial
        trial = handle.job.trial
        # The job goes by a file, so that the config holds nothing but what describes the trial.
        (self.folder / trial_id).write_bytes(cloudpickle.dumps((handle.worker.actor, pool.arguments(handle))))
        return {"entry": trial.entry, "trial": trial.number, "epochs": trial.epochs, **trial.settings}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        handle = self.live.pop(trial_id)
        if (self.folder / trial_id).exists() and handle in self.pool.handles:
            self.pool.new_trials.append(handle)  # Tune's actor died before it could start the job.
        elif handle in self.pool.handles:
            ray.wait([handle.status], timeout=0.05)  # The pool hears of the same end a moment later.

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune saves its searcher, but bench resumes from its own records.


class SearchTrainable(tune.Trainable):  # type: ignore[misc]
    """Has a worker train one trial, and reports the metrics."""

    def setup(self, config: dict[str, Any], folder: Path, curves: bool) -> None:
        self.folder, self.curves = folder, curves
        self.results: list[dict[str, Any]] = []

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.results = []
        return True

    def step(self) -> dict[str, Any]:
        if not self.results:
            path = self.folder / self.trial_id
            worker, arguments = pickle.loads(path.read_bytes())
            path.unlink()
            training = ray.get(worker.perform.remote(*arguments))
            if isinstance(training, str):
                raise BenchError(training)
            self.results = tune_results(training)[0 if self.curves else -1 :]
        return self.results.pop(0)


def tune_results(training: Training | None) -> list[dict[str, Any]]:
    """Return a result for each epoch. The last also has the validation scores, which the search goes by."""
    results = [point.model_dump(exclude_none=True) for point in training.curve] if training else []
    last = results.pop() if results else {}
    if training and training.validation:
        last |= training.validation.model_dump(exclude_none=True) | {"seconds": training.seconds}
    return [*results, last | {"done": True}]


class _InOrder(FIFOScheduler):  # type: ignore[misc]
    """Leaves pending trials to start in order. Tune's default searches all past trials at every turn."""

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        return None


class _Experiment(tune.Callback):  # type: ignore[misc]
    """Keeps what is needed to tell the callbacks of the end, when Tune is left early."""

    trials: Sequence[Any] = ()
    ended = False

    def on_step_begin(self, trials: Sequence[Any], **info: Any) -> None:
        self.trials = trials

    def on_experiment_end(self, **info: Any) -> None:
        self.ended = True


class _Stop(BaseException):
    """Leaves Tune at once, without the state files and the summary that nothing reads."""


@contextmanager
def _leaving_tune_on_error() -> Iterator[None]:
    """Tune would spend seconds ending its actors before it passed an error on."""
    try:
        yield
    except Exception as error:
        raise _Stop from error


def _trial_name(trial: Any) -> str:
    return "{entry} trial {trial} ({epochs:g} epochs)".format_map(trial.config)
