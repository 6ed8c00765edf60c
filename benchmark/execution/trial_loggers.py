"""Tune loggers that keep each search trial's settings and curves in the results folder."""

import logging
import os
import re
import time
from pathlib import Path
from typing import Any

from ray.tune.logger import LoggerCallback

from benchmark.store.records import Point, Scores

METRICS = {*Point.model_fields, *Scores.model_fields, "seconds"}
"""The keys of a result that are logged. The others are Tune's own bookkeeping."""


class TensorBoardLogger(LoggerCallback):  # type: ignore[misc]
    """Writes a TensorBoard run for each trial. Tune's own logger would write to Ray's temporary folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results: dict[str, list[dict[str, Any]]] = {}

    def log_trial_result(self, iteration: int, trial: Any, result: dict[str, Any]) -> None:
        self.results.setdefault(trial.trial_id, []).append(_metrics(result))

    def log_trial_end(self, trial: Any, failed: bool = False) -> None:
        from tensorboardX import SummaryWriter
        from tensorboardX.summary import hparams

        results = self.results.pop(trial.trial_id, [{}])
        name = re.sub(r"[^\w.]+", "-", f"{trial} {trial.trial_id}")[-200:]
        plain = str | bool | int | float
        settings = {
            key: value if isinstance(value, plain) else str(value) for key, value in trial.config.items()
        }
        with SummaryWriter(str(self.folder / name)) as writer:
            for summary in hparams(settings, results[-1]):
                writer.file_writer.add_summary(summary)
            for step, metrics in enumerate(results, 1):
                for key, value in metrics.items():
                    writer.add_scalar(key, value, step)


class MlflowLogger(LoggerCallback):  # type: ignore[misc]
    """Writes an MLflow run for each trial, to a local database unless `MLFLOW_TRACKING_URI` names a store.

    Tune's own logger makes a transaction of every value, which takes longer than a short trial does.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.client: Any = None
        self.runs: dict[str, tuple[str, list[Any]]] = {}

    def setup(self, *arguments: Any, **info: Any) -> None:
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.WARNING)
        store, artifacts = os.environ.get("MLFLOW_TRACKING_URI"), None
        if not store:
            self.folder.mkdir(parents=True, exist_ok=True)
            store, artifacts = f"sqlite:///{self.folder / 'mlflow.db'}", (self.folder / "artifacts").as_uri()
        self.client = MlflowClient(store)
        found = self.client.get_experiment_by_name("bench")
        self.experiment = found.experiment_id if found else self.client.create_experiment("bench", artifacts)

    def log_trial_start(self, trial: Any) -> None:
        self.runs[trial.trial_id] = (
            self.client.create_run(self.experiment, run_name=str(trial)).info.run_id,
            [],
        )

    def log_trial_result(self, iteration: int, trial: Any, result: dict[str, Any]) -> None:
        from mlflow.entities import Metric

        now, step = int(time.time() * 1000), result["training_iteration"]
        self.runs[trial.trial_id][1].extend(Metric(*pair, now, step) for pair in _metrics(result).items())

    def log_trial_end(self, trial: Any, failed: bool = False) -> None:
        from mlflow.entities import Param

        if trial.trial_id in self.runs:
            run, metrics = self.runs.pop(trial.trial_id)
            self.client.log_batch(
                run, metrics, [Param(key, str(value)) for key, value in trial.config.items()]
            )
            self.client.set_terminated(run, "FAILED" if failed else "FINISHED")

    def on_experiment_end(self, trials: Any, **info: Any) -> None:
        for run, _ in self.runs.values():
            self.client.set_terminated(run, "KILLED")


def _metrics(result: dict[str, Any]) -> dict[str, float]:
    return {key: float(value) for key, value in result.items() if key in METRICS}
